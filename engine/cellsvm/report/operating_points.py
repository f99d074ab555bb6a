"""The false-alarm and detection rates that a `roc` model's classifiers trace on held-out rows."""

from cellsvm.arrays import Doubles, Flags
from cellsvm.outputs.classes import ClassOutputs
from cellsvm_schema.report import OperatingPoint


def _rate(alarms: Flags, weight: Doubles) -> float | None:
    return float(alarms @ weight / weight.sum()) if weight.any() else None


def operating_points(outputs: ClassOutputs) -> list[OperatingPoint]:
    if not outputs.problem.odds or not outputs.threshold:
        return []
    held, positive = outputs.held_out, outputs.threshold.positive
    sign, is_positive = (1 if positive else -1), held.truth == positive
    return [
        OperatingPoint(
            weight=odds**sign,
            false_alarm_rate=_rate(sign * scores > 0, held.weight * ~is_positive),
            detection_rate=_rate(sign * scores > 0, held.weight * is_positive),
            selected=point == outputs.point,
        )
        for point, (odds, scores) in enumerate(zip(outputs.problem.odds, held.scores, strict=True))
    ]
