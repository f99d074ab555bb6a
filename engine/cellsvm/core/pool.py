"""The engine's threads. BLAS stays on one thread, so results do not depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Self, TypeVar

import scipy.linalg  # noqa: F401  loads SciPy's BLAS before threadpoolctl looks for it
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from cellsvm.core.control import Control
from cellsvm.core.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WAITING = 256  # threads that a pool for a GPU adds, which mostly wait for it


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(4 * (os.cpu_count() or 1) + MOST_WAITING, "cellsvm")


class Pool:
    """Shares work among up to `threads` threads, the caller's included. Calls may nest."""

    def __init__(self, threads: int | None = None, control: Control | None = None) -> None:
        self.control = control or Control()
        self.threads = min(threads or usable_cores(), usable_cores())
        self._idle = threading.Semaphore(self.threads - 1)

    @property
    def has_idle(self) -> bool:
        """For choosing between ways to the same result."""
        if found := self._idle.acquire(blocking=False):
            self._idle.release()
        return found

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        waiting = list(enumerate(items))[::-1]
        if len(waiting) == 1:
            self.control.check()
            return [work(waiting[0][1])]
        results: dict[int, Result] = {}
        helpers: list[Future[None]] = []
        most_helpers = len(waiting) - 1

        # Were it to name `assist`, the two would form a cycle that kept every result alive.
        def drain(recruit: Callable[[], None] | None) -> None:
            while True:
                while (
                    recruit
                    and len(waiting) > 1
                    and len(helpers) < most_helpers
                    and self._idle.acquire(blocking=False)
                ):
                    helpers.append(_helpers(os.getpid()).submit(recruit))
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                try:
                    self.control.check()
                    results[position] = work(item)
                except BaseException:
                    waiting.clear()
                    raise

        def assist() -> None:
            try:
                drain(recruit=None)
            finally:
                self._idle.release()

        try:
            drain(recruit=assist)
        finally:
            # A helper that never got a thread is not waited for: those threads may be waiting for us.
            started = [helper for helper in helpers if not helper.cancel()]
            for _ in range(len(helpers) - len(started)):
                self._idle.release()
            failures = [helper.exception() for helper in started]
        for failure in filter(None, failures):
            raise failure
        return [results[position] for position in range(len(results))]

    def slices(self, work: Callable[[slice], Result], count: int, step: int) -> list[Result]:
        if count <= step:
            return [work(slice(0, count))]
        return self.map(work, [slice(start, min(start + step, count)) for start in range(0, count, step)])


class SerialBlas:
    """Holds BLAS to one thread. The setting is process-wide, so the last user to leave restores it."""

    _lock = threading.Lock()
    _users = 0
    _before: list[int]

    def __enter__(self) -> Self:
        with SerialBlas._lock:
            if not SerialBlas._users:
                SerialBlas._before = _set_threads([1] * len(_libraries()))
            SerialBlas._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        with SerialBlas._lock:
            SerialBlas._users -= 1
            if not SerialBlas._users:
                _set_threads(SerialBlas._before)


@cache
def _libraries() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(counts: list[int]) -> list[int]:
    """Returns what they were."""
    before = [library.num_threads for library in _libraries()]
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()  # or every other thread's calls would be ignored
    return before
