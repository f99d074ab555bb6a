"""The false-alarm and detection rates that a `roc` model's classifiers trace on held-out rows."""

from cellsvm.outputs.classes import ClassOutputs
from cellsvm.report.alarms import alarm_rate
from cellsvm_schema.report import OperatingPoint


def operating_points(outputs: ClassOutputs) -> list[OperatingPoint]:
    if not outputs.problem.odds or not outputs.threshold:
        return []
    held, positive = outputs.held_out, outputs.threshold.positive
    sign, is_positive = (1 if positive else -1), held.truth == positive
    return [
        OperatingPoint(
            weight=odds**sign,
            false_alarm_rate=alarm_rate(sign * scores > 0, held.weight * ~is_positive),
            detection_rate=alarm_rate(sign * scores > 0, held.weight * is_positive),
            selected=point == outputs.point and not outputs.threshold.value and outputs.costs is None,
        )
        for point, (odds, scores) in enumerate(zip(outputs.problem.odds, held.scores, strict=True))
    ]
