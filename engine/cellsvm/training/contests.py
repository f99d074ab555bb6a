"""The pilot's instruments: races and duels between recipes, on a few neighbourhoods of the sample."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from cellsvm.cells.tree import some_leaves
from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.features.scaling import Space
from cellsvm.problems.metrics import contest_losses
from cellsvm.problems.problem import Problem
from cellsvm.search.cell import Cell
from cellsvm.search.lattice import Lattice, Spot, lay_lattice
from cellsvm.search.strategies import search_race
from cellsvm.search.trials import Trials
from cellsvm.training.budget import SMALL_MATRIX, Budget
from cellsvm.training.session import Session
from cellsvm.training.setup import Setup, folding_for
from cellsvm_schema.config import Metric

PILOT_ROWS = 448
SHRINKING = 0.25  # the power by which a smaller table's pilot cells are smaller
RACE_CELLS, DUEL_CELLS = 2, 10
LARGE_TABLE = 6000  # rows from which races in the learned space are affordable, and hardly flattered


@dataclass(frozen=True, eq=False)
class Recipe:
    """A way to train, and once raced, its best parameters and their loss."""

    space_name: str
    space: Space
    problem: Problem
    kernel: Kernel
    lattice: Lattice | None = None
    spot: Spot | None = None
    loss: float = math.inf

    def but(self, **changes: object) -> "Recipe":
        """A variation, not yet raced."""
        return replace(self, **{"lattice": None, "spot": None, "loss": math.inf, **changes})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Verdict:
    gain: float  # the share of the holder's loss that the challenger saves
    certainty: float  # that gain in standard errors


@dataclass
class Contests:
    setup: Setup
    budget: Budget
    session: Session
    deadline: float
    history: list[tuple[Recipe, Trials]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.backend = self.session.backend(self.budget.largest_matrix)
        self.is_large = self.setup.distinct_rows > LARGE_TABLE
        self._scale = min(max(round((self.setup.distinct_rows / 4000) ** 0.4), 1), 6)
        self._leaves: list[Ints] = []
        self._cells: dict[tuple[object, ...], list[Cell]] = {}
        self._held: dict[tuple[Recipe, bool], tuple[Ints, Doubles, Doubles, Doubles]] = {}

    def is_late(self) -> bool:
        self.session.control.check()
        return time.time() > self.deadline

    def draw_leaves(self, space: Space) -> None:
        """Neighbourhoods in `space`, or random rows for random cells. Those with mixed targets go first."""
        sample, rng = self.setup.sample, np.random.default_rng(self.setup.config.random_state)
        affordable = int(PILOT_ROWS * min(len(sample) / LARGE_TABLE, 1) ** SHRINKING)
        size = min(affordable, self.budget.largest_matrix, self.budget.largest_cell)
        count, pool = DUEL_CELLS * self._scale, self.session.pool
        if len(sample) <= min(1.5 * size, self.budget.largest_matrix) and self.budget.cells == 1:
            leaves = [np.arange(len(sample))]
        elif self.budget.method not in ("random", "bootstrap") or self.setup.config.polish:
            leaves = some_leaves(space.place(sample.features, pool), size, 4 * count, rng, pool)
        else:
            leaves = np.array_split(
                np.arange(min(len(sample), count * size)), min(count, -(-len(sample) // size))
            )
        leaves.sort(
            key=lambda rows: (
                -min(int(np.count_nonzero(sample.target[rows] != np.median(sample.target[rows]))), size // 50)
            )
        )
        if len(leaves) > 1 or not self._leaves:
            self._leaves, self._cells, self._held = leaves[:count], {}, {}

    def draw_at_random(self, size: int) -> None:
        self._leaves, self._cells, self._held = [np.arange(min(size, len(self.setup.sample)))], {}, {}

    def cells(self, recipe: Recipe, for_duel: bool = False) -> list[Cell]:
        """A race scores every row of a few cells. A duel scores the audited rows of more."""
        key = id(recipe.space), recipe.problem, for_duel
        if key not in self._cells:
            is_small = len(self._leaves[0]) <= SMALL_MATRIX
            folding = folding_for(recipe.problem, self.setup.folding, self.setup.config, is_small)
            self._cells[key] = []
            for leaf in self._leaves[: None if for_duel else RACE_CELLS * self._scale]:
                rows = self.setup.sample[leaf]
                rows = replace(rows, features=recipe.space.place(rows.features))
                wanted = self.setup.split.is_audited(rows) if for_duel else np.ones(len(rows), bool)
                self._cells[key].append(Cell(rows, wanted, recipe.problem, folding, self.backend))
        return self._cells[key]

    def laid(self, recipe: Recipe) -> Recipe:
        """With its lattice, at the lattice's start."""
        if recipe.lattice:
            return recipe
        lattice = lay_lattice(self.setup.config, recipe.kernel, recipe.problem, self.cells(recipe)[0])
        return replace(recipe, lattice=lattice, spot=lattice.start)

    def trials(self, recipe: Recipe, for_duel: bool = False) -> Trials:
        assert recipe.lattice
        config = self.setup.config
        metric = None if config.metric == "auto" or for_duel else config.metric
        return Trials(self.cells(recipe, for_duel), recipe.lattice, config.tol, metric, self.deadline)

    def race(self, recipe: Recipe, only_start: bool = False) -> Recipe:
        recipe = self.laid(recipe)
        trials = self.trials(recipe)
        assert recipe.spot
        if only_start:
            trials.run(recipe.spot)
        else:
            search_race(trials, self.session.pool, recipe.spot)
        self.history.append((recipe, trials))
        return replace(recipe, spot=trials.best.outcome.spot, loss=trials.best.outcome.loss)

    def duel(
        self, challenger: Recipe, holder: Recipe, metric: Metric | None = None, audited: bool = True
    ) -> Verdict:
        """Compares two raced recipes row by row. `audited` is for what was learned from the other rows."""
        held = [self.held_out(recipe, audited) for recipe in (challenger, holder)]
        common = np.intersect1d(held[0][0], held[1][0], return_indices=True)[1:]
        losses = []
        for recipe, (_, target, weight, scores), rows in zip((challenger, holder), held, common, strict=True):
            if len(rows) < 2:
                return Verdict(0.0, 0.0)
            losses.append(
                weight[rows]
                * contest_losses(recipe.problem, metric, target[rows], scores[:, rows], weight[rows])
            )
        saved = losses[1] - losses[0]
        return Verdict(
            float(saved.sum() / (losses[1].sum() or 1)),
            float(saved.mean() / (saved.std() or 1) * len(saved) ** 0.5),
        )

    def unexplained(self, recipe: Recipe) -> float:
        """The share of the targets' variance that a raced recipe leaves."""
        _, target, _, scores = self.held_out(recipe, audited=False)
        variance = recipe.problem.targets(self.setup.sample.target[:PILOT_ROWS]).var(axis=1).sum()
        left = np.square(scores - recipe.problem.targets(target)).sum() / max(len(target), 1)
        return float(left / variance) if variance else 1.0

    def held_out(self, recipe: Recipe, audited: bool) -> tuple[Ints, Doubles, Doubles, Doubles]:
        """Row numbers, targets, weights and scores."""
        if (recipe, audited) not in self._held:
            assert recipe.lattice and recipe.spot
            trials = self.trials(recipe, audited)
            raced = [
                own.best
                for _, own in self.history
                if own.cells is trials.cells and own.lattice is recipe.lattice
            ]
            fit = raced[-1] if raced else trials.solve(recipe.spot)[0]
            pieces = []
            for cell, solutions in zip(trials.cells, fit.solutions, strict=True):
                rows = np.flatnonzero(cell.scored[cell.point])
                scores = cell.held_out(recipe.lattice.kernel_at(recipe.spot, cell.spread), solutions)
                pieces.append(
                    (
                        cell.rows.number[rows],
                        cell.rows.target[rows],
                        cell.rows.weight[rows],
                        scores[:, cell.point[rows]],
                    )
                )
            numbers, target, weight, scores = (
                np.concatenate(column, axis=-1) for column in zip(*pieces, strict=True)
            )
            self._held[recipe, audited] = numbers, target, weight, scores
        return self._held[recipe, audited]
