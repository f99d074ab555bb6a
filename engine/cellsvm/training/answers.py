"""Fits each scenario's outputs to the held-out scores."""

from dataclasses import replace

import numpy as np

from cellsvm.outputs.classes import ClassOutputs, Labelled, Threshold, calibrate
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.thresholds import NormalScores
from cellsvm.outputs.unsupervised import NoveltyOutputs
from cellsvm.problems.calibration import Link
from cellsvm.training.parts import HeldOut
from cellsvm.training.planning import Plan
from cellsvm.training.recurrence import mostly_recur
from cellsvm.training.split import confidence_of

FEWEST_TO_RECENTRE = 20
UNVALIDATED_OFFSET = 0.5  # half the score that the one-class dual aims for


def fit_outputs(plan: Plan, held: HeldOut, reserved: HeldOut) -> Outputs:
    """`reserved` are the normal rows that were kept from training, scored by the final model."""
    if plan.problem.classes:
        return _classes(plan, held, reserved)
    if plan.problem.loss == "one_class":
        return _novelty(plan, held, reserved)
    outputs, rows = NumberOutputs(plan.problem, 1.0, *plan.target_limits), held.rows
    # Folds in time train on fewer rows than the model, and a given C asks for the dual's own solution.
    may_recentre = plan.config.C == "auto" and not plan.folds_in_time and len(rows) >= FEWEST_TO_RECENTRE
    if plan.problem.levels and may_recentre:
        outputs = outputs.recentred(held.scores, rows.target, rows.weight)
    return outputs.calibrated(held.scores, rows.target, rows.weight) if len(rows) else outputs


def _classes(plan: Plan, held: HeldOut, reserved: HeldOut) -> ClassOutputs:
    config, problem, rows = plan.config, plan.problem, held.rows
    kept = held.scores if problem.classes == 2 else problem.class_scores(held.scores)
    labelled = Labelled(kept.astype(np.float32), rows.target.astype(np.int64), rows.weight, rows.copies)
    point = len(problem.odds) // 2
    outputs = ClassOutputs(
        problem, labelled, None, point, eliminates=config.multiclass == "dag" and problem.pairs
    )
    normal = plan.split.normal_class
    if plan.additive and not problem.odds:  # a blend's scores are logits already
        outputs = replace(outputs, link=Link(np.zeros(1), np.ones(2), np.zeros(problem.classes)))
    elif config.folds > 1:
        may_shift = config.metric in ("auto", "error", "log_loss") and config.C == "auto"
        # Scores from fits that lacked a point must not overrule the machine where the point will come again.
        may_shift = may_shift and (held.has_fresh_draws or not mostly_recur(rows, times=2))
        link = calibrate(
            outputs.held_class_scores, labelled.truth, rows.weight, may_shift, must_shift=normal is not None
        )
        outputs = replace(outputs, link=link)
    if normal is None:
        return outputs
    if config.scenario == "roc":
        return replace(outputs, threshold=Threshold(1 - normal, 0.0))
    alarms = NormalScores(reserved.scores[0] * (-1 if normal else 1), reserved.rows.copies)
    threshold = Threshold(1 - normal, alarms.threshold(config.false_alarm_rate, confidence_of(config)))
    return replace(outputs, threshold=threshold, reserved=alarms)


def _novelty(plan: Plan, held: HeldOut, reserved: HeldOut) -> NoveltyOutputs:
    config = plan.config
    held_out, kept = (NormalScores(-known.scores[0], known.rows.copies) for known in (held, reserved))
    outputs = NoveltyOutputs(
        UNVALIDATED_OFFSET, held_out, held.rows.weight / held.rows.copies, kept if config.confidence else None
    )
    has_rows = config.confidence or len(held.rows)
    return outputs.at_rate(config.false_alarm_rate, config.confidence) if has_rows else outputs
