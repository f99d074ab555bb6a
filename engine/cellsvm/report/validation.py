"""The estimate of a scenario's headline error, from held-out rows."""

from collections.abc import Sequence

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.problems.metrics import headline, headline_of, log_losses, ranking_metrics
from cellsvm.problems.problem import Problem
from cellsvm_schema.config import Label
from cellsvm_schema.report import OtherMetrics, Validation

Z = 1.96


def other_metrics(outputs: Outputs) -> OtherMetrics | None:
    """Of the held-out rows, each of which counts once."""
    if not isinstance(outputs, ClassOutputs) or not outputs.link:
        return None
    truth, scores = outputs.held_out.truth, outputs.held_class_scores
    chances, is_pair = outputs.link.probabilities(scores), len(scores) == 2
    ranks = np.array([-scores[1], scores[1]]) if is_pair else chances
    ranking = ranking_metrics(truth, ranks, outputs.positive if is_pair else None)
    return OtherMetrics(**ranking, log_loss=float(log_losses(chances, truth).mean()))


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
