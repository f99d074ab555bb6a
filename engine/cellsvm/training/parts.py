"""`fit_part`: trains one group of cells. It depends only on the plan and the rows."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.lazy_records import ByteSource, LazyRecords
from cellsvm.core.rows import Distinct, Rows, merge_copies
from cellsvm.scorers.expansion import Cells, Support, Term
from cellsvm.search.cell import Cell
from cellsvm.search.lattice import Spot
from cellsvm.search.strategies import EXACTNESS, finish, refine, search_grid, search_race
from cellsvm.search.trials import Fit, Outcome, Trials, optimism
from cellsvm.solvers.backend import Solution
from cellsvm.training.machines import Machine
from cellsvm.training.planning import Plan
from cellsvm.training.product import Correction
from cellsvm.training.recurrence import mostly_recur
from cellsvm.training.rehearsal import Rehearsal
from cellsvm.training.session import Session

RACE_LENGTH = 6  # candidates that a race is taken to have still before it


@dataclass(frozen=True)
class HeldOut:
    """Encoded rows with scores from fits that had not seen them."""

    rows: Distinct
    scores: Doubles  # [outputs, rows]
    fitted: Doubles  # the scores that the cell's final model gives them
    has_fresh_draws: bool = False  # whether rows at crowded points have their fitted scores in `scores` too

    def __getitem__(self, which: Ints | Flags) -> "HeldOut":
        return HeldOut(self.rows[which], self.scores[:, which], self.fitted[:, which], self.has_fresh_draws)

    @classmethod
    def join(cls, pieces: list["HeldOut"]) -> "HeldOut":
        scores, fitted = (
            np.concatenate([getattr(piece, name) for piece in pieces], axis=1)
            for name in ("scores", "fitted")
        )
        return cls(Distinct.join([piece.rows for piece in pieces]), scores, fitted)


@dataclass(frozen=True)
class CellLog:
    rows: int
    spread: float
    chosen: Outcome
    outcomes: list[Outcome]
    optimism: float
    was_cut_short: bool  # by the time limit
    seconds: float


@dataclass(frozen=True)
class Part:
    cells: Cells
    intercepts: Doubles  # [cells, outputs]; NaN for a cell that no row came to
    numbers: Ints  # of the rows that are the cells' vectors
    vectors_in_cells: int
    logs: list[CellLog]
    held_out: HeldOut
    kept: Distinct  # rows that `assemble` needs whole: the reserved ones, and for `polish` all
    rehearsal: Rehearsal | None = None

    def with_cells(self, sizes: Ints, checksums: Ints, source: ByteSource) -> "Part":
        return replace(self, cells=LazyRecords(Support, sizes, checksums, source))


@dataclass(frozen=True)
class _Drawn:
    """A cell's rows, in the machine's space."""

    rows: Distinct
    is_core: Flags  # or else in its halo
    offsets: Doubles | None  # [outputs, rows] that are explained already

    def __getitem__(self, which: Ints | slice) -> "_Drawn":
        return _Drawn(
            self.rows[which], self.is_core[which], None if self.offsets is None else self.offsets[:, which]
        )


@dataclass(frozen=True)
class _Fitted:
    intercept: Doubles
    terms: list[Term]  # their rows are row numbers
    log: CellLog | None
    held_out: HeldOut


def fit_part(plan: Plan, part: int, routed: Rows, session: Session) -> Part:
    everyone, machine = merge_copies(routed), plan.machine_of(part)
    is_reserved = plan.split.is_reserved(everyone)
    rows = everyone[~is_reserved] if is_reserved.any() else everyone
    kept = everyone if plan.config.polish else everyone[is_reserved]
    if machine is None:
        nothing = np.zeros((0, len(rows)))
        return Part([], nothing, rows.number[:0], 0, [], HeldOut(rows, nothing, nothing), kept)
    placed = machine.space.place(rows.features, session.pool)
    routes = machine.router.for_training(placed, rows.group)
    pairs_of = dict(routes.by_cell())

    def fit(cell: int) -> tuple[Support, list[_Fitted]]:
        deadline = session.begin_cell(plan.cells, plan.deadline)
        pairs = pairs_of.get(cell, np.zeros(0, np.int64))
        members, first, draws = np.unique(routes.row[pairs], return_index=True, return_counts=True)
        own = replace(rows, features=placed)[members]
        offsets = None
        if machine.name == "product" and plan.additive and len(members):
            offsets = np.vstack(plan.additive.scores(rows[members], session.backend(), session.pool))
        drawn = _Drawn(replace(own, weight=own.weight * draws), routes.is_core[pairs[first]], offsets)
        fitted = _fit_chunks(plan, machine, drawn, session, deadline)
        session.end_cell(plan.cells)
        return _average(fitted, own), fitted

    cells, fits = zip(*session.pool.map(fit, plan.cells_of(part)), strict=True)
    chunks = [chunk for fitted in fits for chunk in fitted]
    nothing, unknown = np.zeros((machine.problem.outputs, 0)), np.full(machine.problem.outputs, np.nan)
    held = HeldOut.join(
        [
            HeldOut(replace(rows[:0], features=placed[:0]), nothing, nothing),
            *(chunk.held_out for chunk in chunks),
        ]
    )
    return Part(
        list(cells),
        np.array([np.mean([chunk.intercept for chunk in fitted] or [unknown], axis=0) for fitted in fits]),
        np.concatenate([cell.numbers for cell in cells]),
        sum(cell.vectors_met for cell in cells),
        [chunk.log for chunk in chunks if chunk.log],
        replace(held, rows=replace(held.rows, features=rows.numbered(held.rows.number).features)),
        kept,
    )


def _average(chunks: list[_Fitted], rows: Distinct) -> Support:
    by_number = np.argsort(rows.number)
    terms = [
        replace(
            term,
            rows=by_number[np.searchsorted(rows.number[by_number], term.rows)],
            coefficients=term.coefficients / np.float32(len(chunks)),
        )
        for chunk in chunks
        for term in chunk.terms
    ]
    return Support.among(rows.features, rows.number, terms)


def _fit_chunks(
    plan: Plan, machine: Machine, drawn: _Drawn, session: Session, deadline: float
) -> list[_Fitted]:
    """Usually one chunk. Ties can make a cell too large, and a time limit can thin it."""
    rows, fit = drawn.rows, _correct_cell if machine.name == "product" else _fit_cell
    affordable = machine.budget.affordable_rows(len(rows), deadline - time.time())
    if affordable < len(rows):
        fitted = fit(
            plan,
            machine,
            drawn[np.linspace(0, len(rows) - 1, affordable).astype(np.int64)],
            session,
            deadline,
        )
        return [replace(fitted, log=fitted.log and replace(fitted.log, was_cut_short=True))]
    size = rows.point_starts().sum() if machine.problem.loss == "squared" else len(rows)
    chunks = -(-int(size) // machine.budget.largest_cell)
    return [
        fit(plan, machine, drawn[k::chunks] if chunks > 1 else drawn, session, deadline)
        for k in range(chunks)
    ]


def _correct_cell(plan: Plan, machine: Machine, drawn: _Drawn, session: Session, deadline: float) -> _Fitted:
    """One solve corrects the additive member's held-out scores, to validate, and its fitted ones."""
    began, backend = time.perf_counter(), session.backend(machine.budget.largest_matrix)
    wanted, outputs = drawn.is_core & plan.split.is_validated(drawn.rows), machine.problem.outputs
    cell = Cell(
        drawn.rows, wanted, Correction(**vars(machine.problem)), machine.folding, backend, drawn.offsets
    )
    kernel, (C,) = machine.lattice.kernel, machine.lattice.costs.values
    (solution,) = backend.solve(
        [block.request(kernel, C, EXACTNESS * plan.config.tol, deadline) for block in cell.blocks]
    )
    validated = np.flatnonzero(cell.scored[cell.point])
    held, fitted = (
        cell.scores([own])[:, cell.point[validated]] for own in (solution.held_out, solution.fitted)
    )
    coefficients = solution.coefficients[outputs:].mean(axis=1).astype(np.float32)
    term = Term(kernel, cell.rows.number[cell.first_row], np.arange(outputs), coefficients)
    outcome = Outcome(machine.start, 0.0, solution.gap, converged=True)
    log = CellLog(len(validated), cell.spread, outcome, [], 0.0, False, time.perf_counter() - began)
    return _Fitted(
        np.zeros(outputs), [term], log, HeldOut(cell.rows[validated], held[:outputs], fitted[outputs:])
    )


