"""An option that takes one value must come once, or the last would silently replace the others."""

from collections import Counter
from functools import lru_cache
from typing import Any

from fastapi import HTTPException
from starlette.datastructures import ImmutableMultiDict, QueryParams

REPEATABLE = ("ignore", "keep", "outputs")


def refuse_repeats(*sources: ImmutableMultiDict[str, Any]) -> None:
    for name, count in Counter(name for source in sources for name, _ in source.multi_items()).items():
        if count > 1 and name not in REPEATABLE:
            raise HTTPException(422, f"{name[:80]}: It was given {count} times, but takes one value.")


@lru_cache(maxsize=64)
def refuse_repeats_in_query(query_string: bytes) -> None:
    refuse_repeats(QueryParams(query_string))
