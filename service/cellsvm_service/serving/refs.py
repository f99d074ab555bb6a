"""What each id, name and alias means now, by the store and never Redis. Use it from the event loop only."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic

from starlette.concurrency import run_in_threadpool

from cellsvm_schema.resources import ModelInfo
from cellsvm_worker.errors import NotFound, StoreError

FRESH_SECONDS = 0.25  # after this, a request starts a new lookup, but does not wait for it
USABLE_SECONDS = 0.9  # the longest that a change made through another API process goes unseen
MOST_REFS = 4096


class Refs:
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
        if ref not in self._lookups:
            task = self._lookups[ref] = asyncio.create_task(self._ask(ref, self._known))
            task.add_done_callback(partial(_finish, self._lookups, ref))
        return self._lookups[ref]

    async def _ask(self, ref: str, known: dict[str, tuple[ModelInfo, float]]) -> ModelInfo:
        began = monotonic()
        try:
            info = await run_in_threadpool(self._resolve, ref)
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


def _finish(lookups: dict[str, asyncio.Task[ModelInfo]], ref: str, task: asyncio.Task[ModelInfo]) -> None:
    del lookups[ref]
    if not task.cancelled():
        task.exception()  # it may have had no waiter
