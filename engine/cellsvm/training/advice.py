"""What a careful colleague would say about a table and its model. A clean table hears none of it."""

from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.rows import Distinct, Rows
from cellsvm.features.codes import Dates
from cellsvm.features.encoder import Encoder
from cellsvm.features.survey import Survey
from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.problems.metrics import log_losses
from cellsvm.table.spelling import shown
from cellsvm_schema.report import Summary

FEWEST_ROWS = 50
SORTED_VALUES, FEWEST_SORTED = 400_000, 500  # in the search for a leak: of all features, and of each
LEAKED = 0.005  # the share of the target's variation that a column may leave, and still give it away
WILD, WILD_SHARE = 10, 0.01  # times the span of the other targets; of the rows
FEWEST_COUNTS = 5
NEIGHBOURLY = 0.75  # the share of the classes whose likeliest mistake is a neighbour
MUCH_WORSE = 1.5


def on_table(survey: Survey) -> list[str]:
    encoder, sample = survey.encoder, survey.sample
    if encoder.target is None or len(sample) < FEWEST_ROWS:
        return []
    of_target = [] if encoder.classes else _wild_target(encoder.target, sample, survey.extreme_targets)
    return of_target + ([] if encoder.vocabulary else _leaks(encoder, sample))


def _leaks(encoder: Encoder, sample: Rows) -> list[str]:
    """In the order of such a column, neighbours have all but the same target."""
    if sum(column.used for column in encoder.inputs) < 2:
        return []
    distinct = np.unique(sample.identity, return_index=True)[1]  # shuffled, and copies cannot agree
    rows = sample[distinct[: max(SORTED_VALUES // len(encoder.sources), FEWEST_SORTED)]]
    assert isinstance(rows.features, np.ndarray)
    target = rows.target if encoder.classes else np.sort(rows.target).searchsorted(rows.target).astype(float)
    found = [
        encoder.inputs[source].name
        for source, key in _sort_keys(encoder, rows.features)
        if _is_smooth(target[key.argsort(kind="stable")[: np.isfinite(key).sum()]], bool(encoder.classes))
    ]
    return [
        f"Column {shown(name)} alone gives {shown(encoder.target)} away. If it is not known at the time of "
        "a prediction, the reported error is false: name it in ignore."
        for name in dict.fromkeys(found)
    ]


def _is_smooth(target: Doubles, are_classes: bool) -> bool:
    steps, count = np.diff(target), len(target)
    if are_classes:
        sizes = np.bincount(target.astype(np.int64))
        by_chance, needed = count - sizes @ sizes / count, int(np.count_nonzero(sizes)) - 1
        changes = float(np.count_nonzero(steps) - needed)
    else:
        by_chance, needed, changes = 2 * count * target.var(), 0, float(steps @ steps)
    return bool(by_chance >= needed + FEWEST_ROWS / 2 and changes <= LEAKED * by_chance)


def _sort_keys(encoder: Encoder, features: Floats) -> list[tuple[int, Floats]]:
    """Each measure, and each input's indicators as one number. A smooth series is no leak, so no date."""
    is_flag, sources = encoder.is_indicator, encoder.sources
    dates = [each.source for each in encoder.codes if isinstance(each, Dates)]
    is_measure = ~is_flag & ~np.isin(sources, dates)
    keys = [(int(sources[feature]), features[:, feature]) for feature in np.flatnonzero(is_measure)]
    numbers = encoder.numbers
    for flag, feature in enumerate(numbers.flagged, len(numbers.sources)):  # again, without its gaps
        if features[:, flag].mean() < 0.5:
            keys.append((int(sources[feature]), np.where(features[:, flag], np.nan, features[:, feature])))
    for source in np.unique(sources[is_flag]).tolist():
        own = np.flatnonzero(is_flag & (sources == source))
        keys.append((source, (features[:, own] @ np.arange(1, len(own) + 1)).astype(np.float32)))
    return keys


def _wild_target(name: str, sample: Rows, extremes: dict[float, int]) -> list[str]:
    values, sizes = np.unique(np.append(sample.target, list(extremes)), return_counts=True)
    if len(values) < FEWEST_COUNTS:
        return []
    span = values[-2] - values[1]
    return [
        f"In row {extremes[values[end]] + 1:,}, {shown(name)} is {values[end]:g}, where nearly all "
        f"rows lie between {values[1]:g} and {values[-2]:g}. Such a value can spoil the whole model. "
        "If it is a mistake or stands for a gap, correct it or leave it empty."
        for end, neighbour in ((0, 1), (-1, -2))
        if values[end] in extremes and sizes[end] <= 2 + WILD_SHARE * len(sample)
        if abs(values[end] - values[neighbour]) > WILD * span
    ]


def advised(model: Model, scores: Doubles, rows: Distinct, chose_scenario: bool) -> Model:
    """With the warnings that follow from the held-out rows and their scores."""
    report = model.report
    found = _lack_of_skill(model.target, model.outputs, scores, rows) + _worse_when_unlike(report.summary)
    found += _counts(model, scores, rows) if chose_scenario and len(rows) >= FEWEST_ROWS else []
    return replace(model, report=report.model_copy(update={"warnings": report.warnings + found}))


def _counts(model: Model, scores: Doubles, rows: Distinct) -> list[str]:
    """Codes are common, and are mistaken for each other, in no order. Counts show theirs in either way."""
    classes, outputs = model.classes or [], model.outputs
    numbers = np.array([label for label in classes if isinstance(label, int)])
    if not isinstance(outputs, ClassOutputs) or not len(numbers) == len(classes) >= FEWEST_COUNTS:
        return []
    rank, is_of = numbers.argsort().argsort(), rows.target == np.arange(len(classes))[:, None]
    roots = np.sqrt(is_of.sum(axis=1))[numbers.argsort()]  # whose standard error is a half
    against = np.diff(roots) * np.where(np.arange(len(roots) - 1) < roots.argmax(), -1, 1)
    rise_and_fall = against.max() <= 2 and roots.max() >= 2 * roots.min() + 2
    raw = outputs.class_scores(scores)
    mistaken = is_of @ (outputs.link.probabilities(raw) if outputs.link else raw).T
    np.fill_diagonal(mistaken, -np.inf)
    are_neighbours = np.abs(rank[mistaken.argmax(axis=1)] - rank) == 1
    if not (rise_and_fall or are_neighbours.mean() > NEIGHBOURLY) or np.ptp(numbers) >= 2 * len(numbers):
        return []
    return [
        f"{shown(model.target)} holds the whole numbers {numbers.min()} to {numbers.max()}, which were taken "
        "for classes with no order. If they are counts or grades, set scenario to 'regression'."
    ]


def _lack_of_skill(name: str | None, outputs: Outputs, scores: Doubles, rows: Distinct) -> list[str]:
    """Classes go by the log loss, since labels say little about a rare one."""
    if len(rows) < FEWEST_ROWS:
        return []
    shares = rows.weight / rows.weight.sum()
    if isinstance(outputs, ClassOutputs) and outputs.link:
        truth = rows.target.astype(np.int64)
        own = log_losses(outputs.link.probabilities(outputs.class_scores(scores)), truth)
        constant = -np.log(np.bincount(truth, shares)[truth])
    elif isinstance(outputs, NumberOutputs) and outputs.problem.loss == "squared":
        unit = np.ptp(rows.target) or 1  # or squares of squares may overflow
        own = ((rows.target - outputs.predict(scores, (), 0.9).predictions) / unit) ** 2
        constant = ((rows.target - shares @ rows.target) / unit) ** 2
    else:
        return []
    gain = shares @ (constant - own)
    if gain > min(np.sqrt(shares**2 @ (constant - own - gain) ** 2), 0.05 * shares @ constant):
        return []
    return [
        f"On held-out rows, the model predicts {shown(name)} no better than a constant does. "
        "Check that it is the right target, and add columns that bear on it, or more rows."
    ]


def _worse_when_unlike(summary: Summary) -> list[str]:
    usual = summary.validation
    kinds = [
        (
            summary.validation_later,
            "later rows, by",
            "Go by validation_later for the future, and retrain often.",
        ),
        (
            summary.validation_unseen,
            "new values of",
            "Go by validation_unseen for those. If all rows to come are new, name it in group and ignore.",
        ),
    ]
    return [
        f"On {rows} {shown(found.column)}, the {found.metric} is {found.estimate:.3g}, against "
        f"{usual.estimate:.3g} on rows like the training rows. {advice}"
        for found, rows, advice in kinds
        if usual and found and found.estimate > MUCH_WORSE * usual.estimate and found.low > usual.high
    ]
