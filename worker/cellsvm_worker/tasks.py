"""The RQ task: take a job's lease, train, record the outcome and publish the model."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from redis import RedisError
from redis.exceptions import LockNotOwnedError
from redis.lock import Lock

from cellsvm.control import Control
from cellsvm.errors import Cancelled, CellsvmError
from cellsvm.training import train
from cellsvm_schema.names import model_id_of
from cellsvm_schema.resources import JobSpec
from cellsvm_worker.broker import Progress
from cellsvm_worker.errors import StoreError
from cellsvm_worker.periodic import every
from cellsvm_worker.state import State

WATCH_SECONDS = 0.2  # how soon progress shows, and a cancel is noticed
RENEWALS_PER_LEASE = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    state: State
    threads: int
    max_attempts: int
    stopping: threading.Event = field(default_factory=threading.Event)

    def run(self, job_id: str) -> None:
        """Safe to repeat, and to kill at any line."""
        broker, ledger = self.state.broker, self.state.ledger
        lease = broker.lease(job_id)
        if not lease.acquire():
            return
        try:
            if request := ledger.open_request(job_id):
                with every(broker.lease_seconds / RENEWALS_PER_LEASE, lambda: _renew(lease)):
                    if ledger.outcome(job_id) is None:
                        self._decide(job_id, request.spec)
                    self._settle(job_id, request.spec)
        except StoreError as error:
            # Nothing is lost. The lease is left to run out, so that the next try is not at once.
            log.warning("%s is held up. %s", job_id, error)
            broker.report(job_id, Progress(0.0, f"held up. {error}"))
            return
        with suppress(RedisError):
            broker.announce(job_id)
            lease.release()

    def _decide(self, job_id: str, spec: JobSpec) -> None:
        try:
            self._attempt(job_id, spec)
        except StoreError as error:
            log.warning("%s", error)
            self.state.ledger.fail_for_lack_of_room(job_id)

    def _attempt(self, job_id: str, spec: JobSpec) -> None:
        ledger = self.state.ledger
        if (lost := ledger.attempts(job_id)) >= self.max_attempts:
            reason = (
                f"The worker died each time it ran this job ({lost} in all), most likely for lack of memory. "
                "Set a smaller cell_size or n_jobs, or give the worker more memory."
            )
            ledger.decide(job_id, "failed", reason)
            return
        attempt = ledger.begin_attempt(job_id)
        try:
            self._train(job_id, spec)
        except Cancelled:
            ledger.withdraw_attempt(attempt)
        except CellsvmError as error:
            ledger.decide(job_id, "failed", str(error))
        except MemoryError:
            ledger.decide(
                job_id, "failed", "The worker ran out of memory. Set a smaller cell_size or n_jobs."
            )
        except Exception as error:
            log.exception("%s met a bug.", job_id)
            ledger.decide(job_id, "failed", f"Training met a bug in cellsvm: {type(error).__name__}: {error}")
        else:
            ledger.decide(job_id, "succeeded")

    def _train(self, job_id: str, spec: JobSpec) -> None:
        config = spec.config.model_copy(
            update={"n_jobs": min(spec.config.n_jobs or self.threads, self.threads)}
        )
        with self._watched(job_id) as control:
            model = train(self.state.datasets.table(spec.dataset), spec.roles, config, control)
        self.state.models.stage(model_id_of(job_id), model)

    def _settle(self, job_id: str, spec: JobSpec) -> None:
        """Make the outcome come true. A job with none stays open for the next worker."""
        ledger, models = self.state.ledger, self.state.models
        if (outcome := ledger.outcome(job_id)) is None:
            return
        # A closed job was finished by another worker, and its model may have been deleted since.
        if outcome.status == "succeeded" and ledger.open_request(job_id):
            models.publish(model_id_of(job_id), spec.name)
        else:
            models.discard_unpublished(model_id_of(job_id))
        ledger.close(job_id)
        log.info("%s %s.%s", job_id, outcome.status, f" {outcome.error}" if outcome.error else "")

    @contextmanager
    def _watched(self, job_id: str) -> Iterator[Control]:
        """A control that passes progress on, and trips when the job is decided or the worker must stop."""
        latest = Progress(0.0, "starting")
        reported = None

        def note(fraction: float, stage: str) -> None:
            nonlocal latest
            latest = Progress(round(float(fraction), 3), stage)

        def watch() -> None:
            nonlocal reported
            if self.stopping.is_set() or self.state.ledger.outcome(job_id):
                control.cancelled.set()
            elif (progress := latest) != reported:
                self.state.broker.report(job_id, progress)
                reported = progress

        control = Control(on_progress=note)
        with every(WATCH_SECONDS, watch):
            yield control


def _renew(lease: Lock) -> None:
    try:
        lease.reacquire()
    except LockNotOwnedError:  # Redis lost it. If another worker has it now, the first to finish wins.
        lease.acquire(token=lease.local.token)


current_runner: ContextVar[Runner] = ContextVar("current_runner")


def run_job(job_id: str) -> None:
    current_runner.get().run(job_id)
