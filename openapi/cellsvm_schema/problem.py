"""Errors as users meet them: RFC 9457 problem details, and validation failures in plain words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, Field

from cellsvm_schema.config import Config

MEDIA_TYPE = "application/problem+json"
MOST_FIELDS_EXPLAINED = 5
_JARGON = re.compile("^Value error, | after validation|, unable to parse .*|, got a number .*")


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    choices: dict[str, list[str]] | None = Field(
        None, description="Where an option must pick among parts of the file, such as sheets: its values."
    )


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """One sentence per field from pydantic's errors, which hold one per member of a union."""
    reasons: dict[str, list[str]] = {}
    for error in errors:
        if error["type"] == "callable_type":  # no request or flag can hold one
            continue
        if error["type"] == "too_short" and _field(error) in reasons:  # only since bad items were dropped
            continue
        reason = _unknown_option(error["loc"]) if error["type"] == "extra_forbidden" else error["msg"]
        reason = re.sub("^(Tuple|List) should", "Input should", _JARGON.sub("", reason))
        reasons.setdefault(_field(error), []).append(reason.rstrip("."))
    sentences = [
        (f"{field}: " if field else "")
        + ", or ".join(dict.fromkeys(found)).replace("or Input should ", "or ")
        for field, found in reasons.items()
    ]
    return ". ".join(sentences[:MOST_FIELDS_EXPLAINED]) + "."


def _unknown_option(location: Sequence[object]) -> str:
    name = str(location[-1])[:80]
    if name in Config.model_fields:
        return "This is a training option, so it belongs inside the JSON object `config`"
    is_in_config = "config" in location[:-1]
    nearest = get_close_matches(name, Config.model_fields, 1) if is_in_config else []
    return "There is no such option" + (f" (the nearest is {nearest[0]})" if nearest else "")


def _field(error: Mapping[str, Any]) -> str:
    path = [str(part)[:80] for part in error["loc"]]
    if error["type"] != "extra_forbidden":
        path = [part for part in path if part.isidentifier() and part not in ("int", "float", "str")]
    return ".".join(path[1:] if path[1:] and path[0] in ("body", "query", "path") else path)
