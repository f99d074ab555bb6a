"""The engine's threads. BLAS stays on one thread, so results do not depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self, TypeVar

import scipy.linalg  # noqa: F401  loads SciPy's BLAS before threadpoolctl looks for it
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from cellsvm.core.control import Control
from cellsvm.core.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

MOST_WAITING = 256  # threads that a pool for a GPU adds, which mostly wait for it


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(4 * (os.cpu_count() or 1) + MOST_WAITING, "cellsvm")


@dataclass(eq=False)
class _Call:
    """One call of `map`."""

    work: Callable[[Any], Any]
    waiting: list[tuple[int, Any]]  # positions and items, the next one last
    within: "_Call | None"  # the call whose work made this one
    running: int = 0
    results: dict[int, Any] = field(default_factory=dict)
    failures: dict[int, BaseException] = field(default_factory=dict)

    def is_part_of(self, other: "_Call") -> bool:
        return self is other or bool(self.within and self.within.is_part_of(other))


class Pool:
    """Shares work among up to `threads` threads, the caller's included. Calls may nest.

    A caller that has to wait for its last items takes on what they share out, and nothing else. So it is
    never kept from returning, and no more is under way, or in memory, than its threads would have begun.
    """

    def __init__(self, threads: int | None = None, control: Control | None = None) -> None:
        self.control = control or Control()
        self.threads = min(threads or usable_cores(), usable_cores())
        self._unemployed, self._waiting_callers = self.threads - 1, 0
        self._open: list[_Call] = []  # those with items that wait, oldest first
        self._change, self._own = threading.Condition(), threading.local()

    @property
    def has_idle(self) -> bool:
        """For choosing between ways to the same result."""
        return bool(self._unemployed or self._waiting_callers)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        call = _Call(work, list(enumerate(items))[::-1], getattr(self._own, "call", None))
        if len(call.waiting) < 2:
            self.control.check()
            return [work(item) for _, item in call.waiting]
        with self._change:
            self._open.append(call)
            self._change.notify_all()
            for _ in range(min(self._unemployed, len(call.waiting) - 1)):
                _helpers(os.getpid()).submit(self._assist)
                self._unemployed -= 1
        try:
            while self._run_next(call):
                pass
        finally:
            with self._change:
                self._close(call)
        if call.failures:
            raise call.failures.pop(min(call.failures))  # the one that a single thread would have met
        return [call.results[position] for position in range(len(call.results))]

    def both(self, first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
        steps: list[Callable[[], Any]] = [first, second]
        one, other = self.map(lambda step: step(), steps)
        return one, other

    def _assist(self) -> None:
        with self.control.in_force():
            while self._run_next(None):
                pass

    def _run_next(self, own: _Call | None) -> bool:
        """False once the caller's `own` call has ended, or a helper, which has none, finds nothing to do."""
        with self._change:
            while not (call := self._next_for(own)):
                if own is None:
                    self._unemployed += 1
                if own is None or not own.running:
                    return False
                self._waiting_callers += 1
                self._change.wait()
                self._waiting_callers -= 1
            (position, item), call.running = call.waiting.pop(), call.running + 1
            if not call.waiting:
                self._close(call)
        outer, self._own.call = getattr(self._own, "call", None), call
        try:
            self.control.check()
            call.results[position] = call.work(item)
        except BaseException as failure:
            call.failures[position] = failure
        self._own.call = outer
        with self._change:
            call.running -= 1
            if call.failures:
                self._close(call)
            if not call.running and not call.waiting:
                self._change.notify_all()
        return True

    def _next_for(self, own: _Call | None) -> _Call | None:
        """Older calls have the larger items."""
        return next((call for call in self._open if own is None or call.is_part_of(own)), None)

    def _close(self, call: _Call) -> None:
        call.waiting.clear()
        if call in self._open:
            self._open.remove(call)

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
