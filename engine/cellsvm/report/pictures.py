"""The data behind a report's charts, for each kind of outputs. Rows come in random order."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.unsupervised import NoveltyOutputs
from cellsvm.problems.problem import Problem
from cellsvm_schema.config import Label
from cellsvm_schema.pictures import (
    Bands,
    Calibration,
    ClusterMap,
    Confusion,
    Histogram,
    Pictures,
    PredictedRows,
    RocCurve,
)

DRAWN_ROWS, BANDED_ROWS = 500, 20_000
MOST_GROUPS, FEWEST_IN_GROUP = 16, 60
RESIDUAL_LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
LARGEST_DRAWN = 1e300  # sums of such values stay finite, and JSON has no infinity
BINS = 40
MOST_CLASSES, MOST_CURVES, MOST_MISTAKES = 30, 8, 8
MOST_VALUES, FEWEST_ROWS = 200_000, 2000  # rows times classes that the curves rest on
CURVE_POINTS = 120
TENTHS, FEWEST_IN_TENTH = 10, 10
DECIMALS = 4


def pictures_of(
    outputs: Outputs, classes: list[Label] | None, predictions: NDArray[Any], target: Doubles
) -> Pictures:
    """From the held-out rows' predictions and targets."""
    if isinstance(outputs, ClassOutputs) and classes:
        return class_pictures(outputs, classes, predictions)
    if isinstance(outputs, NumberOutputs):
        return _number_pictures(outputs.problem, predictions[:BANDED_ROWS], target[:BANDED_ROWS])
    return novelty_pictures(outputs) if isinstance(outputs, NoveltyOutputs) else Pictures()


