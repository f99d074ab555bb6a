"""The losses and metrics that held-out rows are judged by, each as a number for every row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.problems.calibration import fit_link
from cellsvm.problems.losses import LOSSES, Headline
from cellsvm.problems.problem import Problem
from cellsvm.solvers.backend import Dual, residual_costs
from cellsvm_schema.config import Metric

SOFTNESS = 0.12  # the margin, as a share of the mean, over which the hinge's error is smoothed


def headline_of(problem: Problem) -> Headline:
    return "error" if problem.classes else LOSSES[problem.loss].headline


def headline_losses(problem: Problem, predictions: NDArray[Any], target: Doubles) -> Doubles:
    """For each row; for `rmse`, the squared error."""
    if problem.loss == "one_class":
        return np.asarray(predictions < 0, np.float64)
    if problem.classes:
        return np.asarray(predictions != target, np.float64)
    if not problem.levels:
        return np.square(target - np.asarray(predictions, np.float64))
    levels, residual = np.array(problem.levels), target[:, None] - predictions
    size = np.abs(residual) ** (2 if problem.is_quadratic else 1)
    losses: Doubles = (np.where(residual > 0, levels, 1 - levels) * size).mean(axis=1)
    return losses


def headline(problem: Problem, mean_loss: float) -> float:
    return float(mean_loss**0.5 if headline_of(problem) == "rmse" else mean_loss)


def smooth_losses(problem: Problem, dual: Dual, scores: Doubles) -> Doubles:
    """What the search goes by: the dual's own loss at each point, or for the hinge a smoothed error."""
    if problem.loss != "hinge":
        costs = residual_costs(dual, scores)
    else:
        softness = SOFTNESS * np.minimum(np.abs(scores), 1).mean(axis=1, keepdims=True) + 1e-30
        costs = dual.weight * expit(-dual.y * scores / softness)
    total: Doubles = costs.sum(axis=0)
    return total


def contest_losses(
    problem: Problem, metric: Metric | None, target: Doubles, scores: Doubles, weight: Doubles
) -> Doubles:
    """What rival machines are compared by: the metric, or else the squared error."""
    if metric or not problem.classes:
        return row_losses(metric or "mse", problem, target, scores, weight)
    losses: Doubles = ((np.clip(scores, -1, 1) - problem.targets(target)) ** 2).sum(axis=0)
    return losses


def row_losses(
    metric: Metric, problem: Problem, target: Doubles, scores: Doubles, weight: Doubles
) -> Doubles:
    """Numbers whose weighted mean is the metric, or 1 minus it where higher is better.

    With two classes, F1 is that of the rarer one.
    """
    if metric in ("mse", "mae"):
        scale = problem.scale
        residual = np.abs(scale.outward(scores[0], scale.best_stretch(scores[0], target, weight)) - target)
        return (residual / (float(target.std()) or 1.0)) ** (2 if metric == "mse" else 1)
    truth, by_class = target.astype(np.int64), problem.class_scores(scores)
    if metric == "auc":
        return _ranking_losses(truth, by_class, weight)
    if metric == "log_loss":
        return log_losses(fit_link(by_class, truth, weight, shifts=False).probabilities(by_class), truth)
    sought = int(np.bincount(truth, weight, 2).argmin()) if problem.classes == 2 else None
    return label_losses(metric, truth, by_class.argmax(axis=0), weight, sought)


def label_losses(metric: Metric, truth: Ints, guess: Ints, weight: Doubles, sought: int | None) -> Doubles:
    """As `row_losses`, where only labels count. F1 is that of the `sought` class, or else the mean."""
    classes = max(truth.max(initial=0), guess.max(initial=0)) + 1
    totals = np.bincount(truth, weight, classes)
    is_wrong: Doubles = (guess != truth).astype(np.float64)
    if metric == "balanced_error":
        return np.asarray(is_wrong * weight.sum() / (totals[truth] * np.count_nonzero(totals)))
    if metric == "f1":  # 1 - F1 of a class is its mistakes over its true and its predicted weight
        mass = totals + np.bincount(guess, weight, classes)
        counted = mass > 0 if sought is None else np.arange(classes) == sought
        price = counted / np.maximum(mass, 1e-300) * weight.sum() / max(counted.sum(), 1)
        return np.asarray(is_wrong * (price[truth] + price[guess]))
    return is_wrong


def log_losses(probabilities: Doubles, truth: Ints) -> Doubles:
    """`probabilities` are [classes, rows]."""
    losses: Doubles = -np.log(np.maximum(probabilities[truth, np.arange(len(truth))], 1e-15))
    return losses


def _ranking_losses(truth: Ints, ranks: Doubles, weight: Doubles) -> Doubles:
    """For 1 - AUC: the share of the other classes' rows that outrank each row."""
    totals, losses = np.bincount(truth, weight, len(ranks)), np.zeros(len(truth))
    present = [k for k in range(len(ranks) == 2, len(ranks)) if 0 < totals[k] < weight.sum()]
    for k in present:
        own = truth == k
        outranked = share_above(ranks[k, own], ranks[k, ~own], weight[~own])
        losses[own] = outranked * weight.sum() / (totals[k] * len(present))
    return losses


def share_above(scores: Doubles, others: Doubles, weight: Doubles) -> Doubles:
    """For each score, the weighted share of `others` that is higher, a tie counting half."""
    order = np.argsort(others)
    below = np.concatenate([[0], np.cumsum(weight[order])]) / weight.sum()
    lower, not_higher = others[order].searchsorted(scores), others[order].searchsorted(scores, "right")
    return np.asarray(1 - (below[lower] + below[not_higher]) / 2)


def average_precision(is_positive: Flags, scores: Doubles) -> float:
    """The mean, over the positive rows, of the positive share of the rows that score at least as high."""
    own, every = np.sort(scores[is_positive]), np.sort(scores)
    return float(np.mean((len(own) - own.searchsorted(own)) / (len(every) - every.searchsorted(own))))


def ranking_metrics(truth: Ints, ranks: Doubles, positive: int | None) -> dict[str, float | None]:
    """From [classes, rows] by which each class ranks the rows. Undefined unless two classes have rows."""
    if len(present := np.unique(truth)) < 2:
        return {"auc": None, "average_precision": None}
    losses = _ranking_losses(truth, ranks, np.ones(len(truth)))
    precisions = [
        average_precision(truth == k, ranks[k]) for k in (present if positive is None else [positive])
    ]
    return {"auc": 1 - float(losses.mean()), "average_precision": float(np.mean(precisions))}


def alarm_rate(is_alarm: Flags, weight: Doubles) -> float | None:
    return float(is_alarm @ weight / weight.sum()) if weight.any() else None


def alarm_rates(is_alarm: Flags, is_positive: Flags, weight: Doubles) -> dict[str, Any]:
    return {
        "false_alarm_rate": alarm_rate(is_alarm, weight * ~is_positive),
        "detection_rate": alarm_rate(is_alarm, weight * is_positive),
    }
