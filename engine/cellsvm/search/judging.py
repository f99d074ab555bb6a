"""What a candidate's held-out scores are worth. Every criterion is a sum of losses over points."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.outputs.calibration import fit_link
from cellsvm.problems.problem import Problem
from cellsvm.scorers.expansion import sum_terms
from cellsvm.search.cell import Cell
from cellsvm.solvers.backend import Dual, Solution, residual_costs
from cellsvm_schema.config import Metric

SOFTNESS = 0.12  # the margin, as a share of the mean, over which the hinge's error is smoothed
TIE_BREAK = 1e-3  # how much the smooth criterion counts beside a metric
BACKGROUND_ROWS = 512


def point_losses(cell: Cell, kernel: Kernel, solutions: Sequence[Solution], metric: Metric | None) -> Doubles:
    """The weighted loss at each of the cell's scored points."""
    if cell.problem.loss == "one_class":
        return _background_losses(cell, kernel, solutions)
    losses = np.zeros(len(cell))
    is_repeated = np.add.reduceat(cell.rows.copies, cell.first_row) > 1
    for block, solution in zip(cell.blocks, solutions, strict=True):
        members = block.task.members
        own = _smooth_losses(cell.problem, block.task.dual, solution.held_out)
        if is_repeated[members].any():
            # A row that recurs in training will recur later too, so fitting it counts for half.
            seen = _smooth_losses(cell.problem, block.task.dual, solution.fitted)
            own = np.where(is_repeated[members], (own + seen) / 2, own)
        losses[members] += own
    if metric is not None and cell.scored.any():
        losses = TIE_BREAK * losses + metric_losses(cell, kernel, solutions, metric)
    return losses[cell.scored]


def _smooth_losses(problem: Problem, dual: Dual, scores: Doubles) -> Doubles:
    if problem.loss != "hinge":
        costs = residual_costs(dual, scores)
    else:
        softness = SOFTNESS * np.minimum(np.abs(scores), 1).mean(axis=1, keepdims=True) + 1e-30
        costs = dual.weight * expit(-dual.y * scores / softness)
    total: Doubles = costs.sum(axis=0)
    return total


def metric_losses(cell: Cell, kernel: Kernel, solutions: Sequence[Solution], metric: Metric) -> Doubles:
    """For every point, and 0 where it is not scored."""
    rows = np.flatnonzero(cell.scored[cell.point])
    scores = cell.held_out(kernel, solutions)[:, cell.point[rows]]
    weight = cell.rows.weight[rows]
    losses = weight * row_losses(metric, cell.problem, cell.rows.target[rows], scores, weight)
    return np.asarray(np.bincount(cell.point[rows], losses, len(cell)), np.float64)


def row_losses(
    metric: Metric, problem: Problem, target: Doubles, scores: Doubles, weight: Doubles
) -> Doubles:
    """Numbers whose weighted mean is the metric, or 1 minus it where higher is better.

    With two classes, F1 is that of the rarer one.
    """
    if metric in ("mse", "mae"):
        scale = problem.scale
        residual = np.abs(scale.outward(scores[0], scale.best_stretch(scores[0], target, weight)) - target)
        return (residual / _deviation(target)) ** (2 if metric == "mse" else 1)
    truth, by_class = target.astype(np.int64), problem.class_scores(scores)
    guess, totals = by_class.argmax(axis=0), np.bincount(truth, weight, problem.classes)
    match metric:
        case "auc":
            present = [
                k for k in range(problem.classes == 2, problem.classes) if 0 < totals[k] < weight.sum()
            ]
            losses = np.zeros(len(truth))
            for k in present:
                own = truth == k
                outranked = share_above(by_class[k, own], by_class[k, ~own], weight[~own])
                losses[own] = outranked * weight.sum() / (totals[k] * len(present))
            return losses
        case "log_loss":
            return log_losses(fit_link(by_class, truth, weight, shifts=False).probabilities(by_class), truth)
    sought = int(totals.argmin()) if problem.classes == 2 else None
    return label_losses(metric, truth, guess, weight, sought)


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


def _deviation(target: Doubles) -> float:
    return float(target.std()) or 1.0


def share_above(scores: Doubles, others: Doubles, weight: Doubles) -> Doubles:
    """For each score, the weighted share of `others` that is higher, a tie counting half."""
    order = np.argsort(others)
    below = np.concatenate([[0], np.cumsum(weight[order])]) / weight.sum()
    return np.asarray(
        1
        - (
            below[np.searchsorted(others[order], scores)]
            + below[np.searchsorted(others[order], scores, "right")]
        )
        / 2
    )


def _background(points: Features) -> Features:
    """Rows with the same columns, but no relation between them and a little more spread."""
    rng = np.random.default_rng(len(points))
    if isinstance(points, SparseRows):  # each draws a typical number of values from all the rows
        drawn = rng.integers(
            max(len(points.values), 1), size=BACKGROUND_ROWS * len(points.values) // len(points)
        )
        owners = rng.integers(BACKGROUND_ROWS, size=len(drawn))
        places, first = np.unique(owners * points.width + points.columns[drawn], return_index=True)
        starts = np.searchsorted(places, np.arange(BACKGROUND_ROWS + 1) * points.width)
        return SparseRows(starts, places % points.width, points.values[drawn[first]], points.width)
    shuffled = np.take_along_axis(
        points, rng.integers(len(points), size=(BACKGROUND_ROWS, points.shape[1])), axis=0
    )
    return np.asarray(shuffled + points.std(axis=0) * rng.normal(0, 0.5, shuffled.shape), np.float32)


def _background_losses(cell: Cell, kernel: Kernel, solutions: Sequence[Solution]) -> Doubles:
    """With no novel rows to go by, held-out rows should at least outscore a background."""
    terms = cell.terms(kernel, [solutions[0].coefficients.mean(axis=1)])
    background = sum_terms(terms, cell.features, _background(cell.features), 1, cell.backend)[0]
    outranked = share_above(solutions[0].held_out[0, cell.scored], background, np.ones(len(background)))
    return cell.weight[cell.scored] * outranked
