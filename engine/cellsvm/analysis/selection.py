"""`select`: the same machine with another decision, and a report that is true of that decision."""

from dataclasses import replace

from cellsvm.analysis.decisions import Decision, decide
from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.problems.metrics import headline_losses
from cellsvm.problems.problem import Problem
from cellsvm.report.alarms import alarms_of, operating_points
from cellsvm.report.class_pictures import class_pictures
from cellsvm.report.pictures import novelty_pictures
from cellsvm.report.validation import estimate, other_metrics
from cellsvm_schema.analysis import Selection
from cellsvm_schema.report import Report, Validation

NO_GUARANTEE = (
    "The decision was set by hand, so the false-alarm rate is not guaranteed. "
    "Select by false_alarm_rate and confidence to get a guarantee again."
)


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
    choices = [choice for choice in report.choices if choice.name != decision.choice.name]
    pictures = (
        class_pictures(outputs, model.classes or [], outputs.held_labels())
        if isinstance(outputs, ClassOutputs)
        else novelty_pictures(outputs)
    )
    return report.model_copy(
        update={
            "summary": report.summary.model_copy(update=summary),
            "choices": [*choices, decision.choice],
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