def _fit_cell(plan: Plan, machine: Machine, drawn: _Drawn, session: Session, deadline: float) -> _Fitted:
    began, config, backend = time.perf_counter(), plan.config, session.backend(machine.budget.largest_matrix)
    wanted = drawn.is_core if machine.cells_search else drawn.is_core & plan.split.is_validated(drawn.rows)
    cell = Cell(drawn.rows, wanted, machine.problem, machine.folding, backend, drawn.offsets)
    metric = None if config.metric == "auto" or not machine.cells_search else config.metric
    on_fit = partial(_report_search, plan, machine, session)
    trials = Trials([cell], machine.lattice, config.tol, metric, deadline, config.refit == "per_fold", on_fit)
    if not machine.cells_search or not cell.blocks:
        refine(trials, machine.start, machine.pilot_loss)
    elif config.search == "grid":
        if not (config.polish or metric or config.refit == "per_fold"):
            trials.judge_each_level()
        search_grid(trials, session.pool)
    else:
        search_race(trials, session.pool, machine.start)
    terms, fitted, scores, chosen = _choose(plan, machine, cell, trials)
    validated = np.flatnonzero(cell.scored[cell.point] & plan.split.is_validated(cell.rows))
    points = cell.point[validated]
    held_out = HeldOut(cell.rows[validated], scores[:, points], fitted[:, points])
    terms = [term.renumbered(cell.rows.number[cell.first_row]) for term in terms]
    spots, judges = sorted(trials.outcomes), trials.of_levels or [trials]
    log = CellLog(
        int(cell.scored.sum()),
        cell.spread,
        chosen,
        [trials.outcomes[spot] for spot in spots],
        float(np.mean([optimism([own.losses[spot] for spot in spots]) for own in judges])),
        time.time() > deadline and (machine.cells_search or not chosen.converged),
        time.perf_counter() - began,
    )
    return _Fitted(cell.intercept, terms, log if cell.blocks else None, held_out)


