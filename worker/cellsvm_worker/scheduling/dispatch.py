"""Moves jobs on: queues each stage's tasks, queues lost ones again, and winds up a job that has ended."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from cellsvm_schema.names import model_id_of
from cellsvm_schema.resources import JobSpec
from cellsvm_worker.errors import Damaged, NotFound
from cellsvm_worker.monitoring.metrics import JOBS
from cellsvm_worker.scheduling.broker import CPU_QUEUES, GPU_QUEUES, LARGE, OFFERED, Broker
from cellsvm_worker.scheduling.ledger import Ledger, Request
from cellsvm_worker.scheduling.roster import gpu_workers
from cellsvm_worker.scheduling.workspace import FINISH, START, Task, Workspace
from cellsvm_worker.storage.models import Models
from cellsvm_worker.storage.store import Store

log = logging.getLogger(__name__)


class Dispatch:
    def __init__(self, store: Store, ledger: Ledger, broker: Broker, models: Models) -> None:
        self._store = store
        self._ledger = ledger
        self._broker = broker
        self._models = models
        self._unheld: set[Task] = set()

    def begin(self, job_id: str, request: Request) -> None:
        names = Workspace(self._store, job_id).next_tasks() if request.is_large else [START]
        self._enqueue(self._broker.expect(job_id, names), request)

    def advance(self, job_id: str, request: Request) -> None:
        """Queue what the store says is next. Safe to repeat."""
        self._enqueue(self._broker.expect(job_id, Workspace(self._store, job_id).next_tasks()), request)

    def reconcile(self) -> None:
        """Queue again each task that is awaited, but was neither queued nor leased at two calls in a row.

        Once is not enough: a worker may be about to lease it, or to lease it anew after Redis lost that.
        A job that awaits nothing is moved on by the same rule, since it may still be being submitted.
        """
        earlier, self._unheld = self._unheld, set()
        awaited = self._broker.awaited(self._ledger.open_ids())
        queued = self._broker.queued() if awaited else set()
        for job_id, tasks in awaited.items():
            unheld = {task for task in tasks if task not in queued and not self._broker.lease(task).locked()}
            suspects = unheld if tasks else {Task(job_id, "")}
            self._unheld |= suspects
            if suspects & earlier:
                try:
                    self._recover(job_id, sorted(unheld & earlier))
                except Damaged as error:  # which must not hold up the other jobs
                    self._ledger.decide(job_id, "failed", str(error))
                    self.settle(job_id)

    def settle(self, job_id: str) -> bool:
        """Make the job's outcome come true, if it has one. Safe to repeat, and for several at once."""
        if not self._ledger.has_ended(job_id):
            return False
        outcome = request = None
        with suppress(Damaged):  # such a job is closed all the same, so that it can be deleted
            outcome = self._ledger.outcome(job_id)
            # A closed job was settled by another process, and its model may have been deleted since.
            request = self._ledger.open_request(job_id)
        model_id, is_success = model_id_of(job_id), bool(outcome and outcome.status == "succeeded")
        if is_success and request and isinstance(request.spec, JobSpec):
            try:
                with suppress(NotFound):
                    self._models.publish(model_id, request.spec.name)
            except Damaged as error:
                self._ledger.overrule(job_id, str(error))
                return self.settle(job_id)
        else:
            self._models.discard_unpublished(model_id)
        if self._ledger.close(job_id) and outcome and request:
            JOBS.observe((outcome.status,), (outcome.end_of(request) - request.created).total_seconds())
            log.info("%s %s.%s", job_id, outcome.status, f" {outcome.error}" if outcome.error else "")
        with suppress(RedisError):
            self._broker.forget(job_id)
        Workspace(self._store, job_id).clear(with_results=bool(outcome) and not is_success)
        return True

    def _recover(self, job_id: str, lost: Sequence[Task]) -> None:
        if (request := self._ledger.open_request(job_id)) and lost:
            self._enqueue(lost, request, are_lost=True)
        elif request:
            self.advance(job_id, request)

    def _enqueue(self, tasks: Sequence[Task], request: Request, *, are_lost: bool = False) -> None:
        """The one place where a task's queue is chosen."""
        if not tasks:
            return
        # A small job that may have killed its worker does not run beside another job's task again.
        is_suspect = are_lost and not request.is_large and self._ledger.was_attempted(tasks[0])
        has_deadline = isinstance(request.spec, JobSpec) and bool(request.spec.config.time_limit)
        is_urgent = are_lost or tasks[0].name == FINISH or (has_deadline and tasks[0].name != START)
        queue = (GPU_QUEUES if request.needs_gpu else CPU_QUEUES)[LARGE if is_suspect else request.size]
        # Only `start` is offered: a large job's other tasks are best shared by workers of every kind.
        may_offer = request.suits_gpu and not request.needs_gpu and tasks[0].name == START and not are_lost
        queue = OFFERED if may_offer and self._has_idle_gpu() else queue
        self._broker.queues.add(queue, tasks, at_front=is_urgent)

    def _has_idle_gpu(self) -> bool:
        idle = sum(worker.job is None for worker in gpu_workers(self._broker.redis))
        return idle > len(self._broker.queues.tasks(OFFERED))
