"""Solves any dual by coordinate descent: warm starts, the duality-gap stop and the bound on work."""

import time
from dataclasses import dataclass

import numpy as np

from cellsvm.arrays import Doubles, Flags, Ints
from cellsvm.backend import Request, Solution
from cellsvm.control import Control
from cellsvm.cpu import descent
from cellsvm.cpu.descent import HI, LO, RIDGE_ABOVE, RIDGE_BELOW, UNBOUNDED
from cellsvm.cpu.kernels import inner_loop
from cellsvm.cpu.sources import Source, exact_product

STEPS_PER_POINT = 250
FEWEST_STEPS = 400_000  # a small problem may take this many, because they are cheap
STEPS_PER_ROUND = 100  # what a round counts for, so that rounds which hardly move also run out
OVERSHOOT, GREATEST_FALL = 4, 150  # how far past the goal a round aims, and its limit
MARGIN = 0.95  # a solve aims for this share of tol, which leaves room for float32's rounding
DRIFT = 2e-8  # of the gap, for each unit of the coefficients' norm, from that rounding
REFRESHES = 4
BOUND_SHARE = 0.3  # with more of its support vectors at the bound, a solution grows with C


@dataclass(frozen=True)
class WarmStart:
    C: float
    gradients: Doubles  # [outputs, fits, points]


def solve_by_descent(request: Request, source: Source, control: Control) -> Solution:
    dual, folds = request.dual, request.folds
    shape = (len(dual.y), *folds.trained.shape)
    b, g = np.zeros(shape), np.empty(shape)
    g[:] = dual.y[:, None]
    diagonal = np.maximum(source.diagonal(), 1e-12)
    gap = -np.inf
    limits = np.zeros((shape[1], 4, shape[2]))
    for output, y in enumerate(dual.y):
        _fill_limits(dual.above[output], dual.below[output], request.C, dual.quadratic, folds.trained, limits)
        if last := request.previous:
            warm = last.coefficients[output], last.warm_start.gradients[output]
            _start_from_previous(y, limits, request.C / last.warm_start.C, *warm, b[output], g[output])
        elif request.guess is not None:
            _start_from_guess(request, output, limits, source, b[output], g[output])
        gap = max(gap, _descend(request, output, limits, source, diagonal, b[output], g[output], control))
    held_out = dual.y - g[:, np.maximum(folds.fold, 0), np.arange(shape[2])]
    return Solution(b, held_out, dual.y - g.mean(axis=1), gap, gap <= request.tol, WarmStart(request.C, g))


@inner_loop
def _fill_limits(
    above: Doubles, below: Doubles, C: float, quadratic: bool, trained: Flags, limits: Doubles
) -> None:
    for p in range(len(trained)):
        lo, hi, ridge_below, ridge_above = (
            limits[p, LO],
            limits[p, HI],
            limits[p, RIDGE_BELOW],
            limits[p, RIDGE_ABOVE],
        )
        for i, is_trained in enumerate(trained[p]):
            hi[i] = is_trained * (UNBOUNDED if quadratic else min(C * above[i], UNBOUNDED))
            lo[i] = is_trained * -(UNBOUNDED if quadratic else min(C * below[i], UNBOUNDED))
        for i in range(len(lo) * quadratic):
            ridge_above[i], ridge_below[i] = 0.5 / (C * above[i]), 0.5 / (C * below[i])


@inner_loop
def _start_from_previous(
    y: Doubles, limits: Doubles, ratio: float, last_b: Doubles, last_g: Doubles, b: Doubles, g: Doubles
) -> None:
    """Keeps the last solution or scales it with C; either way its gradient follows with no kernel read."""
    near = ratio * (1 + 1e-9)
    for p in range(len(b)):
        lo, hi, last, own = limits[p, LO], limits[p, HI], last_b[p], b[p]
        support = at_bound = 0
        for i in range(len(y)):
            support += last[i] != 0
            at_bound += (last[i] != 0) & ((last[i] * near >= hi[i]) | (last[i] * near <= lo[i]))
        scales = ratio < 1 or at_bound > BOUND_SHARE * support
        factor, reach = (ratio, near) if scales else (1.0, 1.0)
        for i in range(len(y)):
            far = last[i] * reach
            own[i] = hi[i] if far >= hi[i] else lo[i] if far <= lo[i] else last[i] * factor
            g[p, i] = y[i] - factor * (y[i] - last_g[p, i])


