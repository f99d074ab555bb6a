"""The durable history of each job: its request, its attempts and one outcome.

A request waits in `open-jobs` and moves to `jobs` when all that its outcome promises is in place.
So `open-jobs` lists exactly the work that a crash may have interrupted.
"""

import os
import platform
import uuid
from datetime import UTC, datetime

from pydantic import BaseModel

from cellsvm_schema.config import Scenario
from cellsvm_schema.names import is_id
from cellsvm_schema.resources import Ending, JobSpec
from cellsvm_worker.store import Store

NO_ROOM = (
    "The store could not be written to, most likely because its disk is full. "
    "Free some space, for example by deleting data sets or models, and send the job again."
)


class Request(BaseModel):
    spec: JobSpec
    scenario: Scenario
    created: datetime


class Attempt(BaseModel):
    host: str
    pid: int
    started: datetime


class Outcome(BaseModel):
    status: Ending
    error: str | None
    finished: datetime


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def open(self, job_id: str, request: Request) -> None:
        # Written now, since a disk that fills up later has no room for saying so.
        spare = Outcome(status="failed", error=NO_ROOM, finished=request.created)
        self._store.create_record(f"spare-outcomes/{job_id}", spare)
        self._store.create_record(f"open-jobs/{job_id}", request)

    def close(self, job_id: str) -> None:
        self._store.move(f"open-jobs/{job_id}", f"jobs/{job_id}")
        self._store.delete(f"spare-outcomes/{job_id}")

    def open_request(self, job_id: str) -> Request | None:
        return self._store.read_record(f"open-jobs/{job_id}", Request)

    def closed_request(self, job_id: str) -> Request | None:
        return self._store.read_record(f"jobs/{job_id}", Request)

    def open_ids(self) -> list[str]:
        """Oldest first."""
        return sorted(found for found in self._store.list_folder("open-jobs") if is_id(found, "job"))

    def all_ids(self) -> list[str]:
        return self.open_ids() + self._store.list_folder("jobs")

    def attempts(self, job_id: str) -> int:
        return len(self._store.list_folder(f"attempts/{job_id}"))

    def begin_attempt(self, job_id: str) -> str:
        """Returns the attempt's key."""
        key = f"attempts/{job_id}/{uuid.uuid4().hex}"
        self._store.create_record(
            key, Attempt(host=platform.node(), pid=os.getpid(), started=datetime.now(UTC))
        )
        return key

    def withdraw_attempt(self, key: str) -> None:
        """For a worker that was told to stop, which is no fault of the job's."""
        self._store.delete(key)

    def outcome(self, job_id: str) -> Outcome | None:
        return self._store.read_record(f"outcomes/{job_id}", Outcome)

    def decide(self, job_id: str, status: Ending, error: str | None = None) -> None:
        """Success, failure and cancel compete: only the first call counts."""
        outcome = Outcome(status=status, error=error, finished=datetime.now(UTC))
        self._store.create_record(f"outcomes/{job_id}", outcome)

    def fail_for_lack_of_room(self, job_id: str) -> None:
        self._store.copy(f"spare-outcomes/{job_id}", f"outcomes/{job_id}")

    def erase(self, job_id: str) -> None:
        """The outcome stays, so that a worker that is still running the job cannot publish."""
        attempts = [f"attempts/{job_id}/{name}" for name in self._store.list_folder(f"attempts/{job_id}")]
        self._store.delete(f"jobs/{job_id}", *attempts)
