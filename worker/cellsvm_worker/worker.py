"""The worker process. It never forks, so the compiled code is loaded once and not for every job."""

import gc
import os
import sys

from redis import RedisError
from rq import Queue, SimpleWorker
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from cellsvm.core.resources import usable_cores
from cellsvm.errors import DeviceError
from cellsvm.solvers.cuda.access import gpu_lanes
from cellsvm_schema.workers import Device
from cellsvm_worker.compiling import warm_up_in_turn
from cellsvm_worker.errors import StartError
from cellsvm_worker.monitoring.logs import start_logging
from cellsvm_worker.periodic import every
from cellsvm_worker.running.tasks import Runner, current_runner
from cellsvm_worker.scheduling.broker import CPU_QUEUES, QUEUES, Broker
from cellsvm_worker.scheduling.roster import Presence
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.state import State, prepare

NICENESS = 10  # predictions on the same machine go first
SMALL_JOB_SECONDS = 0.05  # how often a worker that is on a large job looks for small ones


class TrainingWorker(SimpleWorker):
    max_connection_wait_time = 2.0

    def perform_job(self, job: Job, queue: Queue, execution: Execution) -> bool:
        # A stock SimpleWorker is silent during a job, and RQ would take it for dead.
        with every(self.job_monitoring_interval, lambda: self.maintain_heartbeats(job, execution)):
            is_success = super().perform_job(job, queue, execution)
        if (
            not current_runner.get().offers_gpu
        ):  # one whose GPU has failed would fail every job that needs one
            self._ordered_queues = [each for each in self.queues if each.name in CPU_QUEUES]
        return is_success

    def handle_warm_shutdown_request(self) -> None:
        current_runner.get().drain()

    def unsubscribe(self) -> None:
        """RQ's own can wait a minute for its listener, a daemon thread that ends with the process anyway."""


def work(settings: WorkerSettings, workers_on_machine: int = 1) -> None:
    """Run tasks until SIGINT or SIGTERM."""
    os.umask(0o077)
    start_logging("worker", settings)
    state = State(settings)
    state.broker.require_connection()
    prepare(state.store)
    warm_up_in_turn(training=True)
    gc.freeze()  # so that collecting after each task is quick
    os.nice(NICENESS)
    threads = settings.threads or max(1, usable_cores() // workers_on_machine)
    presence = Presence(state.broker.redis, threads, _checked_gpus(settings))
    current_runner.set(runner := Runner(state, settings, threads, presence))
    own = Broker(settings)  # RQ lengthens the timeouts of the connection that it is given
    queues = [own.queues[name] for name in (QUEUES if presence.offers_gpu else CPU_QUEUES)]
    worker = TrainingWorker(queues, connection=own.redis, serializer=JSONSerializer)
    try:
        with presence.listed(), every(SMALL_JOB_SECONDS, runner.run_small_jobs):
            worker.work(logging_level="WARNING")
    except RedisError as error:
        sys.exit(f"The worker lost Redis: {error}")
    if not runner.is_stopping:
        sys.exit("The worker lost Redis.")


def _checked_gpus(settings: WorkerSettings) -> list[Device]:
    if settings.device == "cpu":
        return []
    try:
        device = gpu_lanes().device
    except DeviceError as error:
        if settings.device == "cuda":
            raise StartError(f"This worker must have a GPU, but {error.reason}.") from None
        return []
    return [Device(kind="cuda", name=device.name, memory_bytes=device.memory)]
