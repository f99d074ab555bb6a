"""Solves any dual by coordinate descent: warm starts, the duality-gap stop and the bound on work."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.control import Control
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu import descent
from cellsvm.solvers.cpu.descent import (
    HI,
    LO,
    MAX_WORKING_SET,
    RIDGE_ABOVE,
    RIDGE_BELOW,
    UNBOUNDED,
    VECTOR_STEP,
    VIOLATORS,
)
from cellsvm.solvers.cpu.history import Past, best_combination, remembering
from cellsvm.solvers.cpu.kernels import inner_loop
from cellsvm.solvers.cpu.sources import KernelSource, exact_product
from cellsvm.solvers.cpu.vectors import LINE

STEPS_PER_POINT = 250
FEWEST_STEPS = 400_000  # a small problem may take this many, because they are cheap
STEPS_PER_ROUND = 100  # what a round counts for, so that rounds which hardly move also run out
DRIFT = 2e-8  # of the gap, for each unit of the coefficients' norm, from that rounding
FEW_POINTS = 900  # at which that is doubled
SMALLEST_NEIGHBOURHOOD, NEIGHBOURHOOD_SHARE = 512, 1 / 8  # in points, and of all the points
SLACK = 1.5  # times that size, up to which all the candidates make one working set
PATIENCE = 10  # sweeps over the candidates, after which neighbourhoods grow
SHARED_ROUND = 1 << 21  # kernel values in the rows of a working set that is worth sharing among threads
REFRESHES = 4
BOUND_SHARE = 0.3  # with more of its support vectors at the bound, a solution grows with C


Problems = tuple[Doubles, Flags, float, Doubles, Doubles]  # limits, trained, epsilon, b and g


@dataclass(frozen=True)
class WarmStart:
    C: float
    gradients: Doubles  # [outputs, fits, points]
    history: list[Past]  # of a quadratic loss


def solve_by_descent(request: Request, source: KernelSource, control: Control) -> Solution:
    dual, folds = request.dual, request.folds
    shape = (len(dual.y), *folds.trained.shape)
    b, g, limits = np.empty(shape), np.empty(shape), np.empty((4, shape[2]))
    held_out, fitted = np.empty(dual.y.shape), np.empty(dual.y.shape)
    diagonal = np.maximum(source.diagonal(), 1e-12)
    gap, most_steps = -np.inf, shape[1] * max(STEPS_PER_POINT * shape[2], FEWEST_STEPS)
    for output, y in enumerate(dual.y):
        _fill_limits(dual.above[output], dual.below[output], request.C, dual.quadratic, limits)
        _start(request, output, limits, source, b[output], g[output])
        descend = partial(_descend, output, limits, source, diagonal, b[output], g[output], control)
        own_gap, steps = descend(request, most_steps)
        if shape[1] == 1 and request.clipped and own_gap <= request.tol:
            # Clipping hides errors that folds average away but one fit keeps: as much work again on those.
            descend(replace(request, clipped=False), steps)
            own_gap, _ = descend(request, most_steps)
        gap = max(gap, own_gap)
        _fill_scores(y, g[output], folds.fold, held_out[output], fitted[output])
    history = request.previous.warm_start.history if request.previous else []
    history = remembering(history, Past(b, dual.y[:, None] - g)) if dual.quadratic else []
    return Solution(b, held_out, fitted, gap, gap <= request.tol, WarmStart(request.C, g, history))


@inner_loop
def _fill_limits(above: Doubles, below: Doubles, C: float, quadratic: bool, limits: Doubles) -> None:
    lo, hi, ridge_below, ridge_above = limits[LO], limits[HI], limits[RIDGE_BELOW], limits[RIDGE_ABOVE]
    for i in range(len(lo)):
        hi[i] = UNBOUNDED if quadratic else min(C * above[i], UNBOUNDED)
        lo[i] = -UNBOUNDED if quadratic else -min(C * below[i], UNBOUNDED)
    for i in range(len(lo)):
        ridge_above[i] = 0.5 / (C * above[i]) if quadratic else 0
        ridge_below[i] = 0.5 / (C * below[i]) if quadratic else 0


@inner_loop
def _fill_scores(y: Doubles, g: Doubles, fold: Ints, held_out: Doubles, fitted: Doubles) -> None:
    for i in range(len(y)):
        held_out[i], fitted[i] = y[i] - g[max(fold[i], 0), i], y[i]
    for p in range(len(g)):
        for i in range(len(y)):
            fitted[i] -= g[p, i] * (1 / len(g))


def _start(
    request: Request, output: int, limits: Doubles, source: KernelSource, b: Doubles, g: Doubles
) -> None:
    y, last = request.dual.y[output], request.previous
    if last and request.dual.quadratic:
        history = [Past(past.b[output], past.scores[output]) for past in last.warm_start.history]
        start = best_combination(history, y, _ridges(limits, history[0].b))
        b[:], g[:] = start.b, y - start.scores
    elif last:
        warm = last.coefficients[output], last.warm_start.gradients[output]
        _start_from_previous(y, limits, request.C / last.warm_start.C, *warm, b, g)
    else:
        b[:], g[:] = 0, y
        if request.guess is not None:
            _start_from_guess(request, output, limits, source, b, g)


def _ridges(limits: Doubles, b: Doubles) -> Doubles:
    return np.asarray(np.where(b > 0, limits[RIDGE_ABOVE], limits[RIDGE_BELOW]))


@inner_loop
def _start_from_previous(
    y: Doubles, limits: Doubles, ratio: float, last_b: Doubles, last_g: Doubles, b: Doubles, g: Doubles
) -> None:
    """Keeps the last solution or scales it with C; either way its gradient follows with no kernel read."""
    lo, hi, near = limits[LO], limits[HI], ratio * (1 + 1e-9)
    for p in range(len(b)):
        last, own = last_b[p], b[p]
        support = at_bound = 0
        for i in range(len(y)):
            support += last[i] != 0
            at_bound += (last[i] != 0) & ((last[i] * near >= hi[i]) | (last[i] * near <= lo[i]))
        scales = ratio < 1 or at_bound > BOUND_SHARE * support
        factor, reach = (ratio, near) if scales else (1.0, 1.0)
        for i in range(len(y)):
            far = last[i] * reach
            own[i] = hi[i] if far >= hi[i] else lo[i] if far <= lo[i] else last[i] * factor
        for i in range(len(y)):
            g[p, i] = y[i] - factor * (y[i] - last_g[p, i])


def _start_from_guess(
    request: Request, output: int, limits: Doubles, source: KernelSource, b: Doubles, g: Doubles
) -> None:
    """Takes the multiple of the guess, up to 1, with the lowest objective."""
    assert request.guess is not None
    y = request.dual.y[output]
    b[:] = request.folds.trained * np.clip(request.guess[output], limits[LO], limits[HI])
    source.subtract(np.arange(len(y)), b.astype(np.float32), g, np.arange(len(b)))
    curvature = (b * (y - g + _ridges(limits, b) * b)).sum(axis=1)
    slope = b @ y - request.dual.epsilon * np.abs(b).sum(axis=1)
    factor = (np.maximum(slope, 0) / np.maximum(np.maximum(curvature, slope), 1e-300))[:, None]
    b *= factor
    g[:] = y - factor * (y - g)


def _descend(
    output: int,
    limits: Doubles,
    source: KernelSource,
    diagonal: Doubles,
    b: Doubles,
    g: Doubles,
    control: Control,
    request: Request,
    most_steps: int,
) -> tuple[float, int]:
    """Overwrites b and g, a row for each fit. Returns the largest relative gap, and the steps taken."""
    dual, trained = request.dual, request.folds.trained
    y, weight, epsilon = dual.y[output], dual.weight[output], dual.epsilon
    floor, ceiling = (dual.floor[output], dual.ceiling[output]) if request.clipped else (-1e300, 1e300)
    problems, tol = (limits, trained, epsilon, b, g), float(request.tol)
    # Many points average rounding out. A callable kernel's values have no float64 form to differ from.
    rounding = 0.0 if request.kernel.function else DRIFT * (1 + (FEW_POINTS / len(y)) ** 0.5)
    steps_left, refreshes, is_fresh, sweeps = most_steps, REFRESHES, False, 0.0
    while True:
        control.check()
        gap, drift, live, falls = descent.aims(
            y, weight, *problems, floor, ceiling, request.C, tol, rounding, dual.quadratic
        )
        if len(live) and steps_left > 0:
            working, sweep = _working_set(source, diagonal, problems, live, sweeps)
            sweeps += sweep
            steps, changes = _round(source, working, diagonal, problems, live, falls)
            source.subtract(working, changes, g, live)
            is_moving = changes.any() and time.time() < request.deadline
            steps_left = steps_left - steps - STEPS_PER_ROUND * len(live) if is_moving else 0
            is_fresh = False
        elif steps_left > 0 and refreshes and not is_fresh and drift > request.tol:
            g[:] = y - exact_product(source, b)
            refreshes, is_fresh = refreshes - 1, True
        else:
            return float(gap), most_steps - steps_left


def _working_set(
    source: KernelSource, diagonal: Doubles, problems: Problems, live: Ints, sweeps: float
) -> tuple[Ints, float]:
    """Also its share of the candidates, if it is only a neighbourhood of them."""
    points = len(diagonal)
    if points <= VIOLATORS:
        return np.arange(points), 0
    working, gains = descent.candidates(diagonal, *problems, live)
    size = _neighbourhood_size(points, sweeps)
    if len(working) > min(SLACK * size, MAX_WORKING_SET):
        row = source.row(int(gains.argmax()))
        return descent.neighbourhood(working, gains, row, diagonal, size), size / len(working)
    return (np.arange(points) if points <= SLACK * len(working) <= SLACK * size else working), 0


def _round(
    source: KernelSource, working: Ints, diagonal: Doubles, problems: Problems, live: Ints, falls: Doubles
) -> tuple[int, Floats]:
    """The steps that the live fits take on a working set, and their changes. Idle threads take some fits."""
    (block, present), pool = source.block(working), source.pool

    def improve(some: slice) -> tuple[int, Floats]:
        state = source.scratch.take("state", 4, -(-len(working) // LINE) * LINE)
        return descent.descend(
            source.matrix, working, block, present, state, diagonal, *problems, live[some], falls
        )

    if len(live) == 1 or len(working) * len(diagonal) < SHARED_ROUND or not pool.has_idle:
        return improve(slice(None))
    if not present.all():  # threads must not gather rows as they go
        gather = partial(descent.gather_rows, source.matrix, working, block, present)
        pool.slices(
            lambda span: gather(span.start, span.stop), len(working), -(-len(working) // pool.threads)
        )
    steps, changes = zip(*pool.slices(improve, len(live), 1), strict=True)
    return sum(steps), np.concatenate(changes)


def _neighbourhood_size(points: int, sweeps: float) -> int:
    """Steps cost less in a small one, but a round reads whole rows. It grows if progress is slow."""
    size = max(SMALLEST_NEIGHBOURHOOD, points * NEIGHBOURHOOD_SHARE) * (1 + sweeps // PATIENCE)
    return min(int(size // VECTOR_STEP) * VECTOR_STEP, MAX_WORKING_SET)
