"""`select`: the same machine with another decision, and a report that is true of that decision.

Each kind of selection makes new outputs. A guarantee is never carried over, only computed again.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from cellsvm.core.arrays import Doubles
from cellsvm.errors import DataError
from cellsvm.features.classes import class_position
from cellsvm.features.outcomes import Labels
from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs, Threshold, calibrate
from cellsvm.outputs.thresholds import DEFAULT_CONFIDENCE, NormalScores
from cellsvm.outputs.unsupervised import NoveltyOutputs
from cellsvm.outputs.votes import VoteOutputs
from cellsvm.problems.calibration import Link
from cellsvm.problems.metrics import headline_losses
from cellsvm.problems.problem import Problem
from cellsvm.report.pictures import class_pictures, novelty_pictures
from cellsvm.report.validation import alarms_of, estimate, guarantee_of, operating_points, other_metrics
from cellsvm.table.names import listed
from cellsvm_schema.analysis import Costs, Selection
from cellsvm_schema.config import TWO_CLASS
from cellsvm_schema.report import Choice, Guarantee, Report, Validation

NO_GUARANTEE = (
    "The decision was set by hand, so the false-alarm rate is not guaranteed. "
    "Select by false_alarm_rate and confidence to get a guarantee again."
)


def positive_class(model: Model) -> int:
    """An imported model has no held-out rows to tell the rarer class by, so there it is the second."""
    return model.outputs.positive if isinstance(model.outputs, ClassOutputs) else 1


@dataclass(frozen=True)
class Decision:
    outputs: ClassOutputs | NoveltyOutputs
    reason: str
    way: str
    guarantee: Guarantee | None = None


def decide(model: Model, selection: Selection) -> Decision:
    outputs, labels = model.outputs, model.encoder.outcomes.labels
    _refuse_what_does_not_apply(model, selection)
    if isinstance(outputs, NoveltyOutputs):
        return _for_novelty(outputs, selection, model)
    assert isinstance(outputs, ClassOutputs) and labels
    if selection.costs is not None:
        # A two-class scenario keeps its threshold, which names the positive class.
        threshold = outputs.threshold if model.scenario in TWO_CLASS else None
        outputs = replace(outputs, threshold=threshold, costs=cost_matrix(selection.costs, labels))
        reason = f"The class of least expected cost, by true and then predicted class: {selection.costs}."
        return Decision(outputs, reason, "costs")
    positive, outputs = _positive(model, selection, labels), replace(outputs, costs=None)
    if selection.threshold is not None or selection.probability is not None:
        return _by_hand(outputs, selection, positive, labels)
    if outputs.problem.odds:
        return _at_operating_point(outputs, selection, positive)
    return _for_rate(outputs, selection, positive, model)


def _refuse_what_does_not_apply(model: Model, selection: Selection) -> None:
    outputs = model.outputs
    if isinstance(outputs, NoveltyOutputs):
        offers = {
            "threshold": True,
            "false_alarm_rate": bool(outputs.reserved or len(outputs.weight)),
            "confidence": bool(outputs.reserved),
        }
    elif isinstance(outputs, ClassOutputs):
        has_two, has_link = outputs.problem.classes == 2, outputs.link is not None
        offers = {
            "threshold": has_two,
            "probability": has_two and has_link,
            "costs": has_link,
            "operating_point": bool(outputs.problem.odds),
            "false_alarm_rate": has_two and bool(has_link or outputs.reserved),
            "confidence": bool(outputs.reserved),
            "positive_class": has_two,
        }
    elif isinstance(outputs, VoteOutputs):
        raise DataError(
            "An imported classifier decides as its file says, and has no held-out rows to choose another "
            "decision on. Ask for its scores and apply your own threshold, or train a model here."
        )
    else:
        raise DataError(
            f"A {model.scenario} model has no threshold or costs to select. Only classification, "
            "neyman_pearson, roc, feature_line and one_class models have."
        )
    for name, value in selection:
        if value is not None and not offers.get(name):
            others = ", ".join(other for other, is_offered in offers.items() if is_offered) or "nothing"
            raise DataError(
                f"{name} does not apply to this {model.scenario} model: {_NEEDS[name]}. It offers {others}."
            )


_NEEDS = {
    "threshold": "it needs two classes",
    "probability": "it needs two classes and folds above 1",
    "costs": "they need a classifier with folds above 1",
    "operating_point": "it needs scenario 'roc'",
    "false_alarm_rate": "it needs one class or two, and held-out rows",
    "confidence": "a guarantee needs the rows that neyman_pearson, or one_class with confidence, reserves",
    "positive_class": "it needs two classes",
}


def _positive(model: Model, selection: Selection, labels: Labels) -> int:
    own = positive_class(model)
    if selection.positive_class is None:
        return own
    asked = class_position(labels, selection.positive_class, "positive_class")
    if asked != own and model.scenario in TWO_CLASS:
        raise DataError(
            f"positive_class is {selection.positive_class!r}, but this {model.scenario} model was trained to "
            f"detect {labels.classes[own]!r}. Remove it, or train again with another normal_class."
        )
    return asked


def cost_matrix(costs: Costs, labels: Labels) -> Doubles:
    count = len(labels.classes)
    if isinstance(costs, dict):
        matrix = 1 - np.eye(count)
        for truth, row in costs.items():
            for guess, cost in row.items():
                matrix[class_position(labels, truth, "costs"), class_position(labels, guess, "costs")] = cost
    elif [len(row) for row in costs] == [count] * count:
        matrix = np.array(costs, np.float64)
    else:
        raise DataError(
            f"costs has rows of lengths {[len(row) for row in costs]}, but it needs {count} rows of {count}: "
            f"by true class and then by predicted class, each in the order {listed(labels.classes)}."
        )
    if not np.ptp(matrix, axis=1).any():
        raise DataError("With these costs every prediction costs the same. Make some mistake cost more.")
    return matrix


def _by_hand(outputs: ClassOutputs, selection: Selection, positive: int, labels: Labels) -> Decision:
    sign, link = (1 if positive else -1), outputs.link
    if selection.probability is not None:
        assert link
        way, value = "probability", selection.probability
        raw = _unshifted(link, 0.0, sign * logit(value))
    else:
        assert selection.threshold is not None
        way, value = "threshold", selection.threshold
        if own := outputs.threshold:
            raw = sign * value + (1 if own.positive else -1) * own.value
        else:
            raw = _unshifted(link, sign * value, 0.0) if link else sign * value
    measure = "probability" if way == "probability" else "score in the model that this one was selected from"
    reason = f"Set by hand: {labels.classes[positive]!r} where its {measure} is above {value:g}."
    return Decision(replace(outputs, threshold=Threshold(positive, sign * raw)), reason, way)


def _unshifted(link: Link, score: float, log_odds: float) -> float:
    """The second class's raw score at which its log odds are link(score) + log_odds."""
    back = replace(link, shifts=np.array([0, log_odds + link.shifts[0] - link.shifts[1]]))
    return float(back.shifted(np.array([[0], [score]]))[1, 0])


