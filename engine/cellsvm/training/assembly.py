"""`assemble`: merges the parts, polishes if asked, blends the members, and fits the outputs."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from cellsvm.core.arrays import Flags, Ints
from cellsvm.core.lazy_records import join_records
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.model import BACKGROUND_ROWS, Model
from cellsvm.scorers.expansion import Expansion, Support
from cellsvm.scorers.flat_machine import flattened
from cellsvm.search.cell import Cell
from cellsvm.search.lattice import Spot
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.training.advice import advised
from cellsvm.training.answers import fit_outputs
from cellsvm.training.blends import Assembled, Trained, blend
from cellsvm.training.machines import Machine
from cellsvm.training.parts import HeldOut, Part
from cellsvm.training.planning import Plan
from cellsvm.training.recurrence import fresh_draws, one_by_one
from cellsvm.training.reporting import report_on
from cellsvm.training.session import Session
from cellsvm.training.unlike import with_rehearsal

FEWEST_VOTED = 1000  # rows that every cell scores, to validate a vote
VOTED_VALUES = 3e8  # their kernel values
TIGHTENING = 0.01  # a gap of tol bounds the loss; reaching the optimum itself takes a tighter one


def assemble(plan: Plan, fitted: Iterable[Part], session: Session) -> Model:
    """The parts come in the order of their numbers. Cells that are in files stay there."""
    session.control.on_progress(0.95, "assembling")
    pool, waiting = session.pool, iter(fitted)
    if plan.to_rehearse:
        plan = plan.after(next(waiting).rehearsal)
    backend = session.backend(min((machine.budget.largest_matrix for machine in plan.machines), default=0))
    trained: list[Trained] = []
    parts: list[Part] = []
    for machine in plan.machines:
        expansion, parts = _merge(plan, machine, islice(waiting, plan.parts_of(machine)))
        logs = [log for part in parts for log in part.logs]
        spot = Counter(log.chosen.spot for log in logs).most_common(1)[0][0] if logs else machine.start
        trained.append(Trained(machine, expansion, _held_out(parts, expansion, backend, pool), logs, spot))
    parts = parts or list(waiting)
    kept = _once_each(Distinct.join([part.kept for part in parts]))
    is_reserved = plan.split.is_reserved(kept)
    warnings: list[str] = []
    if plan.config.polish:
        expansion, warnings = polish(plan, trained[0].expansion, kept[~is_reserved], trained[0].spot, backend)
        trained = [replace(trained[0], expansion=expansion)]
    if plan.additive:
        model = blend(
            plan, trained, trained[0].held_out.rows if trained else parts[0].held_out.rows, backend, pool
        )
    else:
        model = Assembled(flattened(trained[0].expansion), trained[0].held_out, trained)
    model = replace(model, held_out=_with_fresh_draws(plan, model.held_out))
    reserved = kept[is_reserved & plan.split.is_normal(kept)]
    reserved_scores = model.scorer.scores(reserved.features, backend, pool)
    outputs = fit_outputs(plan, model.held_out, HeldOut(reserved, reserved_scores, reserved_scores))
    report = report_on(plan, model, outputs, warnings, backend, pool)
    for own in trained:
        own.expansion.unload()
    background = plan.facts.probes[:BACKGROUND_ROWS]
    whole = Model(plan.facts.scenario, plan.encoder, model.scorer, outputs, report, background)
    whole = with_rehearsal(whole, plan.rehearsal, CpuBackend(pool)) if plan.rehearsal else whole
    return advised(whole, model.held_out.scores, model.held_out.rows, plan.chose_scenario)


def _merge(plan: Plan, machine: Machine, fitted: Iterable[Part]) -> tuple[Expansion, list[Part]]:
    """The parts come back without their rows' numbers, which are all in them that grows with the table."""
    facts = plan.facts
    is_vector: Flags = np.zeros(facts.rows + facts.rows_without_target + facts.rows_without_weight, bool)
    parts = []
    for part in fitted:
        is_vector[part.numbers] = True
        parts.append(replace(part, numbers=np.zeros(0, np.int64)))
    intercepts = np.concatenate([part.intercepts for part in parts])
    is_empty = np.isnan(intercepts).all(axis=1)
    intercepts[is_empty] = intercepts[~is_empty].mean(axis=0)
    cells = join_records([part.cells for part in parts])
    vectors, in_cells = int(np.count_nonzero(is_vector)), sum(part.vectors_in_cells for part in parts)
    return Expansion(machine.space, machine.router, intercepts, cells, None, vectors, in_cells), parts


