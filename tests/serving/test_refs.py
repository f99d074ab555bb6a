import asyncio

import pytest

from cellsvm_service.serving import model_cache
from cellsvm_worker.errors import NotFound, StoreError


def test_a_ref_outlasts_a_failing_store_but_not_its_deletion(monkeypatch):
    answers, now = ["first", StoreError("down"), "second", NotFound("gone"), StoreError("down")], [0]

    def resolve(_):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    async def ask():
        known = model_cache.Refs(resolve)
        for expected in ("first", "first", "second"):
            assert await asyncio.gather(known.get("a"), known.get("a")) == [expected] * 2
            now[0] += 1
        for error in (NotFound, StoreError):
            with pytest.raises(error):
                await known.get("a")

    monkeypatch.setattr(model_cache, "monotonic", lambda: now[0])
    asyncio.run(ask())