def _choose(
    plan: Plan, machine: Machine, cell: Cell, trials: Trials
) -> tuple[list[Term], Doubles, Doubles, Outcome]:
    """The winner's terms, its fitted and held-out scores, and its outcome. Levels may each have their own."""
    if trials.of_levels:
        by_level, fits, helds, outcomes = zip(
            *(_choose(plan, machine, cell, own) for own in trials.of_levels), strict=True
        )
        terms = [
            replace(term, outputs=term.outputs[is_own], coefficients=term.coefficients[is_own])
            for level, own in enumerate(by_level)
            for term in own
            if (is_own := term.outputs == level).any()
        ]
        levels, least_solved = np.arange(len(fits)), max(outcomes, key=lambda outcome: outcome.gap)
        outcome = replace(trials.best.outcome, gap=least_solved.gap, converged=least_solved.converged)
        return terms, np.array(fits)[levels, levels], np.array(helds)[levels, levels], outcome
    best = finish(trials)
    terms, fitted, chosen = _refit(plan, machine, cell, trials, best)
    scores = cell.held_out(machine.lattice.kernel_at(best.outcome.spot, cell.spread), best.solutions[0])
    if machine.problem.loss == "one_class" and machine.folding.kind == "time":
        # A one-class score grows with the rows, and early folds have few: give each the final model's mass.
        masses = best.solutions[0][0].coefficients[0].sum(axis=1)
        scores *= sum(term.coefficients.sum() for term in terms) / np.maximum(masses[cell.folds.fold], 1e-30)
    return terms, fitted, scores, chosen


def _report_search(plan: Plan, machine: Machine, session: Session, solved: int) -> None:
    """Where one cell is the whole job, its candidates are the only measure of progress."""
    if machine.router.count == 1 and machine.cells_search:
        points = len(machine.lattice.gammas.proper) * len(machine.lattice.costs.proper)
        expected = points if plan.config.search == "grid" else solved + RACE_LENGTH
        session.report_cells(min(solved / expected, 1))


def _refit(
    plan: Plan, machine: Machine, cell: Cell, trials: Trials, best: Fit
) -> tuple[list[Term], Doubles, Outcome]:
    """The cell's terms, their scores at its points, and how well they were solved."""

    def kernel_at(spot: Spot) -> Kernel:
        return machine.lattice.kernel_at(spot, cell.spread)

    fits, outcome, solutions = len(cell.folds.trained), best.outcome, best.solutions[0]
    if plan.config.refit == "per_fold" and fits > 1 and cell.scored.any():
        by_gamma: dict[Kernel, list[list[Doubles]]] = {}
        for fold, ((_, spot), fit) in sorted(trials.fold_bests.items()):
            own = [solution.coefficients[:, fold] / fits for solution in fit.solutions[0]]
            by_gamma.setdefault(kernel_at(spot), []).append(own)
        terms = [
            term
            for kernel, folds in by_gamma.items()
            for term in cell.terms(kernel, [np.sum(block, axis=0) for block in zip(*folds, strict=True)])
        ]
    else:
        # An average will not do if folds have missed the latest rows, or points that will come again.
        needs_all = machine.folding.kind == "time" or (
            machine.problem.loss != "one_class" and mostly_recur(cell.rows)
        )
        if not cell.folds.trained.all() and (plan.config.refit == "full" or needs_all):
            solutions = _solve_on_all(cell, trials, kernel_at(outcome.spot), best)
            gap = max((solution.gap for solution in solutions), default=0.0)
            outcome = replace(outcome, gap=gap, converged=gap <= trials.tol)
        terms = cell.terms(
            kernel_at(outcome.spot), [solution.coefficients.mean(axis=1) for solution in solutions]
        )
    return terms, cell.scores([solution.fitted for solution in solutions]), outcome


def _solve_on_all(cell: Cell, trials: Trials, kernel: Kernel, best: Fit) -> list[Solution]:
    cost = trials.lattice.costs.values[best.outcome.spot[1]]
    batch = [
        block.request(kernel, cost, trials.tol, trials.deadline, guess=folded.coefficients.mean(axis=1))
        for block, folded in zip(cell.unfolded_blocks(), best.solutions[0], strict=True)
    ]
    return cell.backend.solve(batch)
