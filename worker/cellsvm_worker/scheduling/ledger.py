"""The durable history of each job: its request, its tasks' attempts and one outcome.

A request waits in `open-jobs` and moves to `jobs` when all that its outcome promises is in place.
So `open-jobs` lists exactly the work that a crash may have interrupted.
"""

import os
import platform
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import BaseModel

from cellsvm_schema.config import Scenario
from cellsvm_schema.lifecycle import Origin, TrainingData, as_given
from cellsvm_schema.names import is_id
from cellsvm_schema.reading import Reading
from cellsvm_schema.resources import AnyJobSpec, Ending, JobSpec
from cellsvm_worker.errors import Damaged
from cellsvm_worker.scheduling.broker import LARGE, QUICK, SMALL
from cellsvm_worker.scheduling.workspace import Task
from cellsvm_worker.storage.store import Store

NO_ROOM = (
    "The store's disk is full. "
    "Free some space, for example by deleting data sets or models, and send the job again."
)
SPARE_FAILURE, SPARE_CANCEL = "spares/failed", "spares/cancelled"


class Retraining(BaseModel):
    """How the data sets of a job's origin become one table."""

    layout: list[str]  # the columns of the model that is retrained
    trained: Reading  # how its table was read
    readings: list[Reading]  # one for each data set


class Request(BaseModel):
    spec: AnyJobSpec
    scenario: Scenario
    created: datetime
    rows: int
    reading: Reading  # the data set's
    is_large: bool
    is_quick: bool = False
    max_seconds: float | None = None
    suits_gpu: bool = False  # whether a worker that has one trains on it
    origin: Origin | None = None  # of the model that it trains; release 0.1.0 wrote none
    retraining: Retraining | None = None

    @property
    def datasets(self) -> list[str]:
        """The ids of all that it reads."""
        return [data.id for data in self.origin.datasets if data.id] if self.origin else [self.spec.dataset]

    def origin_of(self, job_id: str) -> Origin | None:
        if not isinstance(spec := self.spec, JobSpec):
            return None
        origin = self.origin or Origin(
            datasets=[TrainingData(id=spec.dataset, rows=self.rows)],
            roles=spec.roles,
            config=as_given(spec.config),
            release="0.1.0",
        )
        return origin.model_copy(update={"job": job_id})

    @property
    def needed_ids(self) -> set[str]:
        """What must not be deleted while the job is open."""
        return set(self.datasets) if isinstance(self.spec, JobSpec) else {self.spec.dataset, self.spec.model}

    @property
    def size(self) -> int:
        return LARGE if self.is_large else QUICK if self.is_quick else SMALL

    @property
    def needs_gpu(self) -> bool:
        return isinstance(self.spec, JobSpec) and self.spec.config.device == "cuda"


class Attempt(BaseModel):
    host: str
    pid: int
    started: datetime


class Outcome(BaseModel):
    status: Ending
    error: str | None
    finished: datetime

    def end_of(self, request: Request) -> datetime:
        """A spare outcome has no time of its own."""
        return max(self.finished, request.created)


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def keep_spares(self) -> None:
        """All that ending a job needs, made in advance, since a full disk has no room for it."""
        for folder in ("outcomes", "jobs"):
            self._store.make_folder(folder)
        never = datetime.fromtimestamp(0, UTC)
        self._store.create_record(SPARE_FAILURE, Outcome(status="failed", error=NO_ROOM, finished=never))
        self._store.create_record(SPARE_CANCEL, Outcome(status="cancelled", error=None, finished=never))

    def open(self, job_id: str, request: Request) -> bool:
        """False if it is open already."""
        return self._store.create_record(f"open-jobs/{job_id}", request)

    def close(self, job_id: str) -> bool:
        """Of several callers, one gets True."""
        return self._store.move(f"open-jobs/{job_id}", f"jobs/{job_id}")

    def open_request(self, job_id: str) -> Request | None:
        return self._store.read_record(f"open-jobs/{job_id}", Request)

    def closed_request(self, job_id: str) -> Request | None:
        return self._store.read_record(f"jobs/{job_id}", Request)

    def origin_of(self, model_id: str) -> Origin | None:
        """As the record of the job that trained the model tells it, for as long as that is kept."""
        request = None
        with suppress(Damaged):  # which must not keep the model from being served
            request = self.closed_request(job_id := "job_" + model_id.removeprefix("model_"))
        return request.origin_of(job_id) if request else None

    def open_ids(self) -> list[str]:
        """Oldest first."""
        return sorted(found for found in self._store.list_folder("open-jobs") if is_id(found, "job"))

    def open_requests(self) -> dict[str, Request]:
        found = {}
        for job_id in self.open_ids():
            with suppress(Damaged):  # that job cannot run, so it needs nothing
                if request := self.open_request(job_id):
                    found[job_id] = request
        return found

    def all_ids(self) -> list[str]:
        return self.open_ids() + self._store.list_folder("jobs")

    def begin_attempt(self, task: Task, most: int) -> int | None:
        """The attempt's number, from 1. None if the task has had them all."""
        attempt = Attempt(host=platform.node(), pid=os.getpid(), started=datetime.now(UTC))
        for number in range(1, most + 1):
            if self._store.create_record(_attempt_key(task, number), attempt, synced=False):
                return number
        return None

    def withdraw_attempt(self, task: Task, number: int) -> None:
        """For one that ended through no fault of the job's."""
        self._store.delete(_attempt_key(task, number))

    def was_attempted(self, task: Task) -> bool:
        return self._store.has(_attempt_key(task, 1))

    def has_ended(self, job_id: str) -> bool:
        """Even if its outcome is damaged."""
        return self._store.has(f"outcomes/{job_id}")

    def outcome(self, job_id: str) -> Outcome | None:
        return self._store.read_record(f"outcomes/{job_id}", Outcome)

    def decide(self, job_id: str, status: Ending, error: str | None = None) -> None:
        """Success, failure and cancel compete: only the first call counts."""
        outcome = Outcome(status=status, error=error, finished=datetime.now(UTC))
        spare = SPARE_CANCEL if status == "cancelled" else SPARE_FAILURE
        self._store.create_record(f"outcomes/{job_id}", outcome, spare=spare)

    def overrule(self, job_id: str, error: str) -> None:
        """For an open job whose success cannot come true."""
        self._store.delete(f"outcomes/{job_id}")
        self.decide(job_id, "failed", error)

    def erase(self, job_id: str) -> None:
        """The outcome stays, so that a worker that is still running the job cannot publish."""
        self._store.delete(f"jobs/{job_id}")
        self.forget_attempts(job_id)

    def forget_attempts(self, job_id: str) -> None:
        self._store.delete_folder(f"attempts/{job_id}")


def _attempt_key(task: Task, number: int) -> str:
    return f"attempts/{task.job}/{task.name}.{number}"