def _once_each(rows: Distinct) -> Distinct:
    first = np.unique(rows.number, return_index=True)[1]
    return rows[first[_hash_order(rows, first)]]


def _hash_order(rows: Distinct, some: Ints) -> Ints:
    return np.lexsort((rows.target[some], rows.group[some], rows.identity[some]))


def _with_fresh_draws(plan: Plan, held: HeldOut) -> HeldOut:
    is_fresh = fresh_draws(held.rows)
    if plan.folds_in_time or not is_fresh.any():
        return held
    rows, source = one_by_one(held.rows, is_fresh)
    scores = np.where(is_fresh, held.fitted, held.scores)
    return HeldOut(rows, scores[:, source], held.fitted[:, source], has_fresh_draws=True)


def _held_out(parts: Sequence[Part], expansion: Expansion, backend: Backend, pool: Pool) -> HeldOut:
    """In hash order. Where cells vote, a row's own cells give their held-out scores."""
    held = HeldOut.join([part.held_out for part in parts])
    _, first, row = np.unique(held.rows.number, return_index=True, return_inverse=True)
    order = _hash_order(held.rows, first)
    if not expansion.router.votes:
        return held[first[order]]
    order = order[: max(FEWEST_VOTED, int(VOTED_VALUES / max(expansion.vectors_met, 1)))]
    rows = held.rows[first[order]]
    points = expansion.space.place(rows.features, pool)
    fitted = expansion.scores_at(points, backend, pool)
    voters = np.bincount(expansion.router.for_scoring(points).row, minlength=len(rows))
    unseen = np.array([np.bincount(row, own, len(first))[order] for own in held.scores - held.fitted])
    return HeldOut(rows, fitted + unseen / voters, fitted)


def polish(
    plan: Plan, cells: Expansion, rows: Distinct, spot: Spot, backend: Backend
) -> tuple[Expansion, list[str]]:
    """The unsplit model and any warning; or the cells' model, if the time limit leaves no room to finish."""
    (machine,) = plan.machines
    rows = replace(rows, features=machine.space.place(rows.features))
    deadline = machine.budget.deadline or math.inf
    out_of_time = cells, ["The time limit left no room to polish, so this is the cells' model."]
    if machine.budget.affordable_rows(len(rows), deadline - time.time()) < len(rows):
        return out_of_time
    whole = Cell(rows, np.zeros(len(rows), bool), machine.problem, replace(machine.folding, count=1), backend)
    by_number = np.argsort(whole.rows.number)
    numbers, guess = whole.rows.number[by_number], np.zeros((machine.problem.outputs, len(whole)))
    for support in cells.cells:
        points = whole.point[by_number[np.searchsorted(numbers, support.numbers)]]
        for term in support.terms:
            guess[np.ix_(term.outputs, points[term.rows])] += term.coefficients
    kernel, cost = machine.lattice.kernel_at(spot, whole.spread), machine.lattice.costs.values[spot[1]]
    tol = plan.config.tol * TIGHTENING
    batch = [
        block.request(
            kernel, cost, tol, deadline, guess=guess[block.task.outputs][:, block.task.members], clipped=False
        )
        for block in whole.blocks
    ]
    solutions = backend.solve(batch)
    converged = all(solution.converged for solution in solutions)
    if not converged and time.time() > deadline:
        return out_of_time
    terms = whole.terms(kernel, [solution.coefficients[:, 0] for solution in solutions])
    support = Support.among(whole.features, whole.rows.number[whole.first_row], terms)
    warnings = [] if converged else ["The polishing solve did not converge."]
    return Expansion.of_one_cell(machine.space, whole.intercept, support), warnings
