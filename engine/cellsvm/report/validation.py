"""What held-out rows say of a model: its headline error and, with a threshold, its rates and guarantee."""

from collections.abc import Sequence

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.unsupervised import NoveltyOutputs
from cellsvm.problems.metrics import (
    alarm_rate,
    alarm_rates,
    headline,
    headline_of,
    log_losses,
    ranking_metrics,
)
from cellsvm.problems.problem import Problem
from cellsvm_schema.config import Label
from cellsvm_schema.report import Alarms, Guarantee, OperatingPoint, OtherMetrics, Validation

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


def guarantee_of(outputs: Outputs, rate: float, confidence: float | None) -> Guarantee | None:
    """For outputs whose threshold was set from their reserved rows with this rate and confidence."""
    if confidence is None or not isinstance(outputs, ClassOutputs | NoveltyOutputs) or not outputs.reserved:
        return None
    return Guarantee(false_alarm_rate=rate, confidence=confidence, reserved_rows=len(outputs.reserved.scores))


def alarms_of(outputs: Outputs, classes: list[Label] | None, guarantee: Guarantee | None) -> Alarms | None:
    if isinstance(outputs, NoveltyOutputs):
        return Alarms(false_alarm_rate=alarm_rate(outputs.held_alarms(), outputs.weight), guarantee=guarantee)
    if not isinstance(outputs, ClassOutputs) or not outputs.threshold or not classes:
        return None
    held, positive = outputs.held_out, outputs.threshold.positive
    rates = alarm_rates(outputs.held_labels() == positive, held.truth == positive, held.weight)
    return Alarms(positive_class=classes[positive], guarantee=guarantee, **rates)


def operating_points(outputs: ClassOutputs) -> list[OperatingPoint]:
    if not outputs.problem.odds or not outputs.threshold:
        return []
    held, positive = outputs.held_out, outputs.threshold.positive
    sign, is_positive = (1 if positive else -1), held.truth == positive
    return [
        OperatingPoint(
            weight=odds**sign,
            **alarm_rates(sign * scores > 0, is_positive, held.weight),
            selected=point == outputs.point and not outputs.threshold.value and outputs.costs is None,
        )
        for point, (odds, scores) in enumerate(zip(outputs.problem.odds, held.scores, strict=True))
    ]
