"""What a report's charts show. Its size is bounded, and each distinct held-out row counts once."""

from cellsvm_schema.config import Label
from cellsvm_schema.record import Record


class Confusion(Record):
    classes: list[Label]
    """Of many classes, those with the most mistakes and then the commonest. One more row and column of
    `counts` then hold all the others."""
    counts: list[list[int]]
    """A row for each true class and a column for each predicted one."""


class RocCurve(Record):
    """One class against the rest."""

    label: Label
    false_alarm_rates: list[float]
    detection_rates: list[float]
    area: float
    decision: list[float]
    """The false-alarm and the detection rate of the model's own labels."""


class Calibration(Record):
    """Rows in groups of like probability."""

    label: Label | None
    """Whose probability it is. Unset for more than two classes: that of each row's likeliest class."""
    stated: list[float]
    observed: list[float]
    rows: list[int]


class PredictedRows(Record):
    predictions: list[float]
    targets: list[float]
    level: float | None
    """For a model with levels, the one nearest to 0.5, which the predictions are for."""


class Bands(Record):
    """Over groups of rows with like predictions: the residuals' quantiles, or each predicted level's mean."""

    centres: list[float]
    """Each group's mean prediction."""
    levels: list[float]
    values: list[list[float]]
    """A list for each level, following `centres`."""


class Forward(Record):
    """The forward validation: the later rows' means over short periods, in order of time."""

    column: str
    times: list[float]
    """Each period's mean time."""
    are_dates: bool
    """Whether `times` are seconds since 1970. Otherwise they are the column's own numbers."""
    targets: list[float]
    predictions: list[float]
    low: list[float] | None
    """With `high`, the mean ends of the rows' 90% intervals, or the outer levels. Unset for classes."""
    high: list[float] | None
    label: Label | None = None
    """For a classifier: `targets` are this class's share of the rows, and `predictions` its probability."""


class Effect(Record):
    """The mean answer for some training rows, when they are all given one value of a column."""

    column: str
    values: list[float] | list[str]
    """Rising numbers, or the names of common categories, or dates."""
    answers: list[float]
    """A prediction, at the middle level if there are levels, or the probability of `label`."""
    label: Label | None = None


class Histogram(Record):
    edges: list[float]
    rows: list[int]


class ClusterMap(Record):
    shares: list[float]
    """Of the training rows, from cluster 0 on."""
    x: list[float]
    """Some training rows' first principal component."""
    y: list[float]
    clusters: list[int]
    """Those rows' clusters."""


class Pictures(Record):
    """Each is set where the scenario has it, and rows were held out."""

    confusion: Confusion | None = None
    roc_curves: list[RocCurve] = []
    """For the positive one of two classes, or for those of more that have the most mistakes."""
    calibration: Calibration | None = None
    sample: PredictedRows | None = None
    """A few hundred held-out rows of a model that predicts numbers."""
    bands: Bands | None = None
    effects: list[Effect] = []
    """For the most important columns."""
    forward: Forward | None = None
    levels_reached: list[float] | None = None
    """For each level, the share of rows below it; for expectiles, their share of the residuals' size."""
    scores: Histogram | None = None
    """A one_class model's scores. 0 is an edge, if any row is flagged."""
    clusters: ClusterMap | None = None
