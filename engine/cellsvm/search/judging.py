"""What a candidate's held-out scores are worth. Every criterion is a sum of losses over points."""

from collections.abc import Sequence

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.problems.metrics import row_losses, share_above, smooth_losses
from cellsvm.scorers.expansion import sum_terms
from cellsvm.search.cell import Cell
from cellsvm.solvers.backend import Dual, Solution, residual_costs
from cellsvm_schema.config import Metric

TIE_BREAK = 1e-3  # how much the smooth criterion counts beside a metric
BACKGROUND_ROWS = 512


def point_losses(
    cell: Cell, kernel: Kernel, solutions: Sequence[Solution], metric: Metric | None, level: int | None = None
) -> Doubles:
    """The weighted loss at each of the cell's scored points, of one level or of all the outputs."""
    if cell.problem.loss == "one_class":
        return _background_losses(cell, kernel, solutions)

    def losses_of(dual: Dual, scores: Doubles) -> Doubles:
        return (
            smooth_losses(cell.problem, dual, scores)
            if level is None
            else residual_costs(dual, scores)[level]
        )

    losses = np.zeros(len(cell))
    for block, solution in zip(cell.blocks, solutions, strict=True):
        members = block.task.members
        own, is_repeated = losses_of(block.task.dual, solution.held_out), cell.is_repeated[members]
        if is_repeated.any():
            # A row that recurs in training will recur later too, so fitting it counts for half.
            own = np.where(is_repeated, (own + losses_of(block.task.dual, solution.fitted)) / 2, own)
        losses[members] += own
    if metric is not None and cell.scored.any():
        losses = TIE_BREAK * losses + metric_losses(cell, kernel, solutions, metric)
    return losses[cell.scored]


def metric_losses(cell: Cell, kernel: Kernel, solutions: Sequence[Solution], metric: Metric) -> Doubles:
    """For every point, and 0 where it is not scored."""
    rows = np.flatnonzero(cell.scored[cell.point])
    scores = cell.held_out(kernel, solutions)[:, cell.point[rows]]
    weight = cell.rows.weight[rows]
    losses = weight * row_losses(metric, cell.problem, cell.rows.target[rows], scores, weight)
    return np.asarray(np.bincount(cell.point[rows], losses, len(cell)), np.float64)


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
