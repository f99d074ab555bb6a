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


class ModelCache:
    def __init__(self, models: Models, max_bytes: int) -> None:
        self._models = models
        self._ids: TTLCache[str, str] = TTLCache(MOST_REFS, REF_SECONDS)
        # A model larger than the whole cache has it to itself.
        self._loaded: LRUCache[str, Model] = LRUCache(max_bytes, lambda model: min(model.nbytes, max_bytes))
        self._loading = asyncio.Lock()

    async def get(self, ref: str) -> Served:
        ids = self._ids
        if (model_id := ids.get(ref)) is None:
            model_id = ids[ref] = (await run_in_threadpool(self._models.resolve, ref)).id
        if (model := self._loaded.get(model_id)) is None:
            model = await self._load(model_id)
        return Served(model_id, model)

    def forget_refs(self) -> None:
        """Call this when a model has come or gone."""
        # A new object, so that a lookup still under way cannot put its old answer back.
        self._ids = TTLCache(MOST_REFS, REF_SECONDS)

    async def _load(self, model_id: str) -> Model:
        async with self._loading:  # a burst of first requests loads the file once
            if (model := self._loaded.get(model_id)) is None:
                model = self._loaded[model_id] = await run_in_threadpool(self._models.load, model_id)
            return model
