"""What a model with a threshold says about it: its held-out rates, and any guarantee."""

from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.novelty import NoveltyOutputs
from cellsvm.problems.metrics import alarm_rate
from cellsvm_schema.config import Label
from cellsvm_schema.report import Alarms, Guarantee, OperatingPoint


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
    is_alarm = outputs.held_labels() == positive
    return Alarms(
        positive_class=classes[positive],
        false_alarm_rate=alarm_rate(is_alarm, held.weight * (held.truth != positive)),
        detection_rate=alarm_rate(is_alarm, held.weight * (held.truth == positive)),
        guarantee=guarantee,
    )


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
