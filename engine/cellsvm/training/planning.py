"""`plan`: everything that is decided before the cells are fitted, frozen so that any process can go on."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cellsvm.cells.routers import Router, fit_router
from cellsvm.core.arrays import Floats, Ints, positions_by_key
from cellsvm.core.hashing import uniform_draws
from cellsvm.core.rows import Rows
from cellsvm.core.sparse_rows import SparseRows, stored_width
from cellsvm.features.encoder import Encoder
from cellsvm.features.scaling import Space
from cellsvm.features.survey import Survey
from cellsvm.outputs.numbers import limits_of
from cellsvm.problems.problem import Problem
from cellsvm.search.cell import Folding, typical_distance
from cellsvm.search.lattice import Lattice, Spot
from cellsvm.search.surface import geometric_mean
from cellsvm.training.budget import (
    SMALL_MATRIX,
    SPARSE_CELL_ROWS,
    Budget,
    Workload,
    largest_matrix,
    set_budget,
)
from cellsvm.training.contests import Contests, Recipe
from cellsvm.training.global_term import GlobalTerm
from cellsvm.training.notes import Notes, take_notes
from cellsvm.training.pilot import Pilot
from cellsvm.training.session import Session
from cellsvm.training.setup import Setup, folding_for, is_wide, set_up
from cellsvm.training.split import Split, validated_share
from cellsvm.training.wide_pilot import WidePilot, weight_vector_tuples
from cellsvm_schema.config import Config

CELLS_PER_PART = 16
ROUTED_PER_CELL = 2000  # more sampled rows than this would not place the cells any better
FITTING_SHARE = 0.92  # of a time limit; the rest is for assembling


@dataclass(frozen=True)
class Plan:
    config: Config
    encoder: Encoder
    space: Space
    problem: Problem
    router: Router
    folding: Folding
    split: Split
    budget: Budget
    lattice: Lattice
    start: Spot
    cells_search: bool  # whether each cell searches from `start`, or only solves there
    pilot_loss: float | None  # what a cell that only solves can expect, if it is to notice being noisier
    global_term: GlobalTerm | None
    target_limits: tuple[float | None, float | None]
    notes: Notes
    cells_per_part: int = CELLS_PER_PART  # which does not change the model

    @property
    def parts(self) -> int:
        return -(-self.router.count // self.cells_per_part)

    def cells_of(self, part: int) -> range:
        return range(part * self.cells_per_part, min((part + 1) * self.cells_per_part, self.router.count))

    def place(self, rows: Rows) -> Rows:
        """The rows that there is time for, in the model's space."""
        if self.budget.used_share < 1:
            is_used = uniform_draws(rows.identity, self.split.seed, "use") < self.budget.used_share
            rows = rows[is_used | self.split.is_reserved(rows)]
        return replace(rows, features=self.space.place(rows.features))

    def route(self, placed: Rows) -> Iterator[tuple[int, Ints]]:
        """Each part that needs some of a batch of rows, and their positions in it."""
        if self.parts == 1:
            yield 0, np.arange(len(placed))
            return
        routes = self.router.for_training(placed.features, placed.group)
        for part, pairs in positions_by_key(routes.cell // self.cells_per_part):
            rows = routes.row[pairs]
            yield part, rows[np.diff(rows, prepend=-1) > 0]


def plan(survey: Survey, session: Session, started: float | None = None, workers: int | None = None) -> Plan:
    """`started` is when the time limit began to run, by time.time().

    With `workers`, that many processes like this one will fit the parts, and none will hold all the rows.
    """
    setup, threads = set_up(survey), session.pool.threads
    config, features = setup.config, stored_width(setup.sample.features)
    deadline = config.time_limit and (started or time.time()) + FITTING_SHARE * config.time_limit
    held_rows = len(survey.sample) if workers and not config.polish else survey.rows
    matrix = largest_matrix(config, held_rows, features, setup.problem.outputs, threads)
    threads *= workers or 1
    is_loo = folding_for(setup.problem, setup.folding, config, fits_in_memory=True).kind == "leave_one_out"
    factorisations = (1.3 if is_loo else (config.folds + 1) / 2) * max(len(setup.problem.odds), 1)
    workload = Workload(setup.distinct_rows, features, factorisations * (setup.problem.loss == "squared"))
    if isinstance(setup.sample.features, SparseRows):
        workload = replace(workload, cell_rows=SPARSE_CELL_ROWS)
    contests = Contests(setup, set_budget(config, workload, matrix, threads, deadline), session)
    session.control.on_progress(0.05, "choosing features and kernel")
    pilot = (WidePilot if is_wide(config, setup.sample) else Pilot)(contests, survey.encoder.is_indicator)
    recipe, sizing = pilot.choose(), config
    if tuples := is_wide(config, setup.sample) and weight_vector_tuples(setup, recipe.kernel):
        problem, sizing = setup.problem, config.model_copy(update={"cells": "none"})
        outputs = problem.classes - 1 if problem.pairs else problem.outputs  # that a row takes part in
        matrix = largest_matrix(
            sizing, survey.rows, features + 2 * int(tuples), outputs, session.pool.threads
        )
        matrix, workload = min(matrix, SMALL_MATRIX), replace(workload, tuples=tuples * outputs)
    recipe, cells_search = _prepare_search(recipe, contests, is_linear_time=bool(tuples))
    assert recipe.lattice and recipe.spot

    budget = set_budget(sizing, workload, matrix, threads, deadline)
    placed = recipe.space.place(setup.sample.features[: ROUTED_PER_CELL * budget.cells], session.pool)
    halo = 0 if config.polish else budget.halo
    router = fit_router(budget.method, placed, budget.cells, halo, config.random_state, session.control)
    fits_in_memory = (
        min(setup.distinct_rows * budget.used_share, budget.largest_cell) <= budget.largest_matrix
    )
    folding = folding_for(recipe.problem, setup.folding, config, fits_in_memory)
    refines = budget.cells > 1 and config.metric == "auto" and not config.polish
    may_clip = (
        config.scaling == config.gamma == config.C == "auto"
        and not recipe.problem.classes
        and survey.encoder.target
    )
    return Plan(
        config,
        survey.encoder,
        recipe.space,
        recipe.problem,
        router,
        folding,
        _split(setup, recipe, budget, scores_are_free=cells_search or folding.kind != "leave_one_out"),
        budget,
        _lattice_for_cells(recipe, contests, router, placed),
        recipe.spot,
        cells_search,
        recipe.loss if refines and recipe.loss < math.inf else None,
        recipe.global_term,
        limits_of(setup.sample.target) if may_clip else (None, None),
        take_notes(survey, pilot, recipe, budget, cells_search),
    )


def _prepare_search(recipe: Recipe, contests: Contests, is_linear_time: bool) -> tuple[Recipe, bool]:
    """Races on the pilot's cells where racing in every cell would cost too much for what it adds."""
    config, lattice = contests.setup.config, recipe.lattice
    assert lattice
    if len(lattice.gammas.values) == len(lattice.costs.values) == 1:
        return recipe, False
    is_cheap_in_cell = (
        contests.budget.cells == 1 and not recipe.problem.is_quadratic and not recipe.problem.levels
    )
    if config.search == "grid" or is_linear_time:
        return recipe, True
    if is_cheap_in_cell and contests.setup.distinct_rows <= contests.budget.largest_matrix:
        return recipe, True
    return (recipe if recipe.loss < math.inf else contests.race(recipe)), config.refit == "per_fold"


def _split(setup: Setup, recipe: Recipe, budget: Budget, scores_are_free: bool) -> Split:
    audited_only = recipe.space_name == "learned" or recipe.global_term is not None
    rows = math.ceil(setup.distinct_rows * budget.used_share)
    share = validated_share(rows, recipe.problem.outputs, audited_only, scores_are_free)
    return replace(setup.split, validated_share=share)


def _lattice_for_cells(recipe: Recipe, contests: Contests, router: Router, placed: Floats) -> Lattice:
    """Carries the pilot's widths over to the real cells, which are larger. `placed` is from the sample."""
    lattice, config, pilots = recipe.lattice, contests.setup.config, contests.cells(recipe)
    assert lattice
    spread = geometric_mean([cell.spread for cell in pilots])
    if config.polish:  # a global solve needs one gamma for all cells
        return replace(lattice.over(spread), is_relative=False)
    if (
        not contests.history
        or is_wide(config, contests.setup.sample)
        or config.search == "grid"
        or router.kind in ("random", "bootstrap")
    ):
        return lattice
    routes = router.for_training(placed, contests.setup.sample.group[: len(placed)])
    homes = router.for_scoring(np.array([cell.features.mean(axis=0) for cell in pilots])).cell
    members = [routes.row[routes.cell == home] for home in homes]
    return lattice.over(
        spread
        / geometric_mean(
            [typical_distance(placed[rows], contests.backend) for rows in members if len(rows)] or [spread]
        )
    )
