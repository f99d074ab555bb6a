"""Solves any dual under a linear or low-degree polynomial kernel on a weight vector, in linear time."""

import threading
import time
from dataclasses import dataclass

import numpy as np
from numba import njit

from cellsvm.arrays import Doubles, Flags, Ints
from cellsvm.backend import Request, Solution
from cellsvm.control import Control
from cellsvm.cpu import weight_loops as loops
from cellsvm.cpu.kernels import aligned
from cellsvm.cpu.keys import Numbering
from cellsvm.cpu.tuples import EVEN, has_keys, tuple_counts, tuples_of
from cellsvm.kernel import Kernel
from cellsvm.pool import Pool
from cellsvm.sparse_rows import Features, SparseRows

LANES = 8
STEPS_PER_GREEDY_STEP = 4
MOST_TUPLES = 1500  # in a typical row; with more, kernel rows are the cheaper way
# A gap of tol per unit of cost says little where few rows have any loss, as with a rare class or a
# separable one. So the gap must also be under this many times tol, as a share of the objective.
RELATIVE = 10.0
EPOCHS, FEWEST_VISITS, VISITS_PER_SWEEP = 400, 5_000_000, 100  # the bound on work
OVERSHOOT, GREATEST_FALL = 0.7, 30  # how far below the goal sweeps aim, and their limit between surveys
REACH = 2.0  # times a typical move: a row that is farther than this from moving is set aside
BOUND_SHARE = 0.3  # with more of its support vectors at the bound, a solution grows with C


def tuples_per_row(rows: Features, kernel: Kernel) -> float | None:
    """None where a weight vector does not suit this kernel on these rows."""
    if not kernel.is_polynomial or not has_keys(rows.shape[1], kernel.degree):
        return None
    lengths = rows.lengths if isinstance(rows, SparseRows) else np.count_nonzero(rows, axis=1)
    tuples = float(tuple_counts(lengths, kernel.degree).mean())
    return tuples if kernel.degree == 1 or tuples <= MOST_TUPLES else None


def suits_weights(request: Request, rows: Features) -> bool:
    """A step on a kernel matrix costs a value for each row, but gains several times as much."""
    tuples = None if request.folds.leave_one_out else tuples_per_row(rows, request.kernel)
    return tuples is not None and (request.kernel.degree == 1 or STEPS_PER_GREEDY_STEP * tuples <= len(rows))


@dataclass(frozen=True)
class Design:
    """Explicit features whose products are the kernel."""

    shared: loops.Design  # those that several rows have
    width: int
    norms: Doubles
    own: Doubles  # the part of each norm that comes from the other features

    @classmethod
    def of(cls, rows: Features, kernel: Kernel) -> "Design":
        tuples = tuples_of(SparseRows.of(rows), kernel, EVEN)
        numbering, numbers = Numbering.of(tuples.columns)
        return cls(*_share(tuples.starts, numbers, tuples.values, len(numbering)))


class Designs(threading.local):
    """Each thread's last design, which the next C on its path needs again."""

    _last: tuple[Features, Kernel, Design] | None = None

    def of(self, rows: Features, kernel: Kernel) -> Design:
        if self._last is None or self._last[0] is not rows or self._last[1] != kernel:
            self._last = None
            self._last = rows, kernel, Design.of(rows, kernel)
        return self._last[2]


@njit(cache=True, nogil=True)
def _share(
    starts: Ints, numbers: Ints, values: Doubles, width: int
) -> tuple[loops.Design, int, Doubles, Doubles]:
    places = np.zeros(width, np.int32)
    for number in numbers:
        places[number] += 1
    shared = entries = 0
    for number in range(width):
        count = places[number]
        places[number] = shared if count > 1 else -1
        shared, entries = shared + (count > 1), entries + count * (count > 1)
    own_starts, norms, own = (
        np.zeros(len(starts), np.int64),
        np.zeros(len(starts) - 1),
        np.zeros(len(starts) - 1),
    )
    features, amounts, kept = np.empty(entries + 1, np.uint32), np.empty(entries + 1, np.float32), 0
    for row in range(len(norms)):
        norm = alone = 0.0
        for k in range(starts[row], starts[row + 1]):
            place = places[numbers[k]]
            features[kept], amounts[kept] = place, values[k]
            kept += place >= 0
            norm, alone = norm + values[k] ** 2, alone + (place < 0) * values[k] ** 2
        own_starts[row + 1], norms[row], own[row] = kept, max(norm, 1e-100), alone
    return (own_starts, features, amounts), shared, norms, own


