"""Solves candidates on a set of cells, and remembers how each did and which did best."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.kernel import Kernel
from cellsvm.search.cell import Cell
from cellsvm.search.judging import point_losses
from cellsvm.search.lattice import Lattice, Spot
from cellsvm.solvers.backend import Request, Solution
from cellsvm_schema.config import Metric

RESAMPLES = 24
ROUNDING_COST = 30  # against as much held-out loss; it grows with the square of C, and with the rows
PATH_VALUES = 1 << 23  # coefficients of one path along C that may be in memory at once


@dataclass(frozen=True)
class Outcome:
    spot: Spot
    loss: float
    gap: float
    converged: bool


@dataclass(frozen=True)
class Fit:
    outcome: Outcome
    solutions: list[list[Solution]]  # for each cell, for each of its blocks


class Trials:
    """Safe to call from several threads; what it chooses does not depend on their order."""

    def __init__(
        self,
        cells: Sequence[Cell],
        lattice: Lattice,
        tol: float,
        metric: Metric | None = None,
        deadline: float = math.inf,
        per_fold: bool = False,
        on_fit: Callable[[int], None] = lambda solved: None,
        level: int | None = None,
    ) -> None:
        self.cells, self.lattice, self.tol, self.metric, self.deadline = cells, lattice, tol, metric, deadline
        self.outcomes: dict[Spot, Outcome] = {}
        self.losses: dict[Spot, Floats] = {}
        self.fold_bests: dict[int, tuple[tuple[float, Spot], Fit]] = {}
        self._best: Fit | None = None
        self._per_fold, self._on_fit, self.level = per_fold, on_fit, level
        self.of_levels: list[Trials] = []
        self._weight = sum(float(cell.weight[cell.scored].sum()) for cell in cells)
        self._lock = threading.Lock()

    @property
    def best(self) -> Fit:
        assert self._best is not None
        return self._best

    @property
    def is_late(self) -> bool:
        return time.time() > self.deadline

    @property
    def is_over(self) -> bool:
        """Whether to propose no more: time is up, or there is nothing to judge by."""
        return self._best is not None and (self.is_late or not self._weight)

    def judge_each_level(self) -> None:
        """From now on each quantile or expectile also ranks the candidates by its own loss."""
        self.of_levels = [
            Trials(self.cells, self.lattice, self.tol, deadline=self.deadline, level=level)
            for level in range(len(self.cells[0].problem.levels))
        ]

    def run(self, spot: Spot, previous: Fit | None = None, looseness: float = 1.0) -> Fit:
        return self._record(*self.solve(spot, previous, looseness))

    def follow(self, gamma: int, path: Sequence[int]) -> None:
        """Runs these places on the C axis in turn, each from the last, while there is time."""
        size = sum(
            block.task.dual.y.size * len(block.folds.trained) for cell in self.cells for block in cell.blocks
        )
        step = 1 if self.deadline < math.inf else max(PATH_VALUES // max(size, 1), 1)
        fit = None
        for start in range(0, len(path), step):
            if self.is_over:
                return
            stretch = path[start : start + step]
            batch = self._batch((gamma, stretch[0]), fit, self.tol)
            solved = self.cells[0].backend.follow(batch, [self.lattice.costs.values[at] for at in stretch])
            for cost, solutions in zip(stretch, solved, strict=True):
                fit = self._record(*self._judge((gamma, cost), solutions, self.tol))

    def _record(self, fit: Fit, losses: Doubles) -> Fit:
        spot = fit.outcome.spot
        for own in self.of_levels:
            own._record(*own._judge(spot, [each for cell in fit.solutions for each in cell], self.tol))
        with self._lock:
            self.outcomes[spot], self.losses[spot] = fit.outcome, losses.astype(np.float32)
            best = self._best
            if (
                best is None
                or spot == best.outcome.spot
                or (fit.outcome.loss, spot) < (best.outcome.loss, best.outcome.spot)
            ):
                self._best = fit
            if self._per_fold:
                self._offer_to_folds(fit, losses)
            self._on_fit(len(self.outcomes))
        return fit

    def solve(self, spot: Spot, previous: Fit | None = None, looseness: float = 1.0) -> tuple[Fit, Doubles]:
        """The fit, and its share of the loss at each scored point. Nothing is recorded."""
        tol = self.tol * looseness
        return self._judge(spot, self.cells[0].backend.solve(self._batch(spot, previous, tol)), tol)

    def _kernels(self, spot: Spot) -> list[Kernel]:
        return [self.lattice.kernel_at(spot, cell.spread) for cell in self.cells]

    def _batch(self, spot: Spot, previous: Fit | None, tol: float) -> list[Request]:
        kernels, cost = self._kernels(spot), self.lattice.costs.values[spot[1]]
        return [
            block.request(
                kernels[c], cost, tol, self.deadline, previous=previous and previous.solutions[c][b]
            )
            for c, cell in enumerate(self.cells)
            for b, block in enumerate(cell.blocks)
        ]

    def _judge(self, spot: Spot, solved: list[Solution], tol: float) -> tuple[Fit, Doubles]:
        kernels = self._kernels(spot)
        remaining = iter(solved)
        solutions = [[next(remaining) for _ in cell.blocks] for cell in self.cells]
        losses = np.concatenate(
            [
                point_losses(*each, self.metric, self.level)
                for each in zip(self.cells, kernels, solutions, strict=True)
            ]
        )
        losses /= self._weight or 1.0
        gap = max((solution.gap for solution in solved), default=0.0)
        # An exact solve's gap is the squared error that rounding adds, which its held-out scores do not show.
        loss = float(losses.sum()) + ROUNDING_COST * gap * self.cells[0].folds.leave_one_out
        return Fit(
            Outcome(spot, loss if math.isfinite(loss) else math.inf, gap, gap <= max(tol, self.tol)),
            solutions,
        ), losses

    def _offer_to_folds(self, fit: Fit, losses: Doubles) -> None:
        (cell,) = self.cells
        for fold, loss in enumerate(
            np.bincount(cell.folds.fold[cell.scored], losses, len(cell.folds.trained))
        ):
            rank = float(loss), fit.outcome.spot
            if fold not in self.fold_bests or rank < self.fold_bests[fold][0]:
                self.fold_bests[fold] = rank, fit


def optimism(losses: Sequence[Floats]) -> float:
    """By what share the winner's loss flatters it, given every candidate's loss at every point.

    Winners are chosen on resamples and scored on the points left out (Tsamardinos et al., 2018).
    """
    table = np.array([row for row in losses if np.isfinite(row).all()])
    if len(table) < 2 or not table.sum(axis=1).min() > 0:
        return 0.0
    is_drawn = np.random.default_rng(0).random((table.shape[1], RESAMPLES), np.float32) < 0.5
    inside = table @ is_drawn.astype(np.float32)
    totals = table.sum(axis=1)
    outside = totals[:, None] - inside
    # Half-samples differ from the whole as the whole differs from the truth.
    chosen = inside.argmin(axis=0), np.arange(RESAMPLES)
    centred = (outside - inside) - (outside - inside)[totals.argmin()]
    return max(float(centred[chosen].mean() / totals.min()), 0.0)
