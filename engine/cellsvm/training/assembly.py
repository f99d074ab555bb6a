"""`assemble`: merges the parts, polishes if asked, and fits the outputs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Flags, Ints
from cellsvm.core.lazy_records import join_records
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.model import BACKGROUND_ROWS, Model
from cellsvm.scorers.expansion import Expansion, Support
from cellsvm.scorers.flat_machine import flattened
from cellsvm.solvers.backend import Backend
from cellsvm.training.answers import fit_outputs
from cellsvm.training.parts import HeldOut, Part
from cellsvm.training.planning import Plan
from cellsvm.training.polish import polish
from cellsvm.training.recurrence import fresh_draws, one_by_one
from cellsvm.training.reporting import report_on_cells
from cellsvm.training.session import Session

FEWEST_VOTED, VOTED_VALUES = (
    1000,
    3e8,
)  # rows that every cell scores to validate a vote, and their kernel values


def assemble(plan: Plan, fitted: Iterable[Part], session: Session) -> Model:
    """The parts come in the order of their numbers. Cells that are in files stay there."""
    session.control.on_progress(0.95, "assembling")
    backend, pool = session.backend(plan.budget.largest_matrix), session.pool
    expansion, parts = _merge(plan, fitted)
    held = _with_fresh_draws(plan, _held_out(plan, parts, expansion, backend, pool))
    logs = [log for part in parts for log in part.logs]
    spot = Counter(log.chosen.spot for log in logs).most_common(1)[0][0] if logs else plan.start
    kept = _once_each(Distinct.join([part.kept for part in parts]))
    is_reserved = plan.split.is_reserved(kept)
    warnings: list[str] = []
    if plan.config.polish:
        expansion, warnings = polish(plan, expansion, kept[~is_reserved], spot, backend)
    reserved = kept[is_reserved & plan.split.is_normal(kept)]
    machine = flattened(expansion)
    reserved_scores = machine.scores_at(reserved.features, backend, pool)
    outputs = fit_outputs(plan, held, HeldOut(reserved, reserved_scores, reserved_scores))
    report = report_on_cells(plan, logs, spot, held, expansion, machine, outputs, warnings, backend, pool)
    facts = plan.notes.facts
    scorer = _unloaded(expansion) if machine is expansion else machine
    return Model(facts.scenario, plan.encoder, scorer, outputs, report, facts.probes[:BACKGROUND_ROWS])


def _merge(plan: Plan, fitted: Iterable[Part]) -> tuple[Expansion, list[Part]]:
    """The parts come back without their rows' numbers, which are all in them that grows with the table."""
    facts, term = plan.notes.facts, plan.global_term
    shared = Support(term.vectors, term.numbers, [term.term]) if term else None
    is_vector: Flags = np.zeros(facts.rows + facts.rows_without_target + facts.rows_without_weight, bool)
    if shared:
        is_vector[shared.numbers] = True
    parts = []
    for part in fitted:
        is_vector[part.numbers] = True
        parts.append(replace(part, numbers=np.zeros(0, np.int64)))
    intercepts = np.concatenate([part.intercepts for part in parts])
    is_empty = np.isnan(intercepts).all(axis=1)
    intercepts[is_empty] = intercepts[~is_empty].mean(axis=0)
    cells = join_records([part.cells for part in parts])
    in_cells = sum(part.vectors_in_cells for part in parts)
    return Expansion(
        plan.space, plan.router, intercepts, cells, shared, int(np.count_nonzero(is_vector)), in_cells
    ), parts


def _unloaded(expansion: Expansion) -> Expansion:
    """Without what the training back end loaded in order to score."""
    cells = [replace(cell) for cell in expansion.cells] if expansion.is_in_memory else expansion.cells
    return replace(expansion, cells=cells, shared=expansion.shared and replace(expansion.shared))


def _once_each(rows: Distinct) -> Distinct:
    first = np.unique(rows.number, return_index=True)[1]
    return rows[first[_hash_order(rows, first)]]


def _hash_order(rows: Distinct, some: Ints) -> Ints:
    return np.lexsort((rows.target[some], rows.group[some], rows.identity[some]))


def _with_fresh_draws(plan: Plan, held: HeldOut) -> HeldOut:
    is_fresh = fresh_draws(held.rows)
    if plan.folding.kind == "time" or not is_fresh.any():
        return held
    rows, source = one_by_one(held.rows, is_fresh)
    scores = np.where(is_fresh, held.fitted, held.scores)
    return HeldOut(rows, scores[:, source], held.fitted[:, source], has_fresh_draws=True)


def _held_out(
    plan: Plan, parts: Sequence[Part], expansion: Expansion, backend: Backend, pool: Pool
) -> HeldOut:
    """In hash order. Where cells vote, a row's own cells give their held-out scores."""
    held = HeldOut.join([part.held_out for part in parts])
    _, first, row = np.unique(held.rows.number, return_index=True, return_inverse=True)
    order = _hash_order(held.rows, first)
    if not plan.router.votes:
        return HeldOut(held.rows[first[order]], held.scores[:, first[order]], held.fitted[:, first[order]])
    order = order[: max(FEWEST_VOTED, int(VOTED_VALUES / max(expansion.vectors_met, 1)))]
    rows = held.rows[first[order]]
    fitted = expansion.scores_at(rows.features, backend, pool)
    voters = np.bincount(plan.router.for_scoring(rows.features).row, minlength=len(rows))
    unseen = np.array([np.bincount(row, own, len(first))[order] for own in held.scores - held.fitted])
    return HeldOut(rows, fitted + unseen / voters, fitted)
