"""What the REST API takes and gives: data sets, jobs, models, predictions and workers."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import ConfigDict, WrapValidator

from cellsvm_schema.config import Config, Fraction, Label, Scenario
from cellsvm_schema.lifecycle import Origin
from cellsvm_schema.names import Name
from cellsvm_schema.reading import ColumnInfo, ColumnType, InputColumn, Reading
from cellsvm_schema.record import Record, StrictRecord
from cellsvm_schema.report import Summary
from cellsvm_schema.roles import Roles
from cellsvm_schema.serving import WarnedRows

API_PREFIX = "/api/v1"
MAX_WAIT_SECONDS = 600

Ending = Literal["succeeded", "failed", "cancelled"]
Status = Literal["queued", "running", Ending]
Output = Literal["probabilities", "scores", "intervals", "sets", "reasons"]
Cell = str | float | bool | None
Item = TypeVar("Item")


class Page(Record, Generic[Item]):
    items: list[Item]
    """Newest first."""
    next: str | None
    """Pass this as `after` to get the next page. Null on the last one."""
    damaged: list[str] = []
    """The id, name or version of each item that is left out since its record is damaged."""


class Dataset(Record):
    id: str
    name: str | None = None
    """The uploaded file's, unless one was given."""
    sha256: str | None = None
    """Of the uploaded file. Null for one that release 0.1.0 stored."""
    created: datetime
    rows: int
    columns: list[ColumnInfo]
    reading: Reading
    """How the file was read."""

    def with_types(self, types: dict[str, ColumnType]) -> Self:
        """Cells are stored as they were written, so a column's type is only a matter of reading them."""
        reading = self.reading.model_copy(update={"types": self.reading.types | types})
        return self.model_copy(update={"reading": reading})


class TrainingSpec(Roles):
    name: Name | None = None
    """The model becomes the next version of this name."""
    config: Config = Config()

    @property
    def roles(self) -> Roles:
        return Roles(**{role: getattr(self, role) for role in Roles.model_fields})


class JobSpec(TrainingSpec):
    kind: Literal["train"] = "train"
    dataset: str
    """A data set's id."""
    types: dict[str, ColumnType] | None = None
    """What the named columns hold, for this job. It overrides the data set's reading option."""


class RetrainSpec(StrictRecord):
    dataset: str | None = None
    """The id of a data set that holds the new rows, unless they come as a file."""
    keep_rows: bool = True
    """Train on the old rows as well as the new."""


class PredictOptions(Record):
    outputs: tuple[Output, ...] = ()
    """What to give beside the predictions. In a service, `reasons` need a prediction job."""
    coverage: Fraction = 0.9
    """The share of true values that intervals and sets are to hold."""
    keep: tuple[str, ...] = ()
    """Columns of the rows that are to lead each answer, as they were written. `*` means all."""


class PredictionSpec(PredictOptions):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["predict"]
    dataset: str
    """A data set's id."""
    model: str
    """A model's id, name, name@version or name@alias. It is looked up once, when the job is accepted."""


def _by_kind(given: Any, _: object) -> JobSpec | PredictionSpec:
    """Unlike a tagged union, this lets `kind` be left out, and keeps it out of errors' paths."""
    kind = given.get("kind", "train") if isinstance(given, dict) else getattr(given, "kind", "train")
    if kind not in ("train", "predict"):
        raise ValueError("kind must be 'train' or 'predict'")
    return (PredictionSpec if kind == "predict" else JobSpec).model_validate(given)


AnyJobSpec = Annotated[JobSpec | PredictionSpec, WrapValidator(_by_kind)]


class Job(Record):
    id: str
    kind: Literal["train", "predict"]
    status: Status
    progress: float
    """From 0 to 1."""
    stage: str | None = None
    """What a running job is doing, or what holds a job up."""
    model: str | None = None
    """The id of the model that was trained, once the job has succeeded; or of the one that predicts."""
    result: str | None = None
    """The path of a prediction job's answers, once it has succeeded."""
    error: str | None = None
    """Why the job failed."""
    warnings: list[str] = []
    """Those of the model that was trained, for as long as it is kept."""
    scenario: Scenario
    """What is being learned: the choice made, where the request said `auto`."""
    dataset: str
    rows: int
    """In the data set; for retraining, in all of them."""
    target: str | None
    roles: Roles | None = None
    config: dict[str, Any] | None = None
    """Of a job that trains: the options that differ from their defaults, and the seed."""
    types: dict[str, ColumnType] | None = None
    """The column types that the job set."""
    name: str | None
    created: datetime
    finished: datetime | None = None


class ModelInfo(Record):
    id: str
    name: str | None
    version: int | None
    created: datetime
    scenario: Scenario
    target: str | None
    inputs: list[InputColumn]
    """The columns that prediction needs, in the order that rows given as arrays follow."""
    classes: list[Label] | None
    levels: list[float] | None
    file_bytes: int
    summary: Summary
    warnings: list[str] = []
    """As in its report."""
    origin: Origin | None = None
    """Null where nothing is known, as for LIBSVM's models."""


class Rows(Record):
    rows: list[dict[str, Cell]] | list[list[Cell]]
    """Objects keyed by column, or arrays in the order of the model's `inputs`."""


class Predictions(Record):
    """Each list but `classes`, `levels` and `warnings` has an entry per row."""

    model: str
    """The id of the model that answered."""
    kept: list[dict[str, Cell | int]] | None = None
    """The columns that `keep` named."""
    predictions: list[Any]
    """A label, a number, or a list that follows `levels`."""
    classes: list[Label] | None = None
    levels: list[float] | None = None
    probabilities: list[list[float]] | None = None
    """Columns follow `classes`."""
    scores: list[Any] | None = None
    """Columns follow `classes`."""
    intervals: list[list[float]] | None = None
    """A lower and an upper bound."""
    sets: list[list[Label]] | None = None
    """The labels that cannot be ruled out."""
    reasons: list[dict[str, float]] | None = None
    """The main columns and their contributions, as `explain` gives them."""
    warnings: list[WarnedRows] | None = None
    """Absent unless some row has an unseen category, or is far from the training data."""


class Health(Record):
    status: Literal["alive", "ready"]


class FirstRows(Record):
    rows: list[list[str | None]]
    """Each follows the data set's `columns`. A long cell is cut short, and a sparse one is null."""


class Example(Record):
    row: dict[str, Cell]
    """A value to start from for each dense column that prediction reads: a median, or a category."""
    categories: dict[str, list[str]]
    """Some of the categories that training met, as they were first written."""


class Device(Record):
    kind: Literal["cpu", "cuda"]
    name: str
    memory_bytes: int
    """What was free for the worker when it started."""


class Worker(Record):
    id: str
    host: str
    pid: int
    version: str
    """Its release of cellsvm."""
    started: datetime
    threads: int
    """The most that it gives to one task."""
    devices: list[Device]
    job: str | None = None
    """The job that it is working on. Null while it is idle."""
    resident_bytes: int
    """The memory that it holds now."""
