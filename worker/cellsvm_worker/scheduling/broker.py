"""What is in motion, in Redis: queues, leases, progress and news. None of it is the only copy."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from redis import OutOfMemoryError, ReadOnlyError, Redis, RedisError, ResponseError
from redis.lock import Lock

from cellsvm_worker.errors import StartError
from cellsvm_worker.scheduling.queues import LEFTOVER_SECONDS, Queues
from cellsvm_worker.scheduling.roster import list_workers
from cellsvm_worker.scheduling.workspace import START, Task
from cellsvm_worker.settings import WorkerSettings

SIZES = QUICK, SMALL, LARGE = range(3)  # of jobs
CPU_QUEUES = ("cellsvm-quick", "cellsvm-small", "cellsvm-large")  # for each size
GPU_QUEUES = ("cellsvm-gpu-quick", "cellsvm-gpu-small", "cellsvm-gpu-large")  # for `device: cuda`
OFFERED = "cellsvm-gpu-offered"  # to an idle GPU worker; a task that none takes counts as lost
OLDEST_REDIS = (6, 2)  # the first with ZADD GT
NEWS_CHANNEL = "cellsvm:news"
TIMEOUT_SECONDS = 5


def queues_for(sizes: Sequence[int], *, has_gpu: bool) -> list[str]:
    """In the order in which a worker serves them."""
    kinds = (GPU_QUEUES, CPU_QUEUES) if has_gpu else (CPU_QUEUES,)
    return [kind[size] for size in sizes for kind in kinds]


def is_new_enough(redis_version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", redis_version))) >= OLDEST_REDIS


def is_permanent(error: Exception) -> bool:
    """Whether Redis refused the command itself, rather than being away, full, busy or a replica for now."""
    is_passing = isinstance(error, OutOfMemoryError | ReadOnlyError) or re.search("MISCONF|BUSY", str(error))
    return isinstance(error, ResponseError) and not is_passing


class Progress(NamedTuple):
    fraction: float
    stage: str


class Broker:
    def __init__(self, settings: WorkerSettings) -> None:
        if settings.redis_url is None:
            raise StartError(
                "Set CELLSVM_REDIS_URL to the Redis server that the service uses. "
                "For more workers on one machine, `cellsvm serve --workers N` is enough."
            )
        try:
            self.redis = Redis.from_url(settings.redis_url.get_secret_value(), socket_timeout=TIMEOUT_SECONDS)
        except ValueError:  # its message may quote the password
            raise StartError("CELLSVM_REDIS_URL must be a redis://, rediss:// or unix:// URL.") from None
        self.queues = Queues(self.redis, (OFFERED, *GPU_QUEUES, *CPU_QUEUES))
        self.lease_seconds = settings.lease_seconds

    def require_connection(self) -> None:
        try:
            version = str(self.redis.info("server")["redis_version"])
        except RedisError as error:
            raise StartError(f"Redis does not answer at CELLSVM_REDIS_URL: {error}") from None
        if not is_new_enough(version):
            raise StartError(f"CELLSVM_REDIS_URL leads to Redis {version}. Use 6.2 or newer, or Valkey.")

    def queued(self) -> set[Task]:
        return {task for name in (*GPU_QUEUES, *CPU_QUEUES) for task in self.queues.tasks(name)}

    def expect(self, job_id: str, names: Sequence[str]) -> list[Task]:
        """Note that the job waits for these tasks. Returns those that it was not waiting for already."""
        with self.redis.pipeline() as transaction:
            for name in names:
                transaction.sadd(_key("awaited", job_id), name)
            transaction.expire(_key("awaited", job_id), LEFTOVER_SECONDS)
            are_new = transaction.execute()
        return [Task(job_id, name) for name, is_new in zip(names, are_new, strict=False) if is_new]

    def awaited(self, job_ids: Sequence[str]) -> dict[str, list[Task]]:
        with self.redis.pipeline(transaction=False) as pipeline:
            for job_id in job_ids:
                pipeline.smembers(_key("awaited", job_id))
            found = zip(job_ids, pipeline.execute(), strict=True)
        return {job_id: [Task(job_id, name.decode()) for name in names] for job_id, names in found}

    def likely_awaited(self, job_id: str) -> int:
        """At least 1, and a guess while Redis is down, since work must not fail for that."""
        with suppress(RedisError):
            return max(self.redis.scard(_key("awaited", job_id)), 1)
        return 1

    def likely_workers(self) -> int:
        with suppress(RedisError):
            return max(self.live_workers(), 1)
        return 1

    def tick_off(self, task: Task) -> int:
        """Returns how many tasks its job still waits for."""
        key = _key("awaited", task.job)
        with self.redis.pipeline() as transaction:
            transaction.srem(key, task.name)
            transaction.scard(key)
            return int(transaction.execute()[1])

    def forget(self, job_id: str) -> None:
        """Drop all that is queued or noted for a job that has ended, and tell those who wait for it."""
        with self.redis.pipeline() as transaction:
            self.queues.remove(job_id, transaction)
            kinds = ("awaited", "progress", "spread", "held", "seconds")
            transaction.delete(*(_key(kind, job_id) for kind in kinds))
            transaction.publish(NEWS_CHANNEL, job_id)
            transaction.execute()

    def lease(self, task: Task) -> Lock:
        name = _key("lease", f"{task.job}:{task.name}")
        return Lock(self.redis, name, timeout=self.lease_seconds, blocking=False, thread_local=False)

    def report(self, job_id: str, progress: Progress, *, is_spread: bool = False) -> None:
        """The furthest report counts. A job that `is_spread` over tasks is running even between them."""
        with self.redis.pipeline() as transaction:
            transaction.zadd(_key("progress", job_id), {progress.stage: progress.fraction}, gt=True)
            transaction.expire(_key("progress", job_id), LEFTOVER_SECONDS)
            if is_spread:
                transaction.set(_key("spread", job_id), 1, ex=LEFTOVER_SECONDS)
            transaction.publish(NEWS_CHANNEL, job_id)
            transaction.execute()

    def clock(self, job_id: str) -> int:
        """Note that the job is running now. Returns the whole seconds for which it has, at least."""
        key = _key("seconds", job_id)  # a set, so that waiting does not count, nor two workers twice
        with self.redis.pipeline() as transaction:
            transaction.sadd(key, int(time.time()))
            transaction.expire(key, LEFTOVER_SECONDS)
            transaction.scard(key)
            return int(transaction.execute()[-1]) - 2  # the first and the last are only begun

    def report_hold_up(self, job_id: str, reason: str) -> None:
        self.redis.set(_key("held", job_id), f"held up. {reason}", px=int(1000 * self.lease_seconds))
        self.redis.publish(NEWS_CHANNEL, job_id)

    def progress(self, job_id: str) -> Progress | None:
        """None unless the job is running."""
        with self.redis.pipeline() as transaction:
            transaction.exists(self.lease(Task(job_id, START)).name, _key("spread", job_id))
            transaction.zrange(_key("progress", job_id), -1, -1, withscores=True)
            transaction.get(_key("held", job_id))
            is_running, furthest, hold_up = transaction.execute()
        stage, fraction = furthest[0] if furthest else (b"starting", 0.0)
        return Progress(fraction, (hold_up or stage).decode()) if is_running else None

    def news(self) -> Iterator[str]:
        """The id of each job that changes, until the connection fails."""
        with self.redis.pubsub(ignore_subscribe_messages=True) as pubsub:
            pubsub.subscribe(NEWS_CHANNEL)
            while True:
                if message := pubsub.get_message(timeout=TIMEOUT_SECONDS):
                    yield message["data"].decode()

    def live_workers(self) -> int:
        """A dead worker loses its connection at once, and a frozen one drops off the list."""
        return len(self.queues.connected_workers() & {worker.id for worker in list_workers(self.redis)})


def _key(kind: str, name: str) -> str:
    return f"cellsvm:{kind}:{name}"
