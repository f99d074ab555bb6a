"""The models that are being served, in memory bounded in bytes. Use it from the event loop only."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool

from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm_schema.resources import ModelInfo
from cellsvm_service.serving.refs import Refs
from cellsvm_worker.errors import NotFound, StoreError
from cellsvm_worker.storage.models import Models


class Served(NamedTuple):
    id: str
    model: Model


class ModelCache:
    def __init__(self, models: Models, max_bytes: int) -> None:
        self._models = models
        self._max_bytes = max_bytes
        self._refs = Refs(models.resolve)
        # A model whose cells do not fit keeps only some. One that is too large even so has it to itself.
        self._loaded: LRUCache[str, Model] = LRUCache(max_bytes, lambda model: min(model.nbytes, max_bytes))
        self._loading = asyncio.Lock()

    async def get(self, ref: str) -> Served:
        info, model = await self.find(ref)
        return Served(info.id, model)

    async def find(self, ref: str) -> tuple[ModelInfo, Model]:
        info = self._refs.recent(ref) or await self._refs.get(ref)
        try:
            return info, self._loaded.get(info.id) or await self._load(info.id)
        except (NotFound, StoreError):  # the ref may have moved on, and its old model been deleted
            newer = await run_in_threadpool(self._models.resolve, ref)
            if newer.id == info.id:
                raise
            return newer, await self._load(newer.id)

    @property
    def nbytes(self) -> int:
        return int(self._loaded.currsize)

    def drop(self, model_id: str) -> None:
        self._loaded.pop(model_id, None)
        self.forget_refs()

    def forget_refs(self) -> None:
        """Call this when a model has come or gone, or an alias has moved."""
        self._refs.forget()

    async def _load(self, model_id: str) -> Model:
        async with self._loading:  # a burst of first requests loads the file once
            if (model := self._loaded.get(model_id)) is None:
                model = self._loaded[model_id] = await run_in_threadpool(self._prepared, model_id)
            return model

    def _prepared(self, model_id: str) -> Model:
        """With all that it derives on first use, so that the event loop does not have to."""
        model, _ = self._models.load(model_id, self._max_bytes)
        with suppress(DataError):
            model.predict([], model.outputs.extras)
        _ = model.nbytes
        return model