def _start_from_guess(
    request: Request, output: int, limits: Doubles, source: Source, b: Doubles, g: Doubles
) -> None:
    """Takes the multiple of the guess, up to 1, with the lowest objective."""
    assert request.guess is not None
    y = request.dual.y[output]
    b[:] = np.clip(request.guess[output], limits[:, LO], limits[:, HI])
    source.subtract(np.arange(len(y)), b.astype(np.float32), g, np.arange(len(b)))
    ridge = np.where(b > 0, limits[:, RIDGE_ABOVE], limits[:, RIDGE_BELOW])
    curvature = (b * (y - g + ridge * b)).sum(axis=1)
    slope = b @ y - request.dual.epsilon * np.abs(b).sum(axis=1)
    factor = (np.maximum(slope, 0) / np.maximum(np.maximum(curvature, slope), 1e-300))[:, None]
    b *= factor
    g[:] = y - factor * (y - g)


def _descend(
    request: Request,
    output: int,
    limits: Doubles,
    source: Source,
    diagonal: Doubles,
    b: Doubles,
    g: Doubles,
    control: Control,
) -> float:
    """Overwrites b and g, a row for each fit, and returns the largest relative gap."""
    dual = request.dual
    y, epsilon = dual.y[output], dual.epsilon
    floor, ceiling = (dual.floor[output], dual.ceiling[output]) if request.clipped else (-1e300, 1e300)
    cost = np.maximum(request.C * (request.folds.trained @ dual.weight[output]), 1e-300)
    steps_left = len(b) * max(STEPS_PER_POINT * len(y), FEWEST_STEPS)
    goal, refreshes, is_fresh = MARGIN * request.tol, REFRESHES, False
    while True:
        control.check()
        gaps = descent.duality_gaps(y, limits, epsilon, b, g, floor, ceiling) / cost
        live = np.flatnonzero(gaps > goal)
        if len(live) and steps_left > 0:
            # The gain of a step falls as the gap does, or as its square where the loss is linear.
            falls = np.minimum(OVERSHOOT * (gaps / goal) ** (1 if dual.quadratic else 2), GREATEST_FALL)
            steps = _round(source, diagonal, limits, epsilon, b, g, live, falls)
            steps_left = steps_left - steps if steps and time.time() < request.deadline else 0
            is_fresh = False
        elif steps_left > 0 and refreshes and not is_fresh and _may_have_drifted(request, b):
            g[:] = y - exact_product(source, b)
            refreshes, is_fresh = refreshes - 1, True
        else:
            return float(gaps.max())


def _may_have_drifted(request: Request, b: Doubles) -> bool:
    """Whether float32's rounding of the kernel, times these coefficients, can matter at this tolerance."""
    return not request.kernel.function and DRIFT * float(np.vecdot(b, b).max()) ** 0.5 > request.tol


def _round(
    source: Source,
    diagonal: Doubles,
    limits: Doubles,
    epsilon: float,
    b: Doubles,
    g: Doubles,
    live: Ints,
    falls: Doubles,
) -> int:
    """Improves the live fits on one working set. Returns the work done, or 0 if nothing moved."""
    working = descent.choose_working_set(diagonal, limits, epsilon, b, g, live, descent.MAX_WORKING_SET)
    block, present = source.block(working)
    state = source.scratch.take("state", 4, len(working))
    changes = np.empty((len(live), len(working)), np.float32)
    steps = sum(
        descent.descend(
            source.matrix,
            working,
            block,
            present,
            state,
            diagonal,
            limits[p],
            epsilon,
            b[p],
            g[p],
            change,
            falls[p],
        )
        for p, change in zip(live, changes, strict=True)
    )
    source.subtract(working, changes, g, live)
    return steps + STEPS_PER_ROUND * len(live) if changes.any() else 0