def _number_pictures(problem: Problem, predictions: Doubles, target: Doubles) -> Pictures:
    both = np.column_stack([target, predictions])
    both = both[(np.abs(both) < LARGEST_DRAWN).all(axis=1)]
    if not len(both):
        return Pictures()
    target, predicted, levels = both[:, 0], both[:, 1:], list(problem.levels)
    middle = int(np.abs(np.array(levels) - 0.5).argmin()) if levels else 0
    centre, residuals = predicted[:, middle], target[:, None] - predicted
    order = np.argsort(centre, kind="stable")
    groups = np.array_split(order, min(max(len(order) // FEWEST_IN_GROUP, 2), MOST_GROUPS, len(order)))
    values = [predicted[rows].mean(axis=0) if levels else _quantiles(residuals[rows, 0]) for rows in groups]
    size = np.abs(residuals) if problem.loss == "expectile" else np.ones_like(residuals)
    reached = (size * (residuals <= 0)).sum(axis=0) / np.maximum(size.sum(axis=0), np.finfo(float).tiny)
    return Pictures(
        sample=PredictedRows(
            predictions=centre[:DRAWN_ROWS].tolist(),
            targets=target[:DRAWN_ROWS].tolist(),
            level=levels[middle] if levels else None,
        ),
        bands=Bands(
            centres=[centre[rows].mean() for rows in groups],
            levels=levels or RESIDUAL_LEVELS,
            values=np.transpose(values).tolist(),
        ),
        levels_reached=reached.tolist() if levels else None,
    )


def _quantiles(values: Doubles) -> Doubles:
    """np.quantile would take longer than all else here."""
    ranks: Ints = (np.array(RESIDUAL_LEVELS) * len(values)).astype(np.int64)
    return np.sort(values)[ranks]


def novelty_pictures(outputs: NoveltyOutputs) -> Pictures:
    margins = -outputs.held_out.scores - outputs.offset
    if not len(margins) or not np.isfinite(margins).all():
        return Pictures()
    step = max(np.ptp(margins), np.abs(margins).max() / BINS) / BINS or 1.0
    bins = np.floor(margins / step).astype(np.int64)
    rows = np.bincount(bins - bins.min())
    edges = (bins.min() + np.arange(len(rows) + 1)) * step
    return Pictures(scores=Histogram(edges=edges.tolist(), rows=rows.tolist()))


def cluster_pictures(points: Floats, cluster: Ints, weight: Doubles) -> Pictures:
    centred = points[:DRAWN_ROWS] - points[:DRAWN_ROWS].mean(axis=0, dtype=np.float64)
    if centred.shape[1] <= len(centred):
        projected = centred @ np.linalg.eigh(centred.T @ centred)[1]
    else:  # the same components, from the smaller of the two products
        variances, directions = np.linalg.eigh(centred @ centred.T)
        projected = directions * np.sqrt(np.abs(variances))
    y, x = np.pad(projected, ((0, 0), (1, 0)))[:, -2:].T  # one column has no second component
    shares = np.bincount(cluster, weight) / weight.sum()
    return Pictures(
        clusters=ClusterMap(
            shares=shares.tolist(), x=x.tolist(), y=y.tolist(), clusters=cluster[:DRAWN_ROWS].tolist()
        )
    )


def class_pictures(outputs: ClassOutputs, classes: list[Label], labels: Ints) -> Pictures:
    """`labels` are those that the held-out rows get. The rows are in random order."""
    truth = outputs.held_out.truth
    if not len(truth):
        return Pictures()
    commonest = np.argsort(-np.bincount(truth, minlength=len(classes)), kind="stable")
    is_wrong = truth != labels
    missed = np.bincount(truth[is_wrong], minlength=len(classes))
    worst = commonest[np.argsort(-missed[commonest], kind="stable")[:MOST_CURVES]]
    pairs, rows = np.unique(np.column_stack([truth, labels])[is_wrong], axis=0, return_counts=True)
    confused = pairs[np.argsort(-rows, kind="stable")[:MOST_MISTAKES]]
    shown = [*dict.fromkeys([*confused.flat, *worst, *commonest])][:MOST_CLASSES]
    confusion = _confusion(truth, labels, classes, np.sort(shown))
    some = slice(max(MOST_VALUES // len(classes), FEWEST_ROWS))
    truth, labels = truth[some], labels[some]
    scores = replace(outputs).held_class_scores[:, some]  # of a copy, or the model would keep them
    probabilities = outputs.link.probabilities(scores) if outputs.link else None
    positive = outputs.positive if len(classes) == 2 else None
    if positive is not None:  # saturated probabilities tie, and margins do not
        ranks = scores - scores[::-1]
    else:
        ranks = scores if probabilities is None else probabilities
    curves = [
        _roc_curve(classes[own], ranks[own], truth == own, labels == own)
        for own in (sorted(worst) if positive is None else [positive])
        if 0 < np.count_nonzero(truth == own) < len(truth)
    ]
    if probabilities is None:
        calibration = None
    elif positive is None:
        calibration = _calibration(None, probabilities.max(axis=0), probabilities.argmax(axis=0) == truth)
    else:
        calibration = _calibration(classes[positive], probabilities[positive], truth == positive)
    return Pictures(confusion=confusion, roc_curves=curves, calibration=calibration)


def _confusion(truth: Ints, labels: Ints, classes: list[Label], shown: Ints) -> Confusion:
    size = min(len(classes), len(shown) + 1)
    place = np.full(len(classes), len(shown))
    place[shown] = np.arange(len(shown))
    counts = np.bincount(place[truth] * size + place[labels], minlength=size**2).reshape(size, size)
    return Confusion(classes=[classes[own] for own in shown], counts=counts.tolist())


def _roc_curve(label: Label, ranks: Doubles, is_own: Flags, is_alarm: Flags) -> RocCurve:
    order = np.argsort(-ranks)
    ends = np.append(np.flatnonzero(np.diff(ranks[order])), len(ranks) - 1)  # tied rows pass together
    found, own = np.cumsum(is_own[order])[ends], np.count_nonzero(is_own)
    x, y = np.append(0, (ends + 1 - found) / (len(ranks) - own)), np.append(0, found / own)
    # Evenly along the curve's length, so that its steep start has as many points as its flat end.
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, 2, CURVE_POINTS)))
    return RocCurve(
        label=label,
        false_alarm_rates=x[kept].round(DECIMALS).tolist(),
        detection_rates=y[kept].round(DECIMALS).tolist(),
        area=np.trapezoid(y, x),
        decision=[is_alarm[~is_own].mean(), is_alarm[is_own].mean()],
    )


def _calibration(label: Label | None, stated: Doubles, is_true: Flags) -> Calibration:
    """Tenths of probability. One with too few rows joins the next, or the last its neighbour."""
    tenth = np.minimum(stated * TENTHS, TENTHS - 1).astype(np.int64)
    starts, waiting = [0], 0
    for at, count in enumerate(np.bincount(tenth).tolist()):
        waiting += count
        if waiting >= FEWEST_IN_TENTH:
            starts.append(at + 1)
            waiting = 0
    rows, stated_sum, true_sum = (
        np.add.reduceat(np.bincount(tenth, amounts), starts[:-1] or [0])
        for amounts in (None, stated, is_true)
    )
    return Calibration(
        label=label,
        stated=(stated_sum / rows).round(DECIMALS).tolist(),
        observed=(true_sum / rows).round(DECIMALS).tolist(),
        rows=rows.tolist(),
    )