def _at_operating_point(outputs: ClassOutputs, selection: Selection, positive: int) -> Decision:
    points, point, rate = operating_points(outputs), selection.operating_point, selection.false_alarm_rate
    if point is None:
        assert rate is not None
        rates = {k: own.false_alarm_rate for k, own in enumerate(points) if own.false_alarm_rate is not None}
        allowed = [k for k, own in rates.items() if own <= rate]
        if not allowed:
            raise DataError(
                f"No operating point has a held-out false-alarm rate of {rate:g} or less; the lowest is "
                f"{min(rates.values(), default=1):.3g}. Raise false_alarm_rate, or set threshold."
            )
        point = max(allowed, key=lambda k: (points[k].detection_rate or 0, -rates[k]))
        reason = f"Point {point} detects most among those with a held-out false-alarm rate up to {rate:g}."
    elif point < len(points):
        reason = f"Point {point}, as asked."
    else:
        raise DataError(f"operating_point is {point}, but the model's are 0 to {len(points) - 1}.")
    outputs, held = replace(outputs, point=point, threshold=Threshold(positive, 0.0)), outputs.held_out
    if outputs.link:  # each point is another classifier, with scores of its own
        link = calibrate(outputs.held_class_scores, held.truth, held.weight, may_shift=True, must_shift=True)
        outputs = replace(outputs, link=link)
    return Decision(outputs, reason, "operating_point")


