"""The squared loss by preconditioned conjugate gradients: every fold and output in one matrix product.

The preconditioner is a Nystrom factor U of the kernel plus the diagonal that it leaves. By Woodbury,
(U'U + D)^-1 = D^-1 - D^-1 U' (I + U D^-1 U')^-1 U D^-1, and a held-out point has D^-1 = 0.
The points are in random order, so the first ones serve as landmarks.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, positions_by_key
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu import cholesky, linear_algebra
from cellsvm.solvers.cpu.history import Past, best_combination
from cellsvm.solvers.cpu.kernels import aligned, padded
from cellsvm.solvers.cpu.ridge import Factor, WarmStart, factorise_with_ridge, ridge_solution, ridges
from cellsvm.solvers.cpu.sources import KernelSource
from cellsvm.solvers.cpu.updates import product
from cellsvm.solvers.folds import Folds

LANDMARKS, POINTS_PER_LANDMARK = 256, 8
MOST_FACTOR_VALUES = 1 << 24
LANDMARK_RIDGE = 1e-4
MOST_ITERATIONS = 1000
UNEVENNESS = 0.5  # in the logarithm: a diagonal that has changed more evenly is only rescaled
MARGIN = 0.9  # of tol, for the drift of the running residual


def _nystrom(source: KernelSource) -> Factor:
    count = len(source.points)
    rank = max(min(LANDMARKS, count // POINTS_PER_LANDMARK, MOST_FACTOR_VALUES // count), 1)
    rows, corner = source.first_rows(rank), np.empty((rank, rank), np.float32)
    triangle, _ = factorise_with_ridge(
        corner, np.full(rank, LANDMARK_RIDGE), lambda: np.copyto(corner, rows[:, :rank]), source.pool
    )
    linear_algebra.divide_right(rows.T, triangle)
    left_over = np.maximum(source.diagonal() - np.einsum("ij,ij->j", rows, rows), 0)
    return Factor(_in_whole_panels(rows), _in_whole_panels(rows.T), left_over)


def _in_whole_panels(matrix: Floats) -> Floats:
    wider = aligned(len(matrix), padded(matrix.shape[1]))
    wider[:, : matrix.shape[1]], wider[:, matrix.shape[1] :] = matrix, 0
    return wider


def _preconditioner(
    request: Request, source: KernelSource, factor: Factor
) -> tuple[Callable[[Doubles], Floats], Factor]:
    """For [fits, outputs, points]. The factor comes back with products that the next C may use again."""
    folds, rank, count = request.folds, len(factor.by_landmark), len(source.points)
    inverse = (1 / (factor.left_over + np.maximum(ridges(request), LANDMARK_RIDGE))).astype(np.float32)
    change = None if factor.inverse is None else np.log(inverse / factor.inverse)
    if change is not None and change.std() < UNEVENNESS:
        scale = np.exp(change.mean())
    else:
        scale, factor = (
            1,
            factor._replace(inverse=inverse, grams=_grams(folds, factor.by_point, rank, inverse)),
        )
    assert factor.inverse is not None
    assert factor.grams is not None
    middles = np.empty_like(factor.grams)
    for middle, gram in zip(middles, factor.grams, strict=True):
        factorise_with_ridge(middle, np.ones(rank), partial(np.multiply, gram, scale, middle), source.pool)
    masked = (scale * factor.inverse * folds.trained)[:, None]

    def apply(residuals: Doubles) -> Floats:
        weighted: Floats = masked * residuals.astype(np.float32)
        along = product(weighted.reshape(-1, count), factor.by_point, rank, source.pool).astype(np.float32)
        cholesky.solve_each(middles, along.reshape(len(middles), -1, rank))
        weighted -= masked * product(along, factor.by_landmark, count, source.pool).astype(
            np.float32
        ).reshape(weighted.shape)
        return weighted

    return apply, factor


def _grams(folds: Folds, by_point: Floats, rank: int, inverse: Floats) -> Floats:
    grams = np.zeros((len(folds.trained), rank, rank), np.float32)
    for _, members in positions_by_key(folds.fold + 1):  # the points of a fold are in the same fits
        scaled = by_point[members, :rank]
        scaled *= np.sqrt(inverse[members, None])
        gram = scaled.T @ scaled
        for fit in np.flatnonzero(folds.trained[:, members[0]]):
            grams[fit] += gram
    return grams


def solve_by_gradients(request: Request, source: KernelSource) -> Solution:
    y, ridge, trained = request.dual.y, ridges(request), request.folds.trained[:, None]
    b, scores, factor = _start(request, source)
    weight = request.dual.above[0] * trained
    weight /= np.maximum(weight.sum(axis=2, keepdims=True), 1e-300)
    residual = trained * (y - scores - ridge * b)
    direction, last_size, precondition = np.zeros(b.shape, np.float32), np.ones((*b.shape[:2], 1)), None
    for iteration in range(MOST_ITERATIONS):
        source.pool.control.check()
        is_live = np.vecdot(residual * weight, residual) > MARGIN * request.tol
        if not is_live.any() or (iteration and time.time() > request.deadline):
            break
        if precondition is None:
            precondition, factor = _preconditioner(request, source, factor or _nystrom(source))
        downhill = precondition(residual)
        size = np.vecdot(residual, downhill)[..., None]
        direction *= (size / np.where(last_size != 0, last_size, 1)).astype(np.float32)
        direction += downhill
        moved = np.zeros(b.shape)
        moved[is_live] = source.multiply(direction[is_live])
        pushed = trained * moved + ridge * direction
        curvature = np.vecdot(pushed, direction)
        step = (is_live * np.vecdot(residual, direction) / np.where(curvature > 0, curvature, np.inf))[
            ..., None
        ]
        b += step * direction
        scores += step * moved
        residual -= step * pushed
        last_size = size
    solution = ridge_solution(request, b.swapaxes(0, 1), scores.swapaxes(0, 1))
    return replace(solution, warm_start=WarmStart(solution.warm_start.history, factor))


def _start(request: Request, source: KernelSource) -> tuple[Doubles, Doubles, Factor | None]:
    """[fits, outputs, points] of b and K b, from earlier solutions or from the guess."""
    y, trained, factor = request.dual.y, request.folds.trained, None
    if request.previous is not None:
        history, factor = request.previous.warm_start
    elif request.guess is not None:
        b = trained * request.guess[:, None]
        history = [Past(b, source.multiply(b.reshape(-1, b.shape[2]).astype(np.float32)).reshape(b.shape))]
    else:
        return np.zeros((len(trained), *y.shape)), np.zeros((len(trained), *y.shape)), None
    b, scores = best_combination(history, y[:, None], ridges(request))
    return np.ascontiguousarray(b.swapaxes(0, 1)), np.ascontiguousarray(scores.swapaxes(0, 1)), factor
