"""Choosing the format of predictions by a request's `Accept` header."""

from functools import lru_cache
from typing import Any

from fastapi import HTTPException

from cellsvm_schema.serving import MEDIA_TYPES, AnswerFormat
from cellsvm_service.specification.schemas import BINARY

_FORMATS: dict[str, AnswerFormat] = {
    **{media_type: format for format, media_type in MEDIA_TYPES.items()},
    "application/x-parquet": "parquet",
    "application/parquet": "parquet",
    "application/*": "json",
    "text/*": "csv",
    "*/*": "json",
}
# For a route's `responses`.
TABLE_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            media_type: {"schema": BINARY} for format, media_type in MEDIA_TYPES.items() if format != "json"
        }
    }
}


@lru_cache(maxsize=64)
def accepted_format(accept: str) -> AnswerFormat:
    """The highest `q` wins, then a type that is spelt out, then the first."""
    offers = [
        (-quality, "*" in media_type, position, _FORMATS[media_type])
        for position, (media_type, quality) in enumerate(map(_media_range, (accept or "*/*").split(",")))
        if media_type in _FORMATS and quality > 0
    ]
    if not offers:
        known = ", ".join(MEDIA_TYPES.values())
        raise HTTPException(406, f"Predictions cannot be given as {accept[:200]!r}. Accept one of {known}.")
    return min(offers)[3]


def _media_range(text: str) -> tuple[str, float]:
    media_type, *parameters = "".join(text.lower().split()).split(";")
    try:
        return media_type, next((float(each[2:]) for each in parameters if each.startswith("q=")), 1.0)
    except ValueError:
        return media_type, 0.0
