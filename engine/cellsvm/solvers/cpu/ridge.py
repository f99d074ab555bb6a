"""The dual of the pure squared loss is a linear system: (K + diag(r)) b = y, for all outputs at once.

With G its inverse, leaving point i out gives the residual b[i] / G[i, i]. The validated points come
last, so only the factor's trailing corner has to be inverted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.control import Control
from cellsvm.core.pool import Pool
from cellsvm.errors import DataError
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu import cholesky, linear_algebra
from cellsvm.solvers.cpu.history import Past, remembering
from cellsvm.solvers.cpu.kernels import padded
from cellsvm.solvers.cpu.sources import CpuPoints, DenseSource, Scratch, fill_matrix
from cellsvm.solvers.folds import NEVER

# Added to the diagonal, in turn, until float32 can factorise it. The gap shows what that costs.
JITTERS = (0, 1e-5, 1e-4, 1e-3, 1e-2)


class Factor(NamedTuple):
    """A Nystrom factor in both layouts, and the diagonal that it leaves of the kernel."""

    by_landmark: Floats
    by_point: Floats
    left_over: Doubles
    inverse: Floats | None = None  # of the diagonal with which `grams` were last computed
    grams: Floats | None = None  # [fits, landmarks, landmarks]


class WarmStart(NamedTuple):
    history: list[Past]  # of [outputs, fits, points]
    factor: Factor | None  # once conjugate gradients have needed it


@njit(cache=True, nogil=True)
def _take_triangle(matrix: Floats, points: Ints, out: Floats) -> None:
    for i in range(len(points)):
        source, later, row = matrix[points[i]], points[i:], out[i, i:]
        for k in range(len(later)):
            row[k] = source[np.uint64(later[k])]


def factorise_with_ridge(
    matrix: Floats, ridge: Doubles, fill: Callable[[], object], pool: Pool
) -> tuple[Floats, Floats]:
    """Has `fill` put a kernel matrix in `matrix`, and returns the factor and the kernel's diagonal."""
    factor = matrix.T[: len(ridge), : len(ridge)]
    diagonal = np.einsum("ii->i", factor)
    for jitter in JITTERS:
        fill()
        own = diagonal.copy()
        diagonal += np.minimum(ridge, 1e30) + jitter * own
        if cholesky.factorise(matrix, len(ridge), pool):
            return factor, own
    raise DataError("The kernel matrix is not positive definite. Use a valid kernel, or a smaller C.")


def _solved(factor: Floats, y: Doubles) -> Floats:
    columns = np.array(y.T, np.float32, order="F")
    linear_algebra.solve(factor, columns)
    return columns


def solve_once(request: Request, points: CpuPoints, scratch: Scratch, pool: Pool) -> Solution:
    """One fit on all points, with leave-one-out scores for those that the folds validate."""
    y, count = request.dual.y, len(points)
    matrix = scratch.take("matrix", padded(count), padded(count))
    scratch.holds = None
    factor, kernel_diagonal = factorise_with_ridge(
        matrix, ridges(request), lambda: fill_matrix(points, request.kernel, matrix, pool), pool
    )
    columns = _solved(factor, y)
    b, held_out = columns.T.astype(np.float64), np.zeros_like(y)
    start = int(np.count_nonzero(request.folds.fold == NEVER))
    if start < count:
        held_out[:, start:] = y[:, start:] - b[:, start:] / cholesky.inverse_diagonal(
            matrix, start, count, pool
        )
    np.einsum("ii->i", factor)[:] = kernel_diagonal
    fitted = linear_algebra.multiply_by_upper(factor, columns).T.astype(np.float64)
    return ridge_solution(request, b[:, None], fitted[:, None], held_out)


def solve_each_fold(request: Request, source: DenseSource, control: Control) -> Solution:
    y, folds, ridge = request.dual.y, request.folds, ridges(request)
    outputs, count = y.shape
    b = np.zeros((outputs, len(folds.trained), count), np.float32)
    for fit, trained in enumerate(map(np.flatnonzero, folds.trained)):
        control.check()
        if len(trained):
            b[:, fit, trained] = _solve_subset(source, trained, y, ridge).T
    return ridge_solution(
        request, b.astype(np.float64), source.multiply(b.reshape(-1, count)).reshape(b.shape)
    )


def _solve_subset(source: DenseSource, points: Ints, y: Doubles, ridge: Doubles) -> Floats:
    block = source.scratch.take("block", len(points), padded(len(points)))
    factor, _ = factorise_with_ridge(
        block, ridge[points], lambda: _take_triangle(source.matrix, points, block), source.pool
    )
    return _solved(factor, y[:, points])


def ridges(request: Request) -> Doubles:
    ridge: Doubles = 0.5 / (request.C * request.dual.above[0])
    return ridge


def ridge_solution(
    request: Request, b: Doubles, scores: Doubles, held_out: Doubles | None = None
) -> Solution:
    """For this loss the unclipped gap is C times the weighted squares of the system's residual."""
    weight = request.dual.above[0] * request.folds.trained
    residual = request.dual.y[:, None] - scores - ridges(request) * b
    gap = float(((weight * residual**2).sum(axis=2) / np.maximum(weight.sum(axis=1), 1e-300)).max())
    if held_out is None:
        held_out = scores[:, np.maximum(request.folds.fold, 0), np.arange(b.shape[2])]
    history = remembering(request.previous.warm_start.history if request.previous else [], Past(b, scores))
    return Solution(b, held_out, scores.mean(axis=1), gap, gap <= request.tol, WarmStart(history, None))
