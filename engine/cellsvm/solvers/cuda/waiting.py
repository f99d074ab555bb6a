"""A pool for a GPU: many cells and gammas are under way, though only a few threads compute at any time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from cellsvm.core.control import Control
from cellsvm.core.pool import MOST_WAITING, Item, Pool, Result
from cellsvm.core.resources import free_memory

BYTES_PER_WAITER = 128 << 20  # allowed for the solutions that a thread holds


class WaitingPool(Pool):
    """A thread that waits for the device, or for other threads, lends its core to one with work to do."""

    def __init__(
        self, threads: int | None = None, control: Control | None = None, is_wide: bool = True
    ) -> None:
        super().__init__(threads, control)
        if is_wide:
            self._unemployed += max(min(MOST_WAITING, free_memory() // BYTES_PER_WAITER), 1)
        self._cores = threading.Semaphore(self.threads)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        def on_a_core(item: Item) -> Result:
            with self._cores:
                self._own.has_core = True
                try:
                    return work(item)
                finally:
                    self._own.has_core = False

        listed = list(items)
        if len(listed) < 2:
            return super().map(work, listed)
        with self.waiting():
            return super().map(on_a_core, listed)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        if not getattr(self._own, "has_core", False):
            yield
            return
        self._own.has_core = False
        self._cores.release()
        try:
            yield
        finally:
            self._cores.acquire()
            self._own.has_core = True
