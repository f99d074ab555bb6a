"""What is in motion, in Redis: the queue, leases, progress and news. None of it is the only copy."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple, cast

import orjson
from redis import Redis, RedisError
from redis.lock import Lock
from rq import Queue
from rq.serializers import JSONSerializer

from cellsvm_worker.errors import StartError
from cellsvm_worker.settings import WorkerSettings

TASK = "cellsvm_worker.tasks.run_job"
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
        self.queue = Queue("cellsvm-train", connection=self.redis, serializer=JSONSerializer)
        self.lease_seconds = settings.lease_seconds

    def require_connection(self) -> None:
        try:
            self.redis.ping()
        except RedisError as error:
            raise StartError(f"Redis does not answer at CELLSVM_REDIS_URL: {error}") from None

    def enqueue(self, job_id: str) -> None:
        """Safe to repeat: a task that finds its job leased or closed does nothing."""
        self.queue.enqueue_call(
            TASK,
            args=(job_id,),
            job_id=f"{job_id}-{secrets.token_hex(4)}",
            timeout=-1,
            result_ttl=0,
            failure_ttl=LEFTOVER_SECONDS,
        )

    def queued_jobs(self) -> set[str]:
        return {task_id.partition("-")[0] for task_id in self.queue.get_job_ids()}

    def lease(self, job_id: str) -> Lock:
        name = f"cellsvm:lease:{job_id}"
        return Lock(self.redis, name, timeout=self.lease_seconds, blocking=False, thread_local=False)

    def report(self, job_id: str, progress: Progress) -> None:
        with self.redis.pipeline() as pipeline:
            pipeline.set(f"cellsvm:progress:{job_id}", orjson.dumps([*progress]), ex=LEFTOVER_SECONDS)
            pipeline.publish(NEWS_CHANNEL, job_id)
            pipeline.execute()

    def progress(self, job_id: str) -> Progress | None:
        """None unless a worker holds the job."""
        lease, report = cast(
            list[bytes | None], self.redis.mget(self.lease(job_id).name, f"cellsvm:progress:{job_id}")
        )
        if lease is None:
            return None
        return Progress(*orjson.loads(report)) if report else Progress(0.0, "starting")

    def announce(self, job_id: str) -> None:
        self.redis.publish(NEWS_CHANNEL, job_id)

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
