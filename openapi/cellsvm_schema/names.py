"""Ids, which the service makes, and model names, which users choose."""

import re
import secrets
import time
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

Kind = Literal["dataset", "job", "model"]

NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"


def new_id(kind: Kind) -> str:
    """Ids of one kind sort by age."""
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def is_id(text: str, kind: Kind) -> bool:
    return re.fullmatch(kind + "_[0-9a-f]{24}", text) is not None


def model_id_of(job_id: str) -> str:
    """A job can make only this model, however often it runs."""
    return "model_" + job_id.removeprefix("job_")


def dataset_id_of(job_id: str) -> str:
    """Of the table that came with the job."""
    return "dataset_" + job_id.removeprefix("job_")


def is_name(text: str) -> bool:
    return re.fullmatch(NAME_PATTERN, text) is not None and not text.isdigit() and not is_id(text, "model")


def _check_name(what: str, text: str) -> str:
    if not is_name(text):
        raise ValueError(
            f"{text[:80]!r} cannot name {what}. Use 1 to 64 letters, digits, '-' and '_', "
            "and neither digits alone nor a model's id."
        )
    return text


_PATTERN = Field(json_schema_extra={"pattern": f"^{NAME_PATTERN}$"})
Name = Annotated[str, AfterValidator(lambda text: _check_name("a model", text)), _PATTERN]
AliasName = Annotated[str, AfterValidator(lambda text: _check_name("an alias", text)), _PATTERN]
