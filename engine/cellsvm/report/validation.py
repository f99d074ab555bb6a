"""The estimate of a scenario's headline error, from held-out rows."""

from collections.abc import Sequence

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.problems.metrics import headline, headline_of
from cellsvm.problems.problem import Problem
from cellsvm_schema.config import Label
from cellsvm_schema.report import Validation

Z = 1.96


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
