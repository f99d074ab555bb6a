"""Puts the report together from the plan's notes, the cells' logs and the held-out scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.pool import Pool
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.problems.metrics import headline_losses
from cellsvm.report.alarms import alarms_of, guarantee_of, operating_points
from cellsvm.report.pictures import pictures_of
from cellsvm.report.validation import estimate, lone_class_warning
from cellsvm.report.writing import write_report
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.scorer import Scorer
from cellsvm.search.lattice import Spot
from cellsvm.search.surface import cost_at, gamma_at, surface
from cellsvm.solvers.backend import Backend
from cellsvm.training.parts import CellLog, HeldOut
from cellsvm.training.planning import Plan
from cellsvm.training.split import confidence_of
from cellsvm_schema.report import Report, Validation


def report_on_cells(
    plan: Plan,
    logs: list[CellLog],
    spot: Spot,
    held: HeldOut,
    expansion: Expansion,
    scorer: Scorer,
    outputs: Outputs,
    warnings: list[str],
    backend: Backend,
    pool: Pool,
) -> Report:
    config, notes, problem = plan.config, plan.notes, plan.problem
    predictions = outputs.predict(held.scores, (), 0.9).predictions if len(held.rows) else np.zeros(0)
    summary = {
        "levels": list(problem.levels) or None,
        "loss": problem.loss,
        "kernel": plan.lattice.kernel.name,
        "gamma": gamma_at(plan.lattice, spot, [log.spread for log in logs]),
        "degree": config.degree if plan.lattice.kernel.name == "polynomial" else None,
        "coef0": config.coef0 if plan.lattice.kernel.name == "polynomial" else None,
        "C": cost_at(plan.lattice, spot, problem),
        "cells": len(expansion.cells),
        "support_vectors": expansion.support_vectors,
        "validation": _validation(plan, logs, held, predictions),
        "alarms": alarms_of(
            outputs,
            plan.encoder.classes,
            guarantee_of(outputs, config.false_alarm_rate, confidence_of(config)),
        ),
    }
    cells = [(log.spread, log.rows, log.outcomes) for log in logs]
    return write_report(
        notes.facts,
        plan.encoder,
        scorer,
        backend,
        pool,
        summary,
        choices=notes.choices,
        baselines=notes.baselines,
        pictures=pictures_of(outputs, plan.encoder.classes, predictions, held.rows.target),
        search=notes.candidates + surface("cells", notes.space_name, problem, plan.lattice, cells),
        operating_points=operating_points(outputs) if isinstance(outputs, ClassOutputs) else [],
        warnings=[*_warnings(plan, logs), *warnings],
    )


def _validation(
    plan: Plan, logs: list[CellLog], held: HeldOut, predictions: NDArray[Any]
) -> Validation | None:
    rows = held.rows
    if not len(rows):
        return None
    losses = headline_losses(plan.problem, predictions, rows.target)
    scored = sum(log.rows for log in logs)
    optimism = plan.notes.optimism + (sum(log.optimism * log.rows for log in logs) / scored if scored else 0)
    folds = (
        "Leave-one-out"
        if plan.folding.kind == "leave_one_out"
        else f"{plan.folding.count} {plan.folding.kind} folds"
    )
    method = f"{folds}, with copies of a row left out together"
    if plan.notes.space_name == "learned" or plan.global_term:
        method += ", on rows that nothing else was learned from"
    if held.has_fresh_draws:
        method += ", and fitted scores where many rows share their features"
    if plan.config.polish:
        method += ", of the cells before polishing"
    return estimate(
        plan.problem,
        losses,
        rows.weight / rows.copies,
        optimism * (plan.problem.loss != "one_class"),
        f"{method}; corrected for tuning.",
    )


def _warnings(plan: Plan, logs: list[CellLog]) -> list[str]:
    warnings = []
    if plan.folding.lone_classes and plan.encoder.classes and plan.config.folds > 1:
        warnings.append(lone_class_warning(plan.encoder.classes, plan.folding.lone_classes))
    if gaps := [log.chosen.gap for log in logs if not log.chosen.converged]:
        warnings.append(
            f"The chosen solve did not converge in {len(gaps):,} of {len(logs):,} cells: "
            f"the duality gap is up to {np.max(gaps):.3g}, and tol is {plan.config.tol:g}."
        )
    if plan.budget.used_share < 1:
        warnings.append(f"The time limit left room for only {plan.budget.used_share:.1%} of the rows.")
    if plan.notes.was_cut_short:
        warnings.append("The time limit ended the pilot search early.")
    if late := sum(log.was_cut_short for log in logs):
        warnings.append(
            f"The time limit cut short the rows or the search of {late:,} of {len(logs):,} cells."
        )
    return warnings
