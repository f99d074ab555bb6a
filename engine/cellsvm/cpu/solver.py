"""Solves any dual by coordinate descent: warm starts, the duality-gap stop and the bound on work."""

import time
from dataclasses import dataclass

import numpy as np

from cellsvm.arrays import Doubles
from cellsvm.backend import Request, Solution
from cellsvm.control import Control
from cellsvm.cpu import descent
from cellsvm.cpu.descent import HI, LO, RIDGE_ABOVE, RIDGE_BELOW, UNBOUNDED
from cellsvm.cpu.kernels import aligned
from cellsvm.cpu.sources import Source

STEPS_PER_POINT = 250
FEWEST_STEPS = 400_000  # a small problem may take this many, because they are cheap
STEPS_PER_ROUND = 100  # what a round counts for, so that rounds which hardly move also run out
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
    for output in range(len(dual.y)):
        limits = _limits(request, output)
        if request.previous is not None:
            _start_from_previous(request, output, limits, b[output], g[output])
        elif request.guess is not None:
            _start_from_guess(request, output, limits, source, b[output], g[output])
        gap = max(gap, _descend(request, output, limits, source, diagonal, b[output], g[output], control))
    held_out = dual.y - g[:, np.maximum(folds.fold, 0), np.arange(shape[2])]
    return Solution(b, held_out, dual.y - g.mean(axis=1), gap, gap <= request.tol, WarmStart(request.C, g))


def _limits(request: Request, output: int) -> Doubles:
    dual, trained = request.dual, request.folds.trained
    above, below = request.C * dual.above[output], request.C * dual.below[output]
    limits = np.zeros((len(trained), 4, len(above)))
    if dual.quadratic:
        limits[:, RIDGE_ABOVE], limits[:, RIDGE_BELOW] = 0.5 / above, 0.5 / below
    limits[:, HI] = trained * (UNBOUNDED if dual.quadratic else np.minimum(above, UNBOUNDED))
    limits[:, LO] = trained * -(UNBOUNDED if dual.quadratic else np.minimum(below, UNBOUNDED))
    return limits


def _start_from_previous(request: Request, output: int, limits: Doubles, b: Doubles, g: Doubles) -> None:
    """Keeps the last solution or scales it with C; either way its gradient follows with no kernel read."""
    assert request.previous is not None
    warm, last = request.previous.warm_start, request.previous.coefficients[output]
    ratio, y = request.C / warm.C, request.dual.y[output]
    bound = np.where(last > 0, limits[:, HI], limits[:, LO])
    at_bound = (last != 0) & (np.abs(last * ratio) >= np.abs(bound) * (1 - 1e-9))
    scales = (ratio < 1) | (at_bound.sum(axis=1) > BOUND_SHARE * np.count_nonzero(last, axis=1))
    factor = np.where(scales, ratio, 1.0)[:, None]
    b[:] = np.where(at_bound & scales[:, None], bound, last * factor)
    g[:] = y - factor * (y - warm.gradients[output])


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
    room = aligned(4 * descent.MAX_WORKING_SET)
    while True:
        control.check()
        gaps = descent.duality_gaps(y, limits, epsilon, b, g, floor, ceiling) / cost
        live = np.flatnonzero(gaps > request.tol)
        if not len(live) or steps_left <= 0:
            return float(gaps.max())
        working = descent.choose_working_set(diagonal, limits, epsilon, b, g, live, descent.MAX_WORKING_SET)
        block, present = source.block(working)
        state = room[: 4 * len(working)].reshape(4, -1)
        changes = np.empty((len(live), len(working)), np.float32)
        for p, change in zip(live, changes, strict=True):
            steps_left -= STEPS_PER_ROUND + descent.descend(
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
            )
        source.subtract(working, changes, g, live)
        if time.time() > request.deadline or not changes.any():
            steps_left = 0
