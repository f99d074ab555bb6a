"""The models that are being served, in memory bounded in bytes. Use it from the event loop only."""

import asyncio
from typing import NamedTuple

from cachetools import LRUCache, TTLCache
from starlette.concurrency import run_in_threadpool

from cellsvm.model import Model
from cellsvm_worker.models import Models

REF_SECONDS = 0.5  # how long a change made through another API process can go unseen
MOST_REFS = 4096


class Served(NamedTuple):
    id: str
    model: Model


class _Loaded(NamedTuple):
    model: Model
    nbytes: int


class ModelCache:
    def __init__(self, models: Models, max_bytes: int) -> None:
        self._models = models
        self._max_bytes = max_bytes
        self._ids: TTLCache[str, str] = TTLCache(MOST_REFS, REF_SECONDS)
        # A model whose cells do not fit keeps only some. One that is too large even so has it to itself.
        self._loaded: LRUCache[str, _Loaded] = LRUCache(max_bytes, lambda held: min(held.nbytes, max_bytes))
        self._loading = asyncio.Lock()

    async def get(self, ref: str) -> Served:
        ids = self._ids
        if (model_id := ids.get(ref)) is None:
            model_id = ids[ref] = (await run_in_threadpool(self._models.resolve, ref)).id
        held = self._loaded.get(model_id) or await self._load(model_id)
        return Served(model_id, held.model)

    @property
    def nbytes(self) -> int:
        return int(self._loaded.currsize)

    def drop(self, model_id: str) -> None:
        self._loaded.pop(model_id, None)
        self.forget_refs()

    def forget_refs(self) -> None:
        """Call this when a model has come or gone."""
        # A new object, so that a lookup still under way cannot put its old answer back.
        self._ids = TTLCache(MOST_REFS, REF_SECONDS)

    async def _load(self, model_id: str) -> _Loaded:
        async with self._loading:  # a burst of first requests loads the file once
            if (held := self._loaded.get(model_id)) is None:
                model, _ = await run_in_threadpool(self._models.load, model_id, self._max_bytes)
                held = self._loaded[model_id] = _Loaded(model, model.nbytes)
            return held
