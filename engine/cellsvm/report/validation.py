"""A scenario's headline error, and its estimate from held-out rows."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles
from cellsvm.problems.problem import Problem
from cellsvm_schema.config import Label
from cellsvm_schema.report import Validation

Z = 1.96
Headline = Literal["error", "rmse", "pinball", "expectile", "false_alarm_rate"]


def headline_of(problem: Problem) -> Headline:
    if problem.loss in ("pinball", "expectile"):
        return problem.loss
    return "error" if problem.classes else "false_alarm_rate" if problem.loss == "one_class" else "rmse"


def headline_losses(problem: Problem, predictions: NDArray[Any], target: Doubles) -> Doubles:
    """For each row; for `rmse`, the squared error."""
    if problem.loss == "one_class":
        return np.asarray(predictions < 0, np.float64)
    if problem.classes:
        return np.asarray(predictions != target, np.float64)
    if not problem.levels:
        return np.square(target - np.asarray(predictions, np.float64))
    levels, residual = np.array(problem.levels), target[:, None] - predictions
    size = np.abs(residual) ** (2 if problem.loss == "expectile" else 1)
    losses: Doubles = (np.where(residual > 0, levels, 1 - levels) * size).mean(axis=1)
    return losses


def headline(problem: Problem, mean_loss: float) -> float:
    return float(mean_loss**0.5 if headline_of(problem) == "rmse" else mean_loss)


def lone_class_warning(classes: list[Label], lone: Sequence[int]) -> str:
    names = ", ".join(repr(classes[position]) for position in lone)
    return f"These classes are too small to validate, with one distinct row or group each: {names}."


def estimate(problem: Problem, losses: Doubles, weight: Doubles, optimism: float, method: str) -> Validation:
    """A row that is new is more like a rare row than a common one, so `weight` is that of one copy."""
    metric, shares = headline_of(problem), weight / weight.sum()
    mean, count = float(shares @ losses), 1 / float(shares @ shares)
    if metric in ("error", "false_alarm_rate"):  # Wilson's interval
        mean = min(mean * (1 + optimism), 1.0)
        centre = (mean + Z**2 / (2 * count)) / (1 + Z**2 / count)
        reach = Z * np.sqrt(mean * (1 - mean) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
        low, high = max(centre - reach, 0.0), min(centre + reach, 1.0)
    else:  # on a log scale, because losses are skewed
        spread = np.exp(Z * np.sqrt(shares**2 @ (losses / (mean or 1) - 1) ** 2))
        mean *= 1 + optimism
        low, high = mean / spread, mean * spread
    low, mean, high = (headline(problem, value) for value in (min(low, mean), mean, max(high, mean)))
    return Validation(
        metric=metric, estimate=mean, low=low, high=high, rows=len(losses), method=method, optimism=optimism
    )
