"""A classifier's confusion matrix, ROC curves and calibration, from its held-out rows."""

from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.outputs.classes import ClassOutputs
from cellsvm_schema.config import Label
from cellsvm_schema.pictures import Calibration, Confusion, Pictures, RocCurve

MOST_CLASSES, MOST_CURVES, MOST_MISTAKES = 30, 8, 8
MOST_VALUES, FEWEST_ROWS = 200_000, 2000  # rows times classes that the curves rest on
CURVE_POINTS = 120
GROUPS, FEWEST_IN_GROUP = 10, 10
DECIMALS = 4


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
    tenth = np.minimum(stated * GROUPS, GROUPS - 1).astype(np.int64)
    starts, waiting = [0], 0
    for at, count in enumerate(np.bincount(tenth).tolist()):
        waiting += count
        if waiting >= FEWEST_IN_GROUP:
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
