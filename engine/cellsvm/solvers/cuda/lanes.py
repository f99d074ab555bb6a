"""Gathers the jobs that many host threads are waiting for into batches, and runs a few batches at once.

A job's result does not depend on what shares its batch.
"""

import logging
import re
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.control import Control
from cellsvm.solvers.cuda.device import Array, Device

LANES = 4  # batches at once, so that transfers and the slowest problems of one hide behind the others
QUIET, LONGEST_WAIT = 0.0004, 0.004  # seconds: a batch leaves once no job has come, or its first has waited
# What CUDA, cuBLAS and cuSOLVER say when they cannot allocate, be it only a handle. It leaves the GPU sound.
FULL = re.compile("ALLOC_FAILED|OUT_OF_MEMORY|MemoryAllocation|STATUS_NOT_INITIALIZED|STATUS_INTERNAL_ERROR")

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Job(ABC, Generic[Result]):
    kind: object = None  # jobs of one class and kind may share a batch
    most_jobs = 1024  # in a batch
    most_bytes = 4 << 30  # of a batch, unless one job alone takes more
    nbytes = 0  # of device memory that it adds to its batch
    fixed_bytes = 0  # that its batch takes, however few jobs are in it

    def __init__(self, control: Control) -> None:
        self.control = control
        self.has_run, self.has_left = False, threading.Event()

    @classmethod
    @abstractmethod
    def run(cls, device: Device, jobs: Sequence[Self]) -> None:
        """On a lane's thread. Leaves with each job what `collect` needs."""

    @abstractmethod
    def collect(self, device: Device) -> Result:
        """On the thread that waited."""


class Arena:
    """Host arrays that go to the device in one transfer, each once however many tasks use it."""

    def __init__(self, dtype: type[np.generic], first: NDArray[Any] | None = None) -> None:
        self._dtype, self._size = dtype, 0
        self._arrays: list[NDArray[Any]] = []
        self._starts: dict[int, int] = {}
        if first is not None:
            self.add(first)

    def add(self, array: NDArray[Any]) -> int:
        """Where it will start. Its values are read only by `upload`."""
        if id(array) not in self._starts:
            self._starts[id(array)] = self._size
            self._arrays.append(array)
            self._size += array.size
        return self._starts[id(array)]

    def upload(self, device: Device) -> Array:
        return device.xp.asarray(np.concatenate(self._arrays, axis=None, dtype=self._dtype))


class Lanes:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.failure: str | None = None  # after a fault, CUDA cannot be trusted again in this process
        self._waiting: dict[Hashable, deque[Job[Any]]] = {}
        self._free = device.memory
        self._first_came = self._last_came = 0.0
        self._change = threading.Condition()
        # Threads of their own, because CuPy makes the libraries' handles anew for every thread.
        for _ in range(LANES):
            threading.Thread(target=self._serve, name="cellsvm-gpu", daemon=True).start()

    def fits(self, job: Job[Any]) -> bool:
        return job.fixed_bytes + job.nbytes <= self.device.memory

    def run(self, jobs: Sequence[Job[Result]]) -> list[Result | None]:
        """None for a job that the device has no memory for, and for all once it has failed."""
        with self._change:
            self._last_came = time.monotonic()
            if not self._waiting:
                self._first_came = self._last_came
                self._change.notify()
            for job in filter(self.fits, jobs):
                self._waiting.setdefault((type(job), job.kind), deque()).append(job)
        return [self._result(job) if self.fits(job) else None for job in jobs]

    def _result(self, job: Job[Result]) -> Result | None:
        job.has_left.wait()
        job.control.check()
        with self._guarded():
            return job.collect(self.device) if job.has_run else None
        return None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, MemoryError) or FULL.search(str(error)):
                log.warning("The GPU ran out of memory, so the CPU takes a batch.")
            else:
                log.exception("The GPU failed, and this process will not use it again.")
                self.failure = self.failure or f"the {self.device.name} failed ({error!r})"

    def _serve(self) -> None:
        while True:
            self._run_batch(*self._next_batch())

    def _run_batch(self, jobs: list[Job[Any]], nbytes: int) -> None:
        wanted = [job for job in jobs if not job.control.cancelled.is_set()]
        if wanted and not self.failure:
            with self._guarded():
                with self.device.lane():
                    wanted[0].run(self.device, wanted)
                for job in wanted:
                    job.has_run = True
        with self._change:
            self._free += nbytes
            self._change.notify_all()
        for job in jobs:
            job.has_left.set()

    def _next_batch(self) -> tuple[list[Job[Any]], int]:
        """Kinds take turns. A job that needs much memory waits for it, and is not overtaken."""
        with self._change:
            while (delay := self._delay()) != 0:
                self._change.wait(delay)
            kind = next(iter(self._waiting))
            queue = self._waiting.pop(kind)
            jobs = [first := queue.popleft()]
            nbytes = first.fixed_bytes + first.nbytes
            room = max(min(first.most_bytes, self.device.memory // LANES, self._free), nbytes)
            while queue and len(jobs) < first.most_jobs and nbytes + queue[0].nbytes <= room:
                jobs.append(queue.popleft())
                nbytes += jobs[-1].nbytes
            if queue:
                self._waiting[kind] = queue
            self._free -= nbytes
            self._change.notify()
            return jobs, nbytes

    def _delay(self) -> float | None:
        """Seconds until a batch may leave, or None if that is not a matter of time."""
        queue = next(iter(self._waiting.values()), None)
        if not queue or queue[0].fixed_bytes + queue[0].nbytes > self._free:
            return None
        return max(min(self._last_came + QUIET, self._first_came + LONGEST_WAIT) - time.monotonic(), 0)
