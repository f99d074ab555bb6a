"""The queues of tasks. This is the only module that knows RQ, whose internals it leans on."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from redis import Redis
from redis.client import Pipeline
from rq import Queue, SimpleWorker
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from cellsvm_worker.periodic import every
from cellsvm_worker.scheduling.workspace import Task

FUNCTION = "cellsvm_worker.running.tasks.run_task"
WORKER_CHANNEL = "rq:pubsub:"
LEFTOVER_SECONDS = 24 * 3600


class Queues:
    def __init__(self, redis: Redis, names: Iterable[str]) -> None:
        self._redis = redis
        self._queues = {name: Queue(name, connection=redis, serializer=JSONSerializer) for name in names}

    def add(self, name: str, tasks: Sequence[Task], *, at_front: bool) -> None:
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
        self._queues[name].enqueue_many(calls)

    def tasks(self, name: str) -> list[Task]:
        return list(map(_task_of, self._queues[name].get_job_ids()))

    def pop(self, name: str) -> Task | None:
        """Take a task without an RQ worker."""
        if (call_id := cast(bytes | None, self._redis.lpop(self._queues[name].key))) is None:
            return None
        self._redis.delete(Job.key_for(call_id.decode()))
        return _task_of(call_id.decode())

    def remove(self, job_id: str, transaction: Pipeline) -> None:
        for queue in self._queues.values():
            for call_id in queue.get_job_ids():
                if call_id.startswith(job_id):
                    transaction.lrem(queue.key, 1, call_id)
                    transaction.delete(Job.key_for(call_id))

    def connected_workers(self) -> set[str]:
        # Each listens on a channel of its own, and Redis drops that the moment it dies.
        channels = cast(list[bytes], self._redis.pubsub_channels(f"{WORKER_CHANNEL}*"))
        return {channel.decode().removeprefix(WORKER_CHANNEL) for channel in channels}

    def serve(self, worker_id: str, wanted: Callable[[], Sequence[str]], on_stop: Callable[[], None]) -> None:
        """Run tasks until a signal comes. RQ lengthens the connection's timeouts, so it must not be shared.

        `wanted` names the queues in their order, and is asked again after each task.
        """

        def queues() -> list[Queue]:
            return [self._queues[name] for name in wanted()]

        class Worker(SimpleWorker):
            max_connection_wait_time = 2.0

            def perform_job(self, job: Job, queue: Queue, execution: Execution) -> bool:
                # A stock SimpleWorker is silent during a job, and RQ would take it for dead.
                with every(self.job_monitoring_interval, lambda: self.maintain_heartbeats(job, execution)):
                    is_success = super().perform_job(job, queue, execution)
                self._ordered_queues = queues()
                return is_success

            def handle_warm_shutdown_request(self) -> None:
                on_stop()

            def unsubscribe(self) -> None:
                """RQ's own can wait a minute for its listener, a daemon thread that ends anyway."""

        worker = Worker(queues(), worker_id, connection=self._redis, serializer=JSONSerializer)
        worker.work(logging_level="WARNING")


def _task_of(call_id: str) -> Task:
    return Task(*call_id.split("-")[:2])
