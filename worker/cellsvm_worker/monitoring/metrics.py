"""Timings of the whole service. Each process counts in memory, and adds its news to totals in Redis."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import cast

import orjson
from redis import Redis, RedisError

from cellsvm_worker.periodic import every

SHARE_SECONDS = 1.0

Labels = tuple[str | int, ...]
Buckets = list[float]  # a count for each bound, one for what is above them all, and the sum


class Timings:
    """A histogram of seconds. Observing takes no lock, unlike prometheus_client's, which is far slower."""

    def __init__(self, name: str, meaning: str, labels: Sequence[str], bounds: Sequence[float]) -> None:
        self.name = name
        self.meaning = meaning
        self.labels = labels
        self.bounds = bounds
        self._key = f"cellsvm:metrics:{name}"
        self._own: dict[Labels, Buckets] = {}
        self._shared: dict[Labels, Buckets] = {}
        self._sharing = threading.Lock()

    def observe(self, labels: Labels, seconds: float) -> None:
        cells = self._own.get(labels) or self._own.setdefault(labels, self._no_cells())
        cells[bisect_left(self.bounds, seconds)] += 1
        cells[-1] += seconds

    def share(self, redis: Redis) -> None:
        """What Redis does not take now goes with the next call."""
        with self._sharing, redis.pipeline() as transaction:
            now = {labels: cells.copy() for labels, cells in self._own.copy().items()}
            for labels, cells in now.items():
                before = self._shared.get(labels) or self._no_cells()
                for at, (new, old) in enumerate(zip(cells, before, strict=True)):
                    if new != old:
                        transaction.hincrbyfloat(self._key, orjson.dumps([*labels, at]).decode(), new - old)
            transaction.execute()
            self._shared = now

    def totals(self, redis: Redis) -> dict[Labels, Buckets]:
        """Of every process, past and present."""
        self.share(redis)
        totals: dict[Labels, Buckets] = {}
        for field, value in sorted(cast(dict[bytes, bytes], redis.hgetall(self._key)).items()):
            *labels, at = orjson.loads(field)
            totals.setdefault(tuple(labels), self._no_cells())[at] = float(value)
        return totals

    def _no_cells(self) -> Buckets:
        return [0.0] * (len(self.bounds) + 2)


_WORK_BOUNDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)

REQUESTS = Timings(
    "cellsvm_request_seconds",
    "From a request's arrival to the end of its answer.",
    ("method", "route", "status"),
    (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
)
JOBS = Timings("cellsvm_job_seconds", "From a job's submission to its end.", ("status",), _WORK_BOUNDS)
TASKS = Timings("cellsvm_task_seconds", "The time that a worker spent on one task.", (), _WORK_BOUNDS)
ALL_TIMINGS = (REQUESTS, JOBS, TASKS)


@contextmanager
def sharing_timings(redis: Redis) -> Iterator[None]:
    def share() -> None:
        with suppress(RedisError):
            for timings in ALL_TIMINGS:
                timings.share(redis)

    try:
        with every(SHARE_SECONDS, share):
            yield
    finally:
        share()