def solve_by_weights(request: Request, design: Design, pool: Pool) -> Solution:
    dual, folds = request.dual, request.folds
    fits, count = folds.trained.shape
    b, held_out, score_sums = (
        np.empty((len(dual.y), fits, count)),
        np.zeros(dual.y.shape),
        np.zeros(dual.y.shape),
    )

    def solve_output(output: int) -> float:
        start, gap = _start(request, output), 0.0
        for first in range(0, fits, LANES):
            some = slice(first, first + LANES)
            state, scores, own_gap = _descend(
                request, design, output, folds.trained[some], start[some], pool.control
            )
            loops.finish(
                state, scores, folds.fold - first, b[output, some], held_out[output], score_sums[output]
            )
            gap = max(gap, own_gap)
        return gap

    gap = max(pool.map(solve_output, range(len(dual.y))))
    return Solution(b, held_out, score_sums / fits, gap, gap <= request.tol, warm_start=request.C)


def _start(request: Request, output: int) -> Doubles:
    """[fits, rows] of coefficients, or [0, rows] to start from none."""
    dual, shape = request.dual, request.folds.trained.shape
    if request.previous is None:
        return (
            np.zeros((0, shape[1]))
            if request.guess is None
            else np.tile(request.guess[output], (shape[0], 1))
        )
    last, last_C = request.previous.coefficients[output], request.previous.warm_start
    if dual.quadratic or last_C == request.C:
        return last if last_C <= request.C else last * (request.C / last_C)
    at_bound = np.count_nonzero(
        np.abs(last[0])
        >= (1 - 1e-9) * last_C * np.where(last[0] > 0, dual.above[output], dual.below[output]) + 1e-300
    )
    scales = last_C > request.C or at_bound > BOUND_SHARE * np.count_nonzero(last[0])
    return last * (request.C / last_C) if scales else last


def _doubles(*shape: int) -> Doubles:
    return aligned(*shape[:-1], 2 * shape[-1]).view(np.float64)


def _descend(
    request: Request, design: Design, output: int, trained: Flags, start: Doubles, control: Control
) -> tuple[Doubles, Doubles, float]:
    """The rows' states, their scores in each lane, and the largest gap per unit of cost."""
    dual, (fits, count) = request.dual, trained.shape
    shape = (0,) * (1 if fits == 1 else LANES)
    state, scores = _doubles(count, loops.NUMBERS + 2 * len(shape)), _doubles(count, len(shape))
    w, totals, active = (
        _doubles(design.width + 1, len(shape)),
        np.empty((2, len(shape))),
        np.empty(count + 1, np.int64),
    )
    w[:] = 0
    numbers = dual.y[output], design.norms, design.own, dual.above[output], dual.below[output]
    loops.begin(design.shared, numbers, trained, start, request.C, dual.quadratic, state, w, shape)
    problem = design.shared, state, w, float(dual.epsilon), dual.quadratic
    cost = np.maximum(request.C * (trained @ dual.weight[output]), 1e-300)
    visits_left, reach = max(EPOCHS * count, FEWEST_VISITS), 1.0
    while True:
        live = loops.survey(*problem, reach, scores, active, totals, shape)
        gaps, objectives = totals[:, :fits].copy()
        goal = request.tol * np.minimum(cost, RELATIVE * objectives) + 1e-300
        if (gaps <= goal).all() or visits_left <= 0 or not live:
            return state, scores, float((gaps / cost).max())
        aim, visits_left = np.maximum(OVERSHOOT * goal, gaps / GREATEST_FALL), visits_left - count
        while True:
            control.check()
            met = live
            live = loops.sweep(*problem, reach, active[:live], visits_left, totals, shape)
            reach = REACH * (float(totals[1].max()) / met) ** 0.5
            visits_left = visits_left - met - VISITS_PER_SWEEP if time.time() < request.deadline else 0
            if visits_left <= 0 or not live or (totals[0, :fits] <= aim).all():
                break
