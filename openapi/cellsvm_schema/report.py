"""What a model says about itself: what was chosen, why, and how well it is expected to do."""

from typing import Literal

from pydantic import Field

from cellsvm_schema.config import Label, Scenario
from cellsvm_schema.pictures import Pictures
from cellsvm_schema.reading import InputColumn, Reading
from cellsvm_schema.record import Record

MemberName = Literal["additive", "product", "radial", "text"]


class OtherMetrics(Record):
    """A classifier's, on the same rows. With more than two classes, the first two are their means."""

    auc: float | None
    average_precision: float | None
    log_loss: float | None


class Validation(Record):
    """The error to expect on new rows, from rows that the fit which scored them had not seen."""

    metric: Literal["error", "rmse", "pinball", "expectile", "false_alarm_rate"]
    estimate: float
    low: float
    """The lower end of a 95% interval."""
    high: float
    rows: int
    """How many distinct rows it rests on."""
    method: str
    optimism: float = 0.0
    """The share by which the held-out loss was raised, to correct for tuning on the same rows."""
    others: OtherMetrics | None = None


class Horizon(Record):
    """The later rows that lie up to `ahead` past the training rows, and beyond the horizon before."""

    ahead: float
    """In days, or in the unit of a `time` column of numbers."""
    estimate: float
    rows: int


class UnlikeValidation(Validation):
    """The error to expect on rows that are unlike the training rows in one column."""

    column: str
    horizons: list[Horizon] = []
    """For later rows, the same metric by how far ahead they are."""


class Baselines(Record):
    """The same metric for the simplest models."""

    constant: float
    linear: float | None
    """Ridge regression on the scaled features. Unset for very wide tables and sparse rows."""


class Member(Record):
    """One of the machines that were tried for a blend."""

    name: MemberName
    weight: float
    """Its share of the blend. One with none is not stored."""
    loss: float | None
    """Its own held-out loss: the log loss for classes, and else the validation's metric."""
    seconds: float
    """Spent on it, summed over the threads."""


class Choice(Record):
    name: str
    value: str | float | None
    reason: str


class Candidate(Record):
    """A point of the search surface."""

    stage: Literal["pilot", "cells"]
    space: str
    """The scaling or learned space that it was tried in."""
    training_loss: str
    kernel: str
    gamma: float | None
    """Over several cells, the geometric mean."""
    C: float
    loss: float | None
    """The held-out criterion, which is lower for a better candidate."""
    gap: float | None
    """The largest duality gap per unit of cost."""
    converged: bool
    cells: int
    """How many cells it was solved in."""


class OperatingPoint(Record):
    """One of the classifiers of a `roc` model, with its held-out rates."""

    weight: float
    """Of a positive row against a normal one."""
    false_alarm_rate: float | None
    detection_rate: float | None
    selected: bool


class Guarantee(Record):
    """With probability `confidence`, at most `false_alarm_rate` of new normal rows are flagged."""

    false_alarm_rate: float
    confidence: float
    reserved_rows: int
    """The distinct normal rows that it rests on, which no fitting or tuning saw."""


class Alarms(Record):
    """What the model's threshold does to held-out rows."""

    positive_class: Label | None = None
    """The class that an alarm names. Unset for one_class, whose alarm is -1."""
    false_alarm_rate: float | None
    detection_rate: float | None = None
    guarantee: Guarantee | None = None


class Summary(Record):
    scenario: Scenario
    rows: int
    """Rows with a target and a weight above zero."""
    features: int
    """After encoding."""
    classes: list[Label] | None = None
    levels: list[float] | None = None
    loss: str | None = None
    kernel: str | None = None
    """`blend` for several members. `gamma` and `C` are then the radial member's, if it is one of them."""
    gamma: float | None = None
    """Where cells differ, the commonest choice, at the cells' mean scale."""
    degree: int | None = None
    coef0: float | None = None
    C: float | None = None
    cells: int = 1
    support_vectors: int
    validation: Validation | None = None
    validation_later: UnlikeValidation | None = None
    """On rows later than all that the fit had seen, if a date orders the table or `time` is named."""
    validation_unseen: UnlikeValidation | None = None
    """On rows whose id the fit had not seen, if a column of ids repeats."""
    alarms: Alarms | None = None
    """Set for a model with a threshold: neyman_pearson, roc, one_class, or one that was selected."""


class Report(Record):
    summary: Summary
    members: list[Member] = []
    """Empty for a model that is one machine."""
    choices: list[Choice] = []
    baselines: Baselines | None = None
    importances: dict[str, float] = {}
    """Each column's share of how much the scores move when a column takes another row's value.
    For sparse rows, the largest shares of how much they move when a feature is left out."""
    words: dict[str, dict[str, list[str]]] = {}
    """For each text column, the common words that speak most for each class, or for `higher` and `lower`."""
    pictures: Pictures = Field(default_factory=Pictures, repr=False)
    columns: list[InputColumn]
    search: list[Candidate] = []
    operating_points: list[OperatingPoint] = []
    reading: Reading | None = None
    """How the training file was read, and which of its rows were skipped."""
    rows_without_target: int
    rows_without_weight: int
    warnings: list[str] = []
    """What is doubtful about the data or the training, such as a column that gives the target away."""

    @property
    def validation(self) -> Validation | None:
        return self.summary.validation
