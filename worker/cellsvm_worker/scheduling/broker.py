"""What is in motion, in Redis: queues, leases, progress and news. None of it is the only copy."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from redis import Redis, RedisError
from redis.lock import Lock
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from cellsvm_worker.errors import StartError
from cellsvm_worker.scheduling.workspace import START, Task
from cellsvm_worker.settings import WorkerSettings

FUNCTION = "cellsvm_worker.running.tasks.run_task"
SMALL, LARGE = "cellsvm-small", "cellsvm-large"
GPU_SMALL, GPU_LARGE = "cellsvm-gpu-small", "cellsvm-gpu-large"  # for `device: cuda`
OFFERED = "cellsvm-gpu-offered"  # to an idle GPU worker; a task that none takes counts as lost
QUEUES = (OFFERED, GPU_SMALL, SMALL, GPU_LARGE, LARGE)  # in the order in which workers serve them
CPU_QUEUES = (SMALL, LARGE)
NEWS_CHANNEL = "cellsvm:news"
TIMEOUT_SECONDS = 5
LEFTOVER_SECONDS = 24 * 3600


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
        self.queues = {name: Queue(name, connection=self.redis, serializer=JSONSerializer) for name in QUEUES}
        self.lease_seconds = settings.lease_seconds

    def require_connection(self) -> None:
        try:
            self.redis.ping()
        except RedisError as error:
            raise StartError(f"Redis does not answer at CELLSVM_REDIS_URL: {error}") from None

    def enqueue(self, tasks: Sequence[Task], queue: str, *, at_front: bool) -> None:
        """Safe to repeat: a task that is leased or done does nothing."""
        calls = [
            Queue.prepare_data(
                FUNCTION,
                args=tuple(task),
                job_id=f"{task.job}-{task.name}-{secrets.token_hex(4)}",
                timeout=-1,
                ttl=LEFTOVER_SECONDS,
                result_ttl=0,
                failure_ttl=LEFTOVER_SECONDS,
                at_front=at_front,
            )
            for task in (reversed(tasks) if at_front else tasks)
        ]
        self.queues[queue].enqueue_many(calls)

    def queued(self) -> set[Task]:
        lasting = [queue for name, queue in self.queues.items() if name != OFFERED]
        return {_task_of(call_id) for queue in lasting for call_id in queue.get_job_ids()}

    def pop(self, queue: str) -> Task | None:
        """Take a task without an RQ worker."""
        if (call_id := cast(bytes | None, self.redis.lpop(self.queues[queue].key))) is None:
            return None
        self.redis.delete(Job.key_for(call_id.decode()))
        return _task_of(call_id.decode())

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
            for queue in self.queues.values():
                for call_id in queue.get_job_ids():
                    if call_id.startswith(job_id):
                        transaction.lrem(queue.key, 1, call_id)
                        transaction.delete(Job.key_for(call_id))
            transaction.delete(*(_key(kind, job_id) for kind in ("awaited", "progress", "spread", "held")))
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
        # Each RQ worker listens on a channel of its own, and Redis drops that the moment it dies.
        return len(cast(list[bytes], self.redis.pubsub_channels("rq:pubsub:*")))


def _key(kind: str, name: str) -> str:
    return f"cellsvm:{kind}:{name}"


def _task_of(call_id: str) -> Task:
    return Task(*call_id.split("-")[:2])
