"""A low-rank (Nystrom) least-squares model of all the rows. Cells then fit what it leaves.

Smooth, noisy data needs more rows to average over than a cell holds; this term has them.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.problems.problem import Problem
from cellsvm.scorers.expansion import Term, sum_terms
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu import linear_algebra
from cellsvm.solvers.cpu.kernels import aligned, padded
from cellsvm.solvers.cpu.ridge import factorise_with_ridge
from cellsvm.solvers.cpu.sources import CpuPoints, fill_between

CENTRES = 768
CENTRE_RIDGE = 1e-4  # keeps the centres' own matrix invertible in float32
ROWS_AT_ONCE = 2048
RIDGE_FACTORS = 10.0 ** np.arange(-2.5, 1.1, 0.5)


@dataclass(frozen=True)
class GlobalTerm:
    vectors: Floats
    numbers: Ints
    term: Term

    def scores(self, points: Floats, backend: Backend) -> Doubles:
        return sum_terms([self.term], self.vectors, points, len(self.term.outputs), backend)


def fit_global_term(rows: Distinct, problem: Problem, kernel: Kernel, ridge: float, pool: Pool) -> GlobalTerm:
    """`rows` are placed and in random order, so the first distinct ones serve as centres."""
    chosen = np.flatnonzero(rows.point_starts())[:CENTRES]
    centres, size = CpuPoints(rows.features[chosen]), len(chosen)
    own = aligned(padded(size), padded(size))
    whitener, _ = factorise_with_ridge(
        own, np.full(size, CENTRE_RIDGE), lambda: fill_between(centres.rows, centres, kernel, own), pool
    )
    linear_algebra.invert_factor(whitener, pool)
    y, root = problem.targets(rows.target), np.sqrt(rows.weight)
    y = (y - (y @ rows.weight / rows.weight.sum())[:, None]) * root

    def moments(span: slice) -> Doubles:
        values = aligned(padded(span.stop - span.start), padded(size))
        fill_between(rows.features[span], centres, kernel, values)
        whitened = values[: span.stop - span.start, :size]
        linear_algebra.multiply_triangle("L", 1.0, whitener, whitened.T)
        whitened *= root[span, None].astype(np.float32)
        return np.vstack([whitened.T @ whitened, y[:, span].astype(np.float32) @ whitened], dtype=np.float64)

    sums = np.zeros((size + len(y), size))
    for start in range(0, len(rows), 8 * ROWS_AT_ONCE):  # a few at a time, to bound memory
        spans = [
            slice(first, min(first + ROWS_AT_ONCE, len(rows)))
            for first in range(start, min(start + 8 * ROWS_AT_ONCE, len(rows)), ROWS_AT_ONCE)
        ]
        sums += sum(pool.map(moments, spans))
    weights = _ridge_by_gcv(sums[:size], sums[size:], float((y**2).sum()), len(rows), ridge)
    coefficients = (weights @ np.tril(whitener)).astype(np.float32)
    return GlobalTerm(
        centres.rows, rows.number[chosen], Term(kernel, np.arange(size), np.arange(len(y)), coefficients)
    )


def _ridge_by_gcv(gram: Doubles, products: Doubles, squares: float, rows: int, ridge: float) -> Doubles:
    """[outputs, centres], with the ridge near `ridge` that generalised cross-validation prefers."""
    spectrum, basis = scipy.linalg.eigh(gram.astype(np.float32), driver="evd", check_finite=False)
    spectrum, along = np.maximum(spectrum, 0).astype(np.float64), products @ basis
    inverse = 1 / (spectrum + np.maximum(ridge * RIDGE_FACTORS, 1e-6 * spectrum[-1])[:, None])
    left = squares - (inverse * (2 - spectrum * inverse)) @ (along**2).sum(axis=0)
    best = np.argmin(left / np.maximum(rows - inverse @ spectrum, 1) ** 2)
    weights: Doubles = (along * inverse[best]) @ basis.T
    return weights
