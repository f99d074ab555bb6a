"""Solves any dual under a linear or low-degree polynomial kernel on a weight vector, in linear time."""

import time
from dataclasses import dataclass

import numpy as np

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.core.control import Control
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import Features
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu.kernels import aligned
from cellsvm.solvers.cpu.linear import weight_loops as loops
from cellsvm.solvers.cpu.linear.design import Design, tuples_per_row
from cellsvm.solvers.cpu.linear.narrow_ridge import solve_narrow_ridge

LANES = 8
STEPS_PER_GREEDY_STEP = 4
# A gap of tol per unit of cost says little where few rows have any loss, as with a rare class or a
# separable one. So the gap must also be under this many times tol, as a share of the objective.
RELATIVE = 10.0
EPOCHS, FEWEST_VISITS, VISITS_PER_SWEEP = 400, 5_000_000, 100  # the bound on work
OVERSHOOT, GREATEST_FALL = 0.7, 10  # how far below the goal sweeps aim, and their limit between surveys
REACH = 2.0  # times a typical move: a row that is farther than this from moving is set aside
# From nothing, descent is quick only up to about this C times a row's squared norm. A larger C is
# reached in stages, until the coefficients' norm times that squared norm would make float32 show.
EASY_COST, STAGE, LARGEST_SIZE = 30.0, 10.0, 5e5
STAGE_TOL = 0.001
ORDERLY_GAP = 0.003  # a stage that is cut short is kept if it came this close


def suits_weights(request: Request, rows: Features) -> bool:
    """A step on a kernel matrix costs a value for each row, but gains several times as much."""
    tuples = None if request.folds.leave_one_out else tuples_per_row(rows, request.kernel)
    return tuples is not None and (request.kernel.degree == 1 or STEPS_PER_GREEDY_STEP * tuples <= len(rows))


def solve_by_weights(request: Request, design: Design, pool: Pool) -> Solution:
    dual, folds = request.dual, request.folds
    if dual.is_ridge and design.is_narrow:
        return solve_narrow_ridge(request, design, pool.control)
    fits, count = folds.trained.shape
    b, held_out, sums = np.empty((len(dual.y), fits, count)), np.zeros(dual.y.shape), np.zeros(dual.y.shape)
    reached = np.empty((len(dual.y), fits))

    def solve_output(output: int) -> float:
        gap = 0.0
        for first in range(0, fits, LANES):
            some = slice(first, first + LANES)
            descent = _Descent(request, design, output, folds.trained[some], pool.control)
            reached[output, some], own_gap = descent.solve(*_start(request, output, some))
            loops.finish(
                descent.state,
                descent.scores,
                folds.fold - first,
                b[output, some],
                held_out[output],
                sums[output],
            )
            gap = max(gap, own_gap)
        return gap

    gap = max(pool.map(solve_output, range(len(dual.y))))
    return Solution(b, held_out, sums / fits, gap, gap <= request.tol, warm_start=reached)


def _start(request: Request, output: int, fits: slice) -> tuple[Doubles, float]:
    """[fits, rows] of coefficients, and the C that they are for. With no fits, there are none yet."""
    if request.previous:
        return request.previous.coefficients[output, fits], request.previous.warm_start[output, fits.start]
    if request.guess is not None:
        return np.tile(request.guess[output], (len(request.folds.trained[fits]), 1)), request.C
    return np.zeros((0, len(request.points))), 0.0


def _doubles(*shape: int) -> Doubles:
    return aligned(*shape[:-1], 2 * shape[-1]).view(np.float64)


@dataclass
class _Descent:
    """One output's fits, up to LANES of them."""

    request: Request
    design: Design
    output: int
    trained: Flags
    control: Control

    def __post_init__(self) -> None:
        (self.fits, count), dual = self.trained.shape, self.request.dual
        self.shape = (0,) * (1 if self.fits == 1 else LANES)
        lanes = len(self.shape)
        self.state, self.scores = _doubles(count, loops.NUMBERS + lanes), _doubles(count, lanes)
        self.w, self.totals = _doubles(self.design.width + 1, lanes), np.empty((2, lanes))
        self.active = np.empty(count + 1, np.int64)
        self.problem = self.design.shared, self.state, self.w, float(dual.epsilon), dual.quadratic
        self.weight = np.maximum([dual.weight[self.output] @ own for own in self.trained], 1e-300)
        self.visits_left = max(EPOCHS * count, FEWEST_VISITS)

    def solve(self, b: Doubles, last_C: float) -> tuple[float, float]:
        """Leaves the solution in `state` and `scores`. Returns the C that it is for, and its largest gap."""
        request, norm = self.request, float(self.design.norms.mean())
        easy = EASY_COST / (norm * float(request.dual.weight[self.output].mean()))
        if not request.previous and last_C > STAGE * easy:  # a guess is too rough to skip the stages
            b, last_C = b * (easy / last_C), easy
        while True:
            C = min(request.C, max(1.001 * STAGE * last_C, easy))
            start = b * (C / last_C) if len(b) else b  # too large a w is mended sooner than too small a one
            if last_C < C and np.vecdot(start, start).max(initial=0) ** 0.5 * norm > LARGEST_SIZE:
                break
            self._begin(start, C)
            gap = self._descend(C, request.tol if C == request.C else max(request.tol, STAGE_TOL))
            # Cut short, descent leaves w in disorder, and the solution for a smaller C serves better.
            if self.visits_left <= 0 and gap > max(request.tol, ORDERLY_GAP) and len(b):
                break
            if C == request.C:
                return C, gap
            b, last_C = np.ascontiguousarray(self.state[:, loops.NUMBERS :][:, : self.fits].T), C
            if self.visits_left <= 0:
                break
        self._begin(b, request.C)
        self.visits_left = 0
        return min(last_C, request.C), self._descend(request.C, request.tol)

    def _begin(self, b: Doubles, C: float) -> None:
        dual, design, output = self.request.dual, self.design, self.output
        numbers = dual.y[output], design.norms, design.own, dual.above[output], dual.below[output]
        self.w[:] = 0
        loops.begin(
            design.shared, numbers, self.trained, b, C, dual.quadratic, self.state, self.w, self.shape
        )

    def _descend(self, C: float, tol: float) -> float:
        """Returns the largest gap per unit of cost."""
        totals, reach, cost = self.totals, 1.0, C * self.weight
        while True:
            live = loops.survey(*self.problem, reach, self.scores, self.active, totals, self.shape)
            gaps, objectives = totals[:, : self.fits].copy()
            goal = tol * np.minimum(cost, RELATIVE * objectives) + 1e-300
            if (gaps <= goal).all() or self.visits_left <= 0 or not live:
                return float((gaps / cost).max())
            aim = np.maximum(OVERSHOOT * goal, gaps / GREATEST_FALL)
            self.visits_left -= len(self.state)
            while True:
                self.control.check()
                met, seed = live, self.visits_left
                live = loops.sweep(*self.problem, reach, self.active[:live], seed, totals, self.shape)
                reach = REACH * (float(totals[1].max()) / met) ** 0.5
                self.visits_left = seed - met - VISITS_PER_SWEEP if time.time() < self.request.deadline else 0
                if self.visits_left <= 0 or not live or (totals[0, : self.fits] <= aim).all():
                    break
