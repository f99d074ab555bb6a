"""What a constant and a linear model achieve, by leave-one-out on part of the sample."""

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.rows import Distinct
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.scaling import Scalings, SparseScalings
from cellsvm.outputs.levels import level_shifts
from cellsvm.problems.metrics import headline, headline_losses
from cellsvm.problems.problem import Problem
from cellsvm_schema.report import Baselines

MOST_ROWS = 10_000
MOST_OPERATIONS = 1e8  # rows times features squared
RIDGE = 1.0


def baselines(problem: Problem, sample: Distinct, scalings: Scalings | SparseScalings) -> Baselines | None:
    if problem.loss == "one_class" or len(sample) < 3:
        return None
    width = sample.features.shape[1]
    rows = sample[: min(MOST_ROWS, max(int(MOST_OPERATIONS / width**2), 1000))]
    weight = rows.weight / rows.weight.mean()
    y = problem.targets(rows.target) if problem.classes else rows.target[None]
    mean = (y @ weight / weight.sum())[:, None]

    def score(guesses: Doubles) -> float:
        if problem.classes:
            predictions = problem.least_squares().class_scores(guesses).argmax(axis=0)
        else:
            predictions = guesses[0]
        if problem.levels:
            predictions = guesses.T + level_shifts(problem, y - guesses, weight)
        return headline(
            problem, float(headline_losses(problem, predictions, rows.target) @ weight / weight.sum())
        )

    constant = score(np.broadcast_to(mean, y.shape))
    if width > 1000 or isinstance(rows.features, SparseRows):
        return Baselines(constant=constant, linear=None)
    return Baselines(
        constant=constant,
        linear=score(mean + _left_out(scalings.space("standard").place(rows.features), y - mean, weight)),
    )


def _left_out(features: Floats, y: Doubles, weight: Doubles) -> Doubles:
    centred = features - weight @ features / weight.sum()
    rooted = centred * np.sqrt(weight)[:, None]
    influence = centred @ np.linalg.inv(rooted.T @ rooted + RIDGE * np.eye(centred.shape[1]))
    leverage = weight * (np.einsum("ij,ij->i", influence, centred) + 1 / weight.sum())
    guesses: Doubles = y - (y - (y * weight) @ centred @ influence.T) / np.maximum(1 - leverage, 1e-6)
    return guesses
