"""What the work of a task is given."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from redis import RedisError

from cellsvm.core.control import Control
from cellsvm_schema.resources import JobSpec
from cellsvm_worker.errors import NotFound
from cellsvm_worker.scheduling.ledger import Request
from cellsvm_worker.scheduling.roster import gpu_workers
from cellsvm_worker.scheduling.workspace import Outline, Task, Workspace
from cellsvm_worker.state import State
from cellsvm_worker.storage.stored_table import JoinedTable, StoredTable

Kept = TypeVar("Kept")


class Memo:
    """What a worker has loaded for the large job that it last worked on."""

    def __init__(self) -> None:
        self._job_id = ""
        self._kept: dict[str, Any] = {}

    def get(self, job_id: str, name: str, load: Callable[[], Kept]) -> Kept:
        if job_id != self._job_id:
            self._job_id, self._kept = job_id, {}
        if name not in self._kept:
            self._kept[name] = load()
        kept: Kept = self._kept[name]
        return kept

    def forget(self, job_id: str) -> None:
        if job_id == self._job_id:
            self._job_id, self._kept = "", {}


@dataclass(frozen=True)
class Step:
    state: State
    task: Task
    request: Request
    workspace: Workspace
    most_threads: int
    machine_threads: int  # if the machine's other workers are idle
    control: Control
    memo: Memo
    has_gpu: bool

    @property
    def threads(self) -> int:
        wanted = self.request.spec.config.n_jobs if isinstance(self.request.spec, JobSpec) else None
        return min(wanted or self.most_threads, self.most_threads)

    @property
    def on_gpu(self) -> bool:
        return self.request.needs_gpu or (self.has_gpu and self.request.suits_gpu)

    def table(self) -> StoredTable:
        request, datasets = self.request, self.state.datasets
        if not ((again := request.retraining) and request.origin):
            return datasets.table(request.spec.dataset, request.reading, self.control)
        parts = [
            datasets.table(*each, self.control) for each in zip(request.datasets, again.readings, strict=True)
        ]
        return JoinedTable(parts, again.layout, request.origin.roles.ignore, again.trained)

    def workers(self) -> int:
        """Those that may take this job's tasks."""
        if self.request.needs_gpu:
            with suppress(RedisError):
                return max(len(gpu_workers(self.state.broker.redis)), 1)
        return self.state.broker.likely_workers()

    def kept(self, name: str, load: Callable[[], Kept]) -> Kept:
        return self.memo.get(self.task.job, name, load)

    def outline(self) -> Outline:
        if (outline := self.kept("outline", self.workspace.outline)) is None:
            raise NotFound(f"The outline of {self.task.job} is no longer in the store.")
        return outline


# For each stage, its work. That returns True if it has completed the job.
Steps = dict[str, Callable[[Step], bool | None]]
