"""Jobs as their owner sees them: submit, follow, cancel and delete. Also their recovery after a crash."""

from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa
from redis import RedisError

from cellsvm.training import check_job
from cellsvm_schema.names import model_id_of, new_id
from cellsvm_schema.resources import Job, JobSpec, TrainingSpec
from cellsvm_worker.broker import Broker
from cellsvm_worker.catalogue import Catalogue
from cellsvm_worker.datasets import Datasets
from cellsvm_worker.errors import Conflict
from cellsvm_worker.ledger import Ledger, Request


class Jobs(Catalogue[Job]):
    kind = "job"

    def __init__(self, ledger: Ledger, broker: Broker, datasets: Datasets) -> None:
        self._ledger = ledger
        self._broker = broker
        self._datasets = datasets

    def submit(self, spec: JobSpec) -> Job:
        return self._accept(spec, self._check(self._datasets.table(spec.dataset), spec))

    def submit_table(self, table: pa.Table, spec: TrainingSpec) -> Job:
        """The table is stored as a data set only if the job is accepted."""
        scenario = self._check(table, spec)
        return self._accept(JobSpec(dataset=self._datasets.add(table).id, **dict(spec)), scenario)

    def cancel(self, job_id: str) -> Job:
        self.get(job_id)
        self._ledger.decide(job_id, "cancelled")
        if (outcome := self._ledger.outcome(job_id)) and outcome.status != "cancelled":
            raise Conflict(f"{job_id} cannot be cancelled: it has already {outcome.status}.")
        self._ledger.close(job_id)
        with suppress(RedisError):
            self._broker.announce(job_id)
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        if not (job := self.get(job_id)).finished:
            raise Conflict(f"{job_id} is {job.status}. Cancel it first.")
        self._ledger.erase(job_id)

    def refuse_if_needed(self, dataset_id: str) -> None:
        for job_id in self._ledger.open_ids():
            if (request := self._ledger.open_request(job_id)) and request.spec.dataset == dataset_id:
                raise Conflict(f"{job_id} still needs {dataset_id}. Wait for the job, or cancel it.")

    def reconcile(self) -> None:
        """Queue again each open job that is neither queued nor held by a worker."""
        open_ids = self._ledger.open_ids()
        queued = self._broker.queued_jobs() if open_ids else set()
        for job_id in open_ids:
            if job_id not in queued and not self._broker.lease(job_id).locked():
                self._broker.enqueue(job_id)

    def _check(self, table: pa.Table, spec: TrainingSpec) -> str:
        self._broker.redis.ping()  # while Redis is down, refuse rather than pile up work
        return check_job(table, spec.roles, spec.config).scenario

    def _accept(self, spec: JobSpec, scenario: str) -> Job:
        job_id = new_id("job")
        request = Request.model_validate({"spec": spec, "scenario": scenario, "created": datetime.now(UTC)})
        self._ledger.open(job_id, request)
        with suppress(RedisError):  # the job is safe now, and `reconcile` will queue it
            self._broker.enqueue(job_id)
        return _queued(job_id, request)

    def _ids(self) -> list[str]:
        return self._ledger.all_ids()

    def _find(self, item_id: str) -> Job | None:
        # Progress is read first: a worker closes its job before it lets go of the lease.
        progress = None
        with suppress(RedisError):
            progress = self._broker.progress(item_id)
        if request := self._ledger.open_request(item_id):
            running = progress and {
                "status": "running",
                "progress": progress.fraction,
                "stage": progress.stage,
            }
            return _queued(item_id, request).model_copy(update=running or {})
        if (request := self._ledger.closed_request(item_id)) and (outcome := self._ledger.outcome(item_id)):
            success = (
                {"progress": 1.0, "model": model_id_of(item_id)} if outcome.status == "succeeded" else {}
            )
            return _queued(item_id, request).model_copy(update=dict(outcome) | success)
        return None


def _queued(job_id: str, request: Request) -> Job:
    return Job(
        id=job_id,
        status="queued",
        progress=0.0,
        scenario=request.scenario,
        dataset=request.spec.dataset,
        target=request.spec.target,
        name=request.spec.name,
        created=request.created,
    )
