"""The list of workers. Each keeps its own entry in Redis, and one that falls silent drops out."""

import os
import platform
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import cast

import psutil
from redis import Redis, RedisError

from cellsvm.core.resources import free_memory
from cellsvm_schema.resources import Device, Worker
from cellsvm_worker.monitoring.metrics import sharing_timings
from cellsvm_worker.periodic import every

IDS_KEY = "cellsvm:workers"
BEAT_SECONDS = 1.0


class Presence:
    """This worker's entry."""

    def __init__(self, redis: Redis, threads: int, gpus: Sequence[Device], lease_seconds: float) -> None:
        from llvmlite.binding import get_host_cpu_name  # slow to load, and a health check has no use for it

        self.job: str | None = None
        self.id = f"worker_{secrets.token_hex(6)}"
        self._redis = redis
        self._silence = timedelta(seconds=lease_seconds + 2 * BEAT_SECONDS)
        cpu = Device(
            kind="cpu", name=f"{platform.machine()} {get_host_cpu_name()}", memory_bytes=free_memory()
        )
        self._entry = Worker(
            id=self.id,
            host=platform.node(),
            pid=os.getpid(),
            version=version("cellsvm"),
            started=datetime.now(UTC),
            threads=threads,
            devices=[cpu, *gpus],
            resident_bytes=0,
        )

    @property
    def offers_gpu(self) -> bool:
        return len(self._entry.devices) > 1

    def withdraw_gpu(self) -> None:
        self._entry = self._entry.model_copy(update={"devices": self._entry.devices[:1]})

    @contextmanager
    def listed(self) -> Iterator[None]:
        """The worker is on the list, and its timings are in the metrics, while the block runs."""
        self._beat()
        try:
            with every(BEAT_SECONDS, self._beat), sharing_timings(self._redis):
                yield
        finally:
            with suppress(RedisError):
                self._redis.delete(_entry_key(self._entry.id))

    def _beat(self) -> None:
        now = {"job": self.job, "resident_bytes": psutil.Process().memory_info().rss}
        entry = self._entry.model_copy(update=now)
        with self._redis.pipeline() as transaction:
            transaction.set(_entry_key(entry.id), entry.model_dump_json(), px=self._silence)
            transaction.sadd(IDS_KEY, entry.id)
            transaction.execute()


def list_workers(redis: Redis) -> list[Worker]:
    """Newest first."""
    ids = [found.decode() for found in cast(set[bytes], redis.smembers(IDS_KEY))]
    entries = dict(zip(ids, cast(list[bytes | None], redis.mget(map(_entry_key, ids))), strict=True))
    if gone := [worker_id for worker_id, entry in entries.items() if entry is None]:
        redis.srem(IDS_KEY, *gone)
    workers = [Worker.model_validate_json(entry) for entry in entries.values() if entry]
    return sorted(workers, key=lambda worker: worker.started, reverse=True)


def gpu_workers(redis: Redis) -> list[Worker]:
    return [worker for worker in list_workers(redis) if worker.devices[-1].kind == "cuda"]


def _entry_key(worker_id: str) -> str:
    return f"cellsvm:worker:{worker_id}"
