"""What can be asked of a trained model: how good it is, another decision, and why it answered as it did."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cellsvm_schema.config import Fraction, Label, NonNegative, Scenario
from cellsvm_schema.record import StrictRecord

MAX_INFLUENTIAL_ROWS = 100
MOST_EXPLAINED_ROWS = 1000  # in one call
MAX_THRESHOLD = 1e6  # scores are of the order of 1, and a larger offset would round them away


Costs = list[list[NonNegative]] | dict[str, dict[str, NonNegative]]


class EvaluateOptions(StrictRecord):
    coverage: Fraction = 0.9
    """The share of true values that intervals and sets are to hold."""
    costs: Costs | None = None
    """For a classifier's metric `cost`, as in a selection. Unset: the model's own."""


class Evaluation(StrictRecord):
    """How a model did on a table. Every row counts once."""

    model: str | None = None
    """The model's id, when a service answered."""
    scenario: Scenario
    rows: int
    """How many rows the metrics rest on."""
    rows_without_target: int = 0
    """How many were left out."""
    metrics: dict[str, float | None]
    """Those that suit the scenario. Null where these rows, or this model, leave one undefined."""
    coverage: float | None = None
    """What the intervals or sets were asked to cover."""
    classes: list[Label] | None = None
    positive_class: Label | None = None
    """Of two classes, the one that F1 and the false-alarm and detection rates are about."""
    confusion_matrix: list[list[int]] | None = None
    """A row for each true class and a column for each predicted one, following `classes`."""
    unseen_classes: dict[str, int] | None = None
    """The rows of each class that training lacked, for the commonest 100. They count as errors."""
    levels: list[float] | None = None
    level_metrics: dict[str, list[float | None]] | None = None
    """Each list follows `levels`."""
    cluster_sizes: list[int] | None = None
    """How many of the rows each cluster got, from cluster 0 on."""
    warnings: list[str] = []


class Selection(StrictRecord):
    """A new way to decide from the same scores. Give one of them; `confidence` goes with the rate."""

    threshold: Annotated[float, Field(ge=-MAX_THRESHOLD, le=MAX_THRESHOLD)] | None = None
    """Predict the positive class where its score, as the model reports it now, is above this.
    For one_class, a row whose score is below it is novel."""
    probability: Fraction | None = None
    """Predict the positive class where its probability is above this."""
    costs: Costs | None = None
    """Predict the class of least expected cost. By true class, then by predicted class: a matrix that
    follows `classes`, or a map in which a mistake that is left out costs 1."""
    operating_point: Annotated[int, Field(ge=0)] | None = None
    """A position, from 0, among the operating points in a roc model's report."""
    false_alarm_rate: Fraction | None = None
    """The share of normal rows that may be flagged."""
    confidence: Fraction | None = None
    """How sure that rate is to hold. Unset: as the model has it."""
    positive_class: Label | None = None
    """Unset: the model's own, or else the class that was rarer in training."""

    @model_validator(mode="after")
    def _refuse_all_but_one_way(self) -> Self:
        given = [name for name, value in self if value is not None and name != "positive_class"]
        if len(given) != 1 and given != ["false_alarm_rate", "confidence"]:
            raise ValueError(
                f"A selection sets one decision, but this gives {' and '.join(given) or 'none'}. Give one "
                "of threshold, probability, costs, operating_point, or false_alarm_rate and confidence."
            )
        if self.positive_class is not None and self.costs is not None:
            raise ValueError("positive_class does not apply to costs. Remove it.")
        return self


class ExplainOptions(StrictRecord):
    label: Label | None = None
    """The class or cluster whose score is explained. Unset: the one predicted for each row."""
    level: Fraction | None = None
    """The level whose prediction is explained. Unset: the one nearest to 0.5."""
    influential_rows: Annotated[int, Field(ge=0, le=MAX_INFLUENTIAL_ROWS)] = 5
    """How many training rows to name."""
    random_state: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The seed of the sampled orders of a sparse row's features. A table's columns have fixed orders."""


class Influence(StrictRecord):
    row: int
    """Its number in the training table, from 1, not counting the header."""
    share: float | None = None
    """Of the pull of all training rows on this score; negative if it lowers the score. Unset for
    feature_line and clustering, which name the nearest rows of the class or cluster."""


class RowExplanation(StrictRecord):
    prediction: Label | float | list[float]
    label: Label | None = None
    """The class or cluster whose score this is."""
    score: float
    """`base` plus the contributions."""
    base: float
    """The mean of that score over the background rows."""
    contributions: dict[str, float]
    """For each column that the model uses, or each feature of a sparse row, largest in size first."""
    words: dict[str, dict[str, float]] = {}
    """For each text column, the row's own words and pairs that pull hardest on its score, up or down."""
    influential_rows: list[Influence]


class Explanation(StrictRecord):
    model: str | None = None
    """The model's id, when a service answered."""
    explanations: list[RowExplanation]
    """An entry per row."""
    level: float | None = None
    """The level whose predictions are explained."""
    exact: bool
    """Whether the contributions are the Shapley values for the background rows, or an estimate of them."""
    background_rows: int
    """How many training rows stand in for a column that is left out. For sparse rows, one empty row does."""
