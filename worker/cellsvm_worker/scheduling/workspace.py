"""What a job keeps in the store: what its tasks leave for each other, and its predictions.

A task is done when its output is there. Predictions are a file for each span of rows.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import NamedTuple, Self, TypeVar

from pydantic import BaseModel

from cellsvm.core.arrays import ArrowTable, Doubles, Flags, Ints
from cellsvm.core.lazy_records import DAMAGED, ByteSource, LazyRecords, Span
from cellsvm.core.record_file import file_chunks, open_file, verify_file
from cellsvm.features.census import Census
from cellsvm.features.row_warnings import RowWarning
from cellsvm.outputs.prediction import Prediction
from cellsvm.training import Part
from cellsvm_schema.config import Label
from cellsvm_schema.names import model_id_of
from cellsvm_worker.errors import Damaged, NotFound
from cellsvm_worker.storage.model_files import ModelFile
from cellsvm_worker.storage.store import Store

TALLY, START, ROUTE, FIT, SCORE, FINISH = "tally", "start", "route", "fit", "score", "finish"
SURVEY, PRELUDE, PLAN = "survey", "prelude", "plan"
WORK, RESULTS = "work", "results"
RELEASE = f"release-{version('cellsvm')}"  # marks a workspace, since only its own release can go on with it
REMAKEABLE = (SURVEY, PRELUDE, TALLY, ROUTE, FIT)  # so they need not wait for the disk

Output = TypeVar("Output")
_SHARED = ("probabilities", "scores", "intervals", "sets", "classes", "levels", "reasons", "kept")


class Task(NamedTuple):
    job: str
    name: str  # its stage, and for a stage with many tasks its number, as in fit_12

    @property
    def stage(self) -> str:
        return self.name.partition("_")[0]

    @property
    def number(self) -> int:
        return int(self.name.partition("_")[2])


class Outline(BaseModel):
    """Tasks, stage by stage. A large job's `start` names those that follow, before its `finish`."""

    stages: dict[str, int]
    spans: list[Span]  # of the table's rows, for each task that reads them

    def names(self, stage: str) -> list[str]:
        return [f"{stage}_{number}" for number in range(self.stages[stage])]


@dataclass(frozen=True)
class Prelude:
    """The tasks that tally a huge table before `start`, which can also do without them."""

    outline: Outline
    census: Census


@dataclass(frozen=True)
class _Fitted:
    """A part whose cells are a piece of the model's file."""

    rest: Part
    piece: str
    sizes: Ints
    checksums: Ints


class Workspace:
    def __init__(self, store: Store, job_id: str) -> None:
        self._store = store
        self._job_id = job_id
        self.model_file = ModelFile(store, model_id_of(job_id))

    def is_ours(self) -> bool:
        return self._store.has(self._key(RELEASE))

    def make_ours(self) -> None:
        self._store.create(self._key(RELEASE), b"")

    def put(self, name: str, output: object) -> bool:
        """False if another attempt came first."""
        return self._store.create(
            self._key(name), file_chunks(output), synced=not name.startswith(REMAKEABLE)
        )

    def get(self, name: str, kind: type[Output]) -> Output:
        """What is on its shelf is read when it is used."""
        return open_file(kind, self._source(name), room=0)

    def if_sound(self, name: str, kind: type[Output]) -> Output | None:
        with suppress(NotFound, Damaged):
            return self.get(name, kind)
        return None

    def put_part(self, name: str, part: Part) -> None:
        cells = LazyRecords.of(object, part.cells)
        piece = self.model_file.put_piece(cells.chunks())
        self.put(name, _Fitted(replace(part, cells=[]), piece, cells.sizes, cells.checksums))

    def part(self, name: str) -> Part:
        fitted = self.get(name, _Fitted)
        if (source := self.model_file.piece(fitted.piece)).size != fitted.sizes.sum():
            raise source.error(DAMAGED)
        return fitted.rest.with_cells(fitted.sizes, fitted.checksums, source)

    def has(self, name: str) -> bool:
        return self._store.has(self._key(name)) and self.is_ours()

    def put_outline(self, outline: Outline) -> None:
        self._store.create_record(self._key(START), outline)

    def outline(self) -> Outline | None:
        return self._store.read_record(self._key(START), Outline) if self.is_ours() else None

    def prelude(self) -> Prelude | None:
        return self.if_sound(PRELUDE, Prelude) if self.is_ours() else None

    def next_tasks(self) -> list[str]:
        """The unfinished tasks of the first stage that has any."""
        outline, last = self.outline(), FINISH
        if outline is None:
            if (prelude := self.prelude()) is None:
                return [START]
            outline, last = prelude.outline, START
        done = {name for top in (WORK, RESULTS) for name in self._store.list_folder(f"{top}/{self._job_id}")}
        unfinished = ([name for name in outline.names(stage) if name not in done] for stage in outline.stages)
        return next(filter(None, unfinished), [last])

    def mend(self, task: Task) -> bool:
        """Remove damaged files that can be made again. Returns whether `task` must wait for some."""
        if task.name not in self.next_tasks():
            return True
        for name in self._store.list_folder(f"{WORK}/{self._job_id}"):
            try:
                if name.startswith(FIT):
                    deque(self.part(name).cells, maxlen=0)
                elif name.startswith(REMAKEABLE):
                    verify_file(self._source(name))
            except (Damaged, NotFound):
                self._store.delete(self._key(name))
        return task.name not in self.next_tasks()

    def clear(self, *, with_results: bool) -> None:
        for top in (WORK, RESULTS) if with_results else (WORK,):
            self._store.delete_folder(f"{top}/{self._job_id}")

    def _source(self, name: str) -> ByteSource:
        return self._store.source(self._key(name), f"The file {name} of {self._job_id}")

    def _key(self, name: str) -> str:
        return f"{RESULTS if name.startswith(SCORE) else WORK}/{self._job_id}/{name}"


@dataclass(frozen=True)
class Scored:
    whole_numbers: Ints | None  # the predictions are in one of these two
    numbers: Doubles | None
    warnings: list[RowWarning]
    probabilities: Doubles | None
    scores: Doubles | None
    intervals: Doubles | None
    sets: Flags | None
    classes: list[Label] | None
    levels: list[float] | None
    reasons: list[dict[str, float]] | None = None
    kept: ArrowTable | None = None  # a copy, since the data set may go before the result does

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        values = prediction.predictions
        whole_numbers, numbers = (None, values) if values.dtype.kind == "f" else (values, None)
        shared = {name: getattr(prediction, name) for name in _SHARED}
        return cls(whole_numbers, numbers, list(prediction.warnings), **shared)

    def prediction(self) -> Prediction:
        values = self.whole_numbers if self.numbers is None else self.numbers
        assert values is not None
        return Prediction(values, warnings=self.warnings, **{name: getattr(self, name) for name in _SHARED})


def predictions_in(workspace: Workspace, count: int) -> Iterator[Prediction]:
    """In the order of their rows, until they cover `count` of them."""
    number = 0
    while count > 0:
        prediction = workspace.get(f"{SCORE}_{number}", Scored).prediction()
        yield prediction
        number, count = number + 1, count - len(prediction.predictions)
