"""The worker process. It never forks, so the compiled code is loaded once and not for every job."""

import gc
import os
import sys

from redis import RedisError

from cellsvm.core.resources import usable_cores
from cellsvm.errors import DeviceError
from cellsvm.solvers.cuda.access import gpu_lanes
from cellsvm_schema.resources import Device
from cellsvm_worker.compiling import warm_up_in_turn
from cellsvm_worker.errors import StartError
from cellsvm_worker.monitoring.logs import start_logging
from cellsvm_worker.running.tasks import Runner, current_runner
from cellsvm_worker.scheduling.broker import Broker
from cellsvm_worker.scheduling.roster import Presence
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.state import State, prepare

NICENESS = 10  # predictions on the same machine go first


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
    presence = Presence(state.broker.redis, threads, _checked_gpus(settings), settings.lease_seconds)
    current_runner.set(runner := Runner(state, settings, threads, presence))
    try:
        with presence.listed(), runner.sharing():
            Broker(settings).queues.serve(presence.id, runner.queues, runner.drain)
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
