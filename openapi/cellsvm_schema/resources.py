"""What the REST API takes and gives: data sets, jobs, models and predictions."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, WrapValidator

from cellsvm_schema.config import Config, Fraction, Label, Scenario
from cellsvm_schema.names import Name
from cellsvm_schema.reading import ColumnInfo, InputColumn, Reading
from cellsvm_schema.report import Summary
from cellsvm_schema.roles import Roles
from cellsvm_schema.serving import WarnedRows

API_PREFIX = "/api/v1"
MAX_WAIT_SECONDS = 600

Ending = Literal["succeeded", "failed", "cancelled"]
Status = Literal["queued", "running", Ending]
Output = Literal["probabilities", "scores", "intervals", "sets"]
Cell = str | float | bool | None
Item = TypeVar("Item")


class Resource(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Page(Resource, Generic[Item]):
    items: list[Item]
    """Newest first."""
    next: str | None
    """Pass this as `after` to get the next page. Null on the last one."""
    damaged: list[str] = []
    """The id, name or version of each item that is left out since its record is damaged."""


class Dataset(Resource):
    id: str
    created: datetime
    rows: int
    columns: list[ColumnInfo]
    reading: Reading
    """How the file was read."""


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


class PredictOptions(Resource):
    outputs: tuple[Output, ...] = ()
    """What to give beside the predictions."""
    coverage: Fraction = 0.9
    """The share of true values that intervals and sets are to hold."""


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


class Job(Resource):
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
    scenario: Scenario
    """What is being learned: the choice made, where the request said `auto`."""
    dataset: str
    rows: int
    """In the data set."""
    target: str | None
    name: str | None
    created: datetime
    finished: datetime | None = None


class ModelInfo(Resource):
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


class Rows(Resource):
    rows: list[dict[str, Cell]] | list[list[Cell]]
    """Objects keyed by column, or arrays in the order of the model's `inputs`."""


class Predictions(Resource):
    """Each list but `classes`, `levels` and `warnings` has an entry per row."""

    model: str
    """The id of the model that answered."""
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
    warnings: list[WarnedRows] | None = None
    """Absent unless some row has an unseen category, or is far from the training data."""


class Health(Resource):
    status: Literal["alive", "ready"]
