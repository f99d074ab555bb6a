"""Puts the report together from the plan's notes, the cells' logs and the held-out scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.pool import Pool
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.problems.metrics import headline_losses
from cellsvm.report.baselines import baselines
from cellsvm.report.pictures import pictures_of
from cellsvm.report.validation import (
    alarms_of,
    estimate,
    guarantee_of,
    lone_class_warning,
    operating_points,
    other_metrics,
)
from cellsvm.report.writing import write_report
from cellsvm.search.surface import cost_at, gamma_at, geometric_mean, surface
from cellsvm.solvers.backend import Backend
from cellsvm.training.additive import FOLDS
from cellsvm.training.blends import Assembled, Trained
from cellsvm.training.notes import Notes
from cellsvm.training.planning import Plan
from cellsvm.training.split import confidence_of
from cellsvm_schema.report import Candidate, Report, Validation


def report_on(
    plan: Plan, model: Assembled, outputs: Outputs, warnings: list[str], backend: Backend, pool: Pool
) -> Report:
    config, notes, problem, held = plan.config, plan.notes, plan.problem, model.held_out
    predictions = outputs.predict(held.scores, (), 0.9).predictions if len(held.rows) else np.zeros(0)
    radial = next((own for own in model.machines if own.machine.name == "radial"), None)
    summary = {
        "levels": list(problem.levels) or None,
        "loss": "logistic" if model.members and problem.classes else problem.loss,
        "cells": max((len(own.expansion.cells) for own in model.machines), default=1),
        "support_vectors": max((own.expansion.support_vectors for own in model.machines), default=0),
        "validation": _validation(plan, model, radial, outputs, predictions),
        "alarms": alarms_of(
            outputs,
            plan.encoder.classes,
            guarantee_of(outputs, config.false_alarm_rate, confidence_of(config)),
        ),
        **(_parameters(radial) if radial else {}),
    }
    if weighted := [member.name for member in model.members if member.weight and member.name != "radial"]:
        summary["kernel"] = "blend" if radial or len(weighted) > 1 else weighted[0]
    return write_report(
        plan.facts,
        plan.encoder,
        model.scorer,
        backend,
        pool,
        summary,
        outputs=outputs,
        deadline=plan.deadline or np.inf,
        members=model.members,
        choices=notes.choices + (notes.pilot_choices if radial else []),
        baselines=baselines(problem, held.rows, plan.encoder, model.unjudged),
        pictures=pictures_of(outputs, plan.encoder.classes, predictions, held.rows.target),
        search=_search(notes, radial) if radial else [],
        operating_points=operating_points(outputs) if isinstance(outputs, ClassOutputs) else [],
        warnings=[*_warnings(plan, model), *warnings],
    )


def _parameters(radial: Trained) -> dict[str, Any]:
    lattice = radial.machine.lattice
    is_polynomial = lattice.kernel.name == "polynomial"
    return {
        "kernel": lattice.kernel.name,
        "gamma": gamma_at(lattice, radial.spot, [log.spread for log in radial.logs]),
        "degree": lattice.kernel.degree if is_polynomial else None,
        "coef0": lattice.kernel.coef0 if is_polynomial else None,
        "C": cost_at(lattice, radial.spot, radial.machine.problem),
    }


def _search(notes: Notes, radial: Trained) -> list[Candidate]:
    machine, cells = radial.machine, [(log.spread, log.rows, log.outcomes) for log in radial.logs]
    # The pilot's gammas are shown as the real cells would have them, so that its winner is the model's.
    raced = [(geometric_mean([log.spread for log in radial.logs]), 1, notes.race)]
    where = notes.space_name, machine.problem, machine.lattice
    return surface("pilot", *where, raced) + surface("cells", *where, cells)


def _validation(
    plan: Plan, model: Assembled, radial: Trained | None, outputs: Outputs, predictions: NDArray[Any]
) -> Validation | None:
    held, rows = model.held_out, model.held_out.rows
    if not len(rows):
        return None
    optimism = 0.0
    if radial and plan.problem.loss != "one_class":
        scored = sum(log.rows for log in radial.logs) or 1
        optimism = plan.notes.optimism + sum(log.optimism * log.rows for log in radial.logs) / scored
    if model.members:  # the radial member counts by its weight, and each weight was fitted to these rows
        optimism = optimism * model.members[-1].weight + len(model.members) / len(rows)
    folds = [f"{FOLDS} folds"] * bool(model.members) + [
        "leave-one-out" if folding.kind == "leave_one_out" else f"{folding.count} {folding.kind} folds"
        for folding in (own.machine.folding for own in model.machines[-1:])
    ]
    method = f"{' and '.join(folds).capitalize()}, with copies of a row left out together"
    if radial and radial.machine.is_learned:
        method += ", on rows that the feature weights were not learned from"
    if held.has_fresh_draws:
        method += ", and fitted scores where many rows share their features"
    if plan.config.polish:
        method += ", of the cells before polishing"
    losses, weight = headline_losses(plan.problem, predictions, rows.target), rows.weight / rows.copies
    validation = estimate(plan.problem, losses, weight, optimism, f"{method}; corrected for tuning.")
    return validation.model_copy(update={"others": other_metrics(outputs)})


def _warnings(plan: Plan, model: Assembled) -> list[str]:
    warnings, logs = [], [log for own in model.machines for log in own.logs]
    lone = plan.machines[0].folding.lone_classes if plan.machines else ()
    if lone and plan.encoder.classes and plan.config.folds > 1:
        warnings.append(lone_class_warning(plan.encoder.classes, lone))
    if gaps := [log.chosen.gap for log in logs if not log.chosen.converged]:
        warnings.append(
            f"The chosen solve did not converge in {len(gaps):,} of {len(logs):,} cells: "
            f"the duality gap is up to {np.max(gaps):.3g}, and tol is {plan.config.tol:g}."
        )
    if (used := min((own.machine.budget.used_share for own in model.machines), default=1)) < 1:
        warnings.append(f"The time limit left room for only {used:.1%} of the rows.")
    if plan.notes.was_cut_short:
        warnings.append("The time limit ended the pilot search early.")
    if late := sum(log.was_cut_short for log in logs):
        warnings.append(
            f"The time limit cut short the rows or the search of {late:,} of {len(logs):,} cells."
        )
    return warnings
