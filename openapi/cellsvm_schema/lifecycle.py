"""A model's life after training: where it came from, how it compares, its alias's moves, and drift."""

from datetime import datetime
from typing import Any, Literal, Self

from cellsvm_schema.analysis import Costs, Selection
from cellsvm_schema.config import Config
from cellsvm_schema.record import Record, StrictRecord
from cellsvm_schema.roles import Roles
from cellsvm_schema.serving import Alias

ComparedMetric = Literal[
    "error", "balanced_error", "f1", "auc", "average_precision", "log_loss", "cost",
    "rmse", "mae", "pinball", "expectile",
]  # fmt: skip


class TrainingData(Record):
    id: str | None = None
    """The data set's. Null for a table that no service stored."""
    name: str | None = None
    sha256: str | None = None
    """Of the file as it was given."""
    rows: int

    def __str__(self) -> str:
        return f"{self.name!r} ({self.id})" if self.name and self.id else self.id or self.name or "a table"


class Origin(Record):
    """What made a model."""

    job: str | None = None
    datasets: list[TrainingData]
    """Their rows, end to end, were the training table."""
    roles: Roles
    config: dict[str, Any]
    """The options that differed from their defaults, and the seed."""
    selections: list[Selection] = []
    """The decisions that were selected after training, in order."""
    release: str
    """Of the cellsvm that trained it."""

    @classmethod
    def of(cls, datasets: list[TrainingData], roles: Roles, config: Config) -> Self:
        from importlib.metadata import version  # slow to import

        return cls(datasets=datasets, roles=roles, config=as_given(config), release=version("cellsvm"))


def as_given(config: Config) -> dict[str, Any]:
    given = config.model_dump(mode="json", exclude_defaults=True, fallback=lambda _: "callable")
    return given | {"random_state": config.random_state}


class CompareOptions(StrictRecord):
    metric: ComparedMetric | None = None
    """What decides. Unset: the one that suits the model."""
    costs: Costs | None = None
    """For the metric `cost`, as in a selection. Unset: the model's own."""


class Difference(Record):
    """The model's metric minus the other's, with a paired 95% interval."""

    estimate: float
    low: float
    high: float


class Comparison(Record):
    model: str | None = None
    """The model's id, when a service answered."""
    other: str | None = None
    """The id of the one that it was compared with."""
    rows: int
    metric: ComparedMetric
    metrics: dict[str, float | None]
    """The model's, as `evaluate` gives them."""
    other_metrics: dict[str, float | None]
    difference: Difference
    verdict: Literal["better", "worse", "unclear"]
    """On the model. `unclear` where the interval holds zero."""
    warnings: list[str] = []


class Promotion(Record):
    promoted: bool
    """Whether the alias means the model now."""
    alias: Alias
    comparison: Comparison | None
    """With the version that the alias meant before. Null if it had been set to this one by hand."""


class AliasChange(Record):
    action: Literal["set", "promote", "rollback", "delete"]
    version: int | None = None
    """What the alias meant afterwards. Null once it was deleted."""
    model: str | None = None
    moved: datetime | None = None
    """Null for a deletion that release 0.1.0 recorded."""
    comparison: Comparison | None = None
    """What a promotion rested on."""


class Shift(Record):
    distance: float
    """Hellinger's, from the training rows' shares: 0 for the same, and 1 for nothing in common."""
    drifted: bool
    """Whether the distance is both large and more than chance explains."""


class ColumnShift(Shift):
    column: str
    gaps: float
    """The share of the rows that have no value."""
    training_gaps: float


class Drift(Record):
    model: str | None = None
    """The model's id, when a service answered."""
    rows: int
    """How many rows were counted. Of heavy traffic, they are a sample."""
    columns: list[ColumnShift]
    """Those that the model uses, the furthest first. Empty without rows."""
    predictions: Shift | None = None
    """From the held-out predictions. Null where training made none, or there are no rows."""
