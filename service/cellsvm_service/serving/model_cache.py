"""The models that are being served, in memory bounded in bytes. Use it from the event loop only."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm_schema.resources import ModelInfo
from cellsvm_service.serving.threads import LOADS, LOOKUPS, run_on
from cellsvm_worker.errors import NotFound, StoreError
from cellsvm_worker.storage.models import Models

Result = TypeVar("Result")

FRESH_SECONDS = 0.25  # after this, a request starts a new lookup, but does not wait for it
USABLE_SECONDS = 0.9  # the longest that a change made through another API process goes unseen
MOST_REFS = 4096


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
        self._loads: dict[str, asyncio.Task[Model]] = {}

    async def get(self, ref: str) -> Served:
        info, model = await self.find(ref)
        return Served(info.id, model)

    async def find(self, ref: str) -> tuple[ModelInfo, Model]:
        info = self._refs.recent(ref) or await self._refs.get(ref)
        try:
            return info, self._loaded[info.id] if info.id in self._loaded else await self._load(info.id)
        except (NotFound, StoreError):  # the ref may have moved on, and its old model been deleted
            newer = await run_on(LOOKUPS, self._models.resolve, ref)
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
        async def load() -> Model:
            model = self._loaded[model_id] = await run_on(LOADS, self._prepared, model_id)
            return model

        return self._loaded.get(model_id) or await asyncio.shield(_shared(self._loads, model_id, load))

    def _prepared(self, model_id: str) -> Model:
        """With all that it derives on first use, so that the event loop does not have to."""
        model, _ = self._models.load(model_id, self._max_bytes)
        with suppress(DataError):
            model.predict([], model.outputs.extras)
        _ = model.nbytes
        return model


class Refs:
    """What each id, name and alias means now, by the store and never Redis."""

    def __init__(self, resolve: Callable[[str], ModelInfo]) -> None:
        self._resolve = resolve
        self._known: dict[str, tuple[ModelInfo, float]] = {}  # with the time at which its lookup began
        self._lookups: dict[str, asyncio.Task[ModelInfo]] = {}

    def recent(self, ref: str) -> ModelInfo | None:
        if (known := self._known.get(ref)) is None or (age := monotonic() - known[1]) > USABLE_SECONDS:
            return None
        if age > FRESH_SECONDS:
            self._lookup(ref)
        return known[0]

    async def get(self, ref: str) -> ModelInfo:
        return self.recent(ref) or await asyncio.shield(self._lookup(ref))

    def forget(self) -> None:
        """Call this when a model or an alias has changed. Lookups that are under way are disowned."""
        self._known, self._lookups = {}, {}

    def _lookup(self, ref: str) -> asyncio.Task[ModelInfo]:
        return _shared(self._lookups, ref, partial(self._ask, ref, self._known))

    async def _ask(self, ref: str, known: dict[str, tuple[ModelInfo, float]]) -> ModelInfo:
        began = monotonic()
        try:
            info = await run_on(LOOKUPS, self._resolve, ref)
        except NotFound:
            known.pop(ref, None)
            raise
        except StoreError:  # what was being served goes on being served
            if ref not in known:
                raise
            info, began = known[ref][0], monotonic()
        known.pop(ref, None)
        known[ref] = info, began
        if len(known) > MOST_REFS:
            del known[next(iter(known))]
        return info


def _shared(
    tasks: dict[str, asyncio.Task[Result]], key: str, work: Callable[[], Coroutine[Any, Any, Result]]
) -> asyncio.Task[Result]:
    """The task that is under way for this key, so that a burst of requests does the work once."""

    def finish(task: asyncio.Task[Result]) -> None:
        del tasks[key]
        if not task.cancelled():
            task.exception()  # it may have had no waiter

    if key not in tasks:
        tasks[key] = asyncio.create_task(work())
        tasks[key].add_done_callback(finish)
    return tasks[key]
