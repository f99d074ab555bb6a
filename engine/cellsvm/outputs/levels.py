"""The constant that is best added to the predictions at each quantile or expectile level."""

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.problems.problem import Problem

EXPECTILE_STEPS = 12


def level_shifts(problem: Problem, residuals: Doubles, weight: Doubles) -> Doubles:
    """Each level's own quantile or expectile of `residuals`, which are [levels or 1, rows]."""
    levels = np.array(problem.levels)[:, None]
    residuals = np.broadcast_to(residuals, (len(levels), len(weight)))
    shifts: Doubles = np.zeros(len(levels))
    if problem.loss == "pinball":
        for k, own in enumerate(residuals):
            shifts[k] = np.quantile(own, levels[k, 0], weights=weight, method="inverted_cdf")
        return shifts
    for _ in range(EXPECTILE_STEPS):
        pull = weight * np.where(residuals > shifts[:, None], levels, 1 - levels)
        shifts = (residuals * pull).sum(axis=1) / pull.sum(axis=1)
    return shifts


def shrunk(shifts: Doubles, residuals: Doubles) -> Doubles:
    """Without the part that chance explains in so few rows (James and Stein, 1961)."""
    lower, upper = np.quantile(residuals, [0.25, 0.75], axis=1)
    variance = (upper - lower) ** 2 / residuals.shape[1]  # about that of a median
    kept: Doubles = shifts * np.maximum(1 - variance / np.maximum(shifts**2, 1e-30), 0)
    return kept