def _asked(selection: Selection, model: Model) -> tuple[float, float | None]:
    """The rate and the confidence, each the model's own where it is not given."""
    alarms = model.report.summary.alarms
    before = alarms.guarantee if alarms else None
    rate = selection.false_alarm_rate or (before.false_alarm_rate if before else None)
    if rate is None:
        raise DataError("confidence needs false_alarm_rate, as this model has no guaranteed rate. Give both.")
    return rate, selection.confidence or (before.confidence if before else None)


def _rate_decision(outputs: ClassOutputs | NoveltyOutputs, rate: float, confidence: float | None) -> Decision:
    promise = f"with confidence {confidence:g}" if confidence else "with no guarantee"
    reason = f"The threshold for a false-alarm rate of {rate:g}, {promise}."
    return Decision(outputs, reason, "false_alarm_rate", guarantee_of(outputs, rate, confidence))


def _for_rate(outputs: ClassOutputs, selection: Selection, positive: int, model: Model) -> Decision:
    rate, confidence = _asked(selection, model)
    if normal := outputs.reserved:
        confidence = confidence or DEFAULT_CONFIDENCE
    else:
        held = outputs.held_out
        is_normal = held.truth != positive
        if not is_normal.any():
            raise DataError(
                "No normal row was held out, so no rate can be set. Train on more, or set threshold."
            )
        scores = outputs.held_class_scores[1, is_normal] * (1 if positive else -1)
        normal = NormalScores(scores, held.copies[is_normal])
    threshold = Threshold(positive, normal.threshold(rate, confidence))
    return _rate_decision(replace(outputs, threshold=threshold), rate, confidence)


def _for_novelty(outputs: NoveltyOutputs, selection: Selection, model: Model) -> Decision:
    if (threshold := selection.threshold) is not None:
        reason = (
            f"Set by hand: novel where the model that this one was selected from scores below {threshold:g}."
        )
        return Decision(replace(outputs, offset=outputs.offset + threshold), reason, "threshold")
    rate, confidence = _asked(selection, model)
    return _rate_decision(outputs.at_rate(rate, confidence), rate, confidence)


def select(model: Model, selection: Selection) -> Model:
    """A new model that shares the machine of `model`, which stays as it is."""
    decision = decide(model, selection)
    origin = model.origin and model.origin.model_copy(
        update={"selections": [*model.origin.selections, selection]}
    )
    return replace(model, origin=origin, outputs=decision.outputs, report=_report(model, decision))


def _report(model: Model, decision: Decision) -> Report:
    report, outputs = model.report, decision.outputs
    summary = {
        "validation": report.validation and _validation(report.validation, decision),
        "alarms": alarms_of(outputs, model.classes, decision.guarantee),
    }
    warnings = [warning for warning in report.warnings if warning != NO_GUARANTEE]
    if outputs.reserved and not decision.guarantee:
        warnings.append(NO_GUARANTEE)
    choices = [choice for choice in report.choices if choice.name != "decision"]
    choices.append(Choice(name="decision", value=decision.way, reason=decision.reason))
    pictures = (
        class_pictures(outputs, model.classes or [], outputs.held_labels())
        if isinstance(outputs, ClassOutputs)
        else novelty_pictures(outputs)
    )
    return report.model_copy(
        update={
            "summary": report.summary.model_copy(update=summary),
            "choices": choices,
            "operating_points": operating_points(outputs) if isinstance(outputs, ClassOutputs) else [],
            "pictures": pictures.model_copy(update={"effects": report.pictures.effects}),
            "warnings": warnings,
        }
    )


def _validation(before: Validation, decision: Decision) -> Validation:
    outputs = decision.outputs
    if isinstance(outputs, ClassOutputs):
        problem, weight = outputs.problem, outputs.held_out.weight / outputs.held_out.copies
        losses = headline_losses(problem, outputs.held_labels(), outputs.held_out.truth.astype(float))
    else:
        problem, weight, losses = Problem("one_class"), outputs.weight, outputs.held_alarms().astype(float)
    validation = estimate(problem, losses, weight, before.optimism, before.method)
    return validation.model_copy(update={"others": other_metrics(outputs)})
