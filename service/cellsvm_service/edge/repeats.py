"""An option that takes one value must come once, or the last would silently replace the others."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from fastapi import HTTPException, Request
from fastapi.params import Form
from starlette.datastructures import ImmutableMultiDict, QueryParams

REPEATABLE = ("ignore", "keep", "outputs")


def refuse_repeats(*sources: ImmutableMultiDict[str, Any]) -> None:
    _refuse((pair for source in sources for pair in source.multi_items()), REPEATABLE)


def refuse_repeated_keys(text: str | bytes) -> None:
    with suppress(ValueError, RecursionError):  # whoever takes its values says what is wrong with it
        json.loads(text, object_pairs_hook=_refuse)


async def refuse_repeats_in_body(request: Request) -> None:
    """In a body that FastAPI has read."""
    if field := request.scope["route"].body_field:
        if isinstance(field.field_info, Form):
            refuse_repeats(await request.form())
        else:
            refuse_repeated_keys(await request.body())


def _refuse(pairs: Iterable[tuple[str, Any]], repeatable: Collection[str] = ()) -> None:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1 and name not in repeatable:
            raise HTTPException(422, f"{name[:80]}: It was given {count} times, but takes one value.")


@lru_cache(maxsize=64)
def refuse_repeats_in_query(query_string: bytes) -> None:
    refuse_repeats(QueryParams(query_string))
