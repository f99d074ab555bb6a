"""The data behind a report's charts, for each kind of outputs. Rows come in random order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.novelty import NoveltyOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.problems.problem import Problem
from cellsvm.report.class_pictures import class_pictures
from cellsvm_schema.config import Label
from cellsvm_schema.pictures import Bands, ClusterMap, Histogram, Pictures, PredictedRows

DRAWN_ROWS, BANDED_ROWS = 500, 20_000
MOST_GROUPS, FEWEST_IN_GROUP = 16, 60
RESIDUAL_LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
LARGEST_DRAWN = 1e300  # sums of such values stay finite, and JSON has no infinity
BINS = 40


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
