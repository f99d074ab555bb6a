"""Plans a kernel machine that is trained in cells: its space, its cells and where its search starts."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cellsvm.cells.routers import Router, fit_router
from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.rows import Distinct
from cellsvm.core.sparse_rows import SparseRows, stored_width
from cellsvm.features.scaling import Space
from cellsvm.problems.problem import Problem
from cellsvm.search.cell import Folding, typical_distance
from cellsvm.search.lattice import Lattice, Spot
from cellsvm.search.surface import geometric_mean
from cellsvm.training.budget import (
    BLENDED_SINGLE_CELL,
    SMALL_MATRIX,
    SPARSE_CELL_ROWS,
    Budget,
    Workload,
    largest_matrix,
    set_budget,
)
from cellsvm.training.contests import Contests, Recipe
from cellsvm.training.notes import Notes, take_notes
from cellsvm.training.pilot import Pilot
from cellsvm.training.session import Session
from cellsvm.training.setup import Setup, folding_for, is_wide
from cellsvm.training.wide_pilot import WidePilot, weight_vector_tuples

ROUTED_PER_CELL = 2000  # more sampled rows than this would not place the cells any better
PILOT_SHARE = 0.35  # of a time limit


@dataclass(frozen=True)
class Machine:
    name: Literal["radial", "product"]
    space: Space
    problem: Problem
    router: Router
    folding: Folding
    budget: Budget
    lattice: Lattice
    start: Spot
    cells_search: bool = False  # whether each cell searches from `start`, or only solves there
    pilot_loss: float | None = (
        None  # what a cell that only solves can expect, if it is to notice being noisier
    )
    is_learned: bool = False  # whether it has seen the targets of all rows but the audited ones


@dataclass(frozen=True)
class Means:
    """What a job can count on."""

    session: Session
    rows: int
    held_rows: int  # that one process holds at once
    threads: int  # of all the workers
    deadline: float | None
    began: float = field(default_factory=time.time)

    @property
    def pilot_deadline(self) -> float:
        return math.inf if self.deadline is None else self.began + PILOT_SHARE * (self.deadline - self.began)

    def is_late(self) -> bool:
        self.session.control.check()
        return time.time() > self.pilot_deadline


def _workload(setup: Setup, features: int, rivals: int) -> Workload:
    config, problem = setup.config, setup.problem
    is_loo = folding_for(problem, setup.folding, config, fits_in_memory=True).kind == "leave_one_out"
    factorisations = (1.3 if is_loo else (config.folds + 1) / 2) * max(len(problem.odds), 1)
    workload = Workload(
        setup.distinct_rows, features, factorisations * (problem.loss == "squared"), rivals=rivals
    )
    if isinstance(setup.sample.features, SparseRows):
        return replace(workload, cell_rows=SPARSE_CELL_ROWS)
    return (
        replace(workload, single_cell=BLENDED_SINGLE_CELL)
        if rivals or config.kernel == "product"
        else workload
    )


def _lay_cells(setup: Setup, space: Space, budget: Budget, means: Means) -> tuple[Router, Floats, Folding]:
    """Also the sampled rows that placed the cells, in their space."""
    config, session = setup.config, means.session
    placed = space.place(setup.sample.features[: ROUTED_PER_CELL * budget.cells], session.pool)
    halo = 0 if config.polish else budget.halo
    router = fit_router(budget.method, placed, budget.cells, halo, config.random_state, session.pool)
    fits_in_memory = (
        min(setup.distinct_rows * budget.used_share, budget.largest_cell) <= budget.largest_matrix
    )
    return router, placed, folding_for(setup.problem, setup.folding, config, fits_in_memory)


def plan_product(
    setup: Setup, space: Space, kernel: Kernel, ridge: float, means: Means, rivals: int
) -> Machine:
    config, features = setup.config, len(space.origin)
    matrix = largest_matrix(config, means.held_rows, features, 2 * setup.problem.outputs)
    budget = set_budget(config, _workload(setup, features, rivals), matrix, means.threads, means.deadline)
    router, _, folding = _lay_cells(setup, space, budget, means)
    return Machine(
        "product", space, setup.problem, router, folding, budget, Lattice.at(kernel, 0.5 / ridge), (0, 0)
    )


class RadialPlanner:
    """Runs the pilot on some `columns` of the encoded rows. The cells can then be laid for what it found."""

    def __init__(self, setup: Setup, columns: Ints, is_indicator: Flags, means: Means, rivals: int) -> None:
        config, self.whole, self.means, self.columns = setup.config, setup.sample, means, None
        if not isinstance(self.whole.features, SparseRows) and len(columns) < self.whole.features.shape[1]:
            setup = replace(
                setup, sample=replace(self.whole, features=self.whole.features.take(columns, axis=1))
            )
            is_indicator, self.columns = is_indicator[columns], columns
        self.setup, self.features = setup, stored_width(setup.sample.features)
        self.matrix = largest_matrix(config, means.held_rows, self.features, setup.problem.outputs)
        workload = _workload(setup, self.features, rivals)
        budget = set_budget(config, workload, self.matrix, means.threads, means.deadline)
        self.contests = Contests(setup, budget, means.session, means.pilot_deadline)
        self.pilot = (WidePilot if is_wide(config, setup.sample) else Pilot)(self.contests, is_indicator)
        recipe = self.pilot.choose()
        self.tuples = is_wide(config, setup.sample) and weight_vector_tuples(setup, recipe.kernel)
        self.recipe, self.cells_search = _prepare_search(recipe, self.contests, bool(self.tuples))

    def held_out(self) -> tuple[Distinct, Doubles] | None:
        """Some audited rows and their scores, if there are enough of them to go by."""
        if self.recipe.problem.loss != "squared" or not self.contests.is_large:
            return None
        numbers, _, _, scores = self.contests.held_out(self.recipe, audited=True)
        return self.whole.numbered(numbers), scores

    def machine(self, rivals: int) -> tuple[Machine, Notes]:
        """It shares the time with that many `rivals`."""
        setup, recipe, means, matrix = self.setup, self.recipe, self.means, self.matrix
        config, workload = setup.config, _workload(setup, self.features, rivals)
        assert recipe.spot
        if tuples := self.tuples:
            config, problem = config.model_copy(update={"cells": "none"}), setup.problem
            outputs = problem.classes - 1 if problem.pairs else problem.outputs  # that a row takes part in
            matrix = min(
                largest_matrix(config, means.rows, self.features + 2 * int(tuples), outputs), SMALL_MATRIX
            )
            workload = replace(workload, tuples=tuples * outputs)
        budget = set_budget(config, workload, matrix, means.threads, means.deadline)
        router, placed, folding = _lay_cells(setup, recipe.space, budget, means)
        refines = budget.cells > 1 and config.metric == "auto" and not config.polish
        return Machine(
            "radial",
            replace(recipe.space, columns=self.columns),
            recipe.problem,
            router,
            folding,
            budget,
            _lattice_for_cells(recipe, self.contests, router, placed),
            recipe.spot,
            self.cells_search,
            recipe.loss if refines and recipe.loss < math.inf else None,
            recipe.space_name == "learned",
        ), take_notes(self.pilot, recipe, budget, self.cells_search)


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
