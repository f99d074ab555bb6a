"""What a constant and a linear model achieve, by leave-one-out on the rows that validated the model."""

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.rows import Distinct
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.encoder import Encoder
from cellsvm.features.scaling import Scalings
from cellsvm.outputs.numbers import level_shifts
from cellsvm.problems.metrics import headline, headline_losses
from cellsvm.problems.problem import Problem
from cellsvm_schema.report import Baselines

MOST_OPERATIONS = 1e9  # rows times features squared
RIDGE, ROUNDING = 1.0, 1e-5


def baselines(
    problem: Problem, rows: Distinct, encoder: Encoder, others: Distinct | None = None
) -> Baselines | None:
    """They also learn from the `others`, as the model did."""
    if problem.loss == "one_class" or len(rows) < 3:
        return None
    width, judged = encoder.spatial_width, slice(len(rows))
    if others:
        rows = Distinct.join([rows, others[: max(int(MOST_OPERATIONS / width**2) - len(rows), 0)]])
    weight = rows.weight / rows.copies
    weight /= weight.mean()
    y = problem.targets(rows.target) if problem.classes else rows.target[None]
    mean = (y @ weight / weight.sum())[:, None]

    def score(guesses: Doubles) -> float:
        if problem.classes:
            predictions = problem.least_squares().class_scores(guesses).argmax(axis=0)
        else:
            predictions = guesses[0]
        if problem.levels:
            predictions = guesses.T + level_shifts(problem, y - guesses, weight)
        losses = headline_losses(problem, predictions, rows.target)
        return headline(problem, float(np.average(losses[judged], weights=weight[judged])))

    constant = score(np.broadcast_to(mean, y.shape))
    if isinstance(rows.features, SparseRows) or len(rows) * width**2 > MOST_OPERATIONS:
        return Baselines(constant=constant, linear=None)
    features = np.ascontiguousarray(rows.features[:, :width])
    placed = Scalings(features, weight, encoder.is_indicator[:width]).space("standard").place(features)
    return Baselines(constant=constant, linear=score(mean + _left_out(placed, y - mean, weight)))


def _left_out(features: Floats, y: Doubles, weight: Doubles) -> Doubles:
    root = np.sqrt(weight, dtype=np.float32)[:, None]
    rooted = (features - (weight @ features / weight.sum()).astype(np.float32)) * root
    gram = (rooted.T @ rooted).astype(np.float64)
    gram += np.diag(RIDGE + ROUNDING * gram.diagonal())
    influence = rooted @ np.linalg.inv(gram).astype(np.float32)
    leverage = np.einsum("ij,ij->i", influence, rooted) + weight / weight.sum()
    unit = np.abs(y).max() or 1.0  # so that float32 can hold it
    in_units = (y / unit * root.T).astype(np.float32) @ rooted @ influence.T / root.T
    fitted = unit * in_units.astype(np.float64)
    guesses: Doubles = y - (y - fitted) / np.maximum(1 - leverage, 1e-4)
    return guesses
