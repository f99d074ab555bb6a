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

from cellsvm.arrays import Doubles, Floats
from cellsvm.backend import Request, Solution
from cellsvm.cpu import linear_algebra
from cellsvm.cpu.ridge import factorise_with_ridge, ridge_solution, ridges
from cellsvm.cpu.sources import Source

LANDMARKS = 256
MOST_FACTOR_VALUES = 1 << 24
LANDMARK_RIDGE = 1e-4
MOST_ITERATIONS = 1000
MARGIN = 0.9  # of tol, for the drift of the running residual


def _nystrom(source: Source) -> Floats:
    count = len(source.points)
    rank = max(min(LANDMARKS, count // 4, MOST_FACTOR_VALUES // count), 1)
    rows, corner = source.first_rows(rank), np.empty((rank, rank), np.float32)
    triangle, _ = factorise_with_ridge(
        corner, np.full(rank, LANDMARK_RIDGE), lambda: np.copyto(corner, rows[:, :rank]), source.pool
    )
    linear_algebra.divide_right(rows.T, triangle)
    return rows


def _preconditioner(request: Request, source: Source, factor: Floats) -> Callable[[Doubles], Floats]:
    """For [fits, outputs, points]."""
    left_over = np.maximum(source.diagonal() - np.einsum("ij,ij->j", factor, factor), 0)
    inverse = (1 / (left_over + np.maximum(ridges(request), LANDMARK_RIDGE))).astype(np.float32)
    scaled = factor.T * np.sqrt(inverse)[:, None]
    whole = scaled.T @ scaled
    middles = []
    for trained in request.folds.trained:
        absent = scaled[~trained]
        middle = np.empty_like(whole)
        own = whole - absent.T @ absent
        middles.append(
            factorise_with_ridge(middle, np.ones(len(whole)), partial(np.copyto, middle, own), source.pool)[0]
        )
    masked = (inverse * request.folds.trained)[:, None]

    def apply(residuals: Doubles) -> Floats:
        weighted: Floats = masked * residuals.astype(np.float32)
        along = (weighted.reshape(-1, weighted.shape[2]) @ factor.T).reshape(*weighted.shape[:2], -1)
        for middle, own in zip(middles, along, strict=True):
            linear_algebra.solve(middle, own.T)
        weighted -= masked * (along.reshape(-1, len(factor)) @ factor).reshape(weighted.shape)
        return weighted

    return apply


def solve_by_gradients(request: Request, source: Source) -> Solution:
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
        factor = _nystrom(source) if factor is None else factor
        precondition = precondition or _preconditioner(request, source, factor)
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
    by_output = scores.swapaxes(0, 1)
    return replace(ridge_solution(request, b.swapaxes(0, 1), by_output), warm_start=(by_output, factor))


def _start(request: Request, source: Source) -> tuple[Doubles, Doubles, Floats | None]:
    """[fits, outputs, points] of b and K b: the best multiple of the last solution or of the guess."""
    y, trained, factor = request.dual.y, request.folds.trained[:, None], None
    if request.previous is not None:
        last, factor = request.previous.warm_start
        b, scores = request.previous.coefficients.swapaxes(0, 1), last.swapaxes(0, 1)
    elif request.guess is not None:
        b = trained * request.guess
        scores = source.multiply(b.reshape(-1, b.shape[2]).astype(np.float32)).reshape(b.shape)
    else:
        return np.zeros((len(trained), *y.shape)), np.zeros((len(trained), *y.shape)), None
    multiple = (np.vecdot(b, y) / np.maximum(np.vecdot(b, scores + ridges(request) * b), 1e-300))[..., None]
    return np.ascontiguousarray(b * multiple), np.ascontiguousarray(scores * multiple), factor
