"""What the kernel sources need for sparse rows, and for kernels of products rather than distances."""

from contextlib import nullcontext
from functools import cached_property

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.kernel import Kernel, polynomial
from cellsvm.core.pool import Pool, SerialBlas
from cellsvm.core.sparse_rows import Features, SparseRows, squared_norms
from cellsvm.errors import DataError
from cellsvm.solvers.cpu.kernels import distances_between, to_panels
from cellsvm.solvers.cpu.linear.decoders import choose_decoder
from cellsvm.solvers.cpu.postings import Postings

SMALLEST_TRAINED, LARGEST_TRAINED = 1e-20, 1e30  # the solvers keep kernel values in float32
SMALLEST_KEPT = 1e-12  # products of smaller ones would be slow denormals
MANY_VALUES = 1 << 20  # kernel values, from which it may pay to build a faster decoder
FEW_ROWS = 16  # for which BLAS would not start its threads anyway
TASK_VALUES = 1 << 20


def needs_products(rows: Features, kernel: Kernel) -> bool:
    return not kernel.function and (isinstance(rows, SparseRows) or not kernel.decays)


def uses_distances(rows: Features, kernel: Kernel) -> bool:
    """Whether the kernel's values come from the compiled Euclidean distances between dense rows."""
    return kernel.is_radial and not isinstance(rows, SparseRows)


def own_values(rows: Features, kernel: Kernel) -> Doubles:
    """The kernel matrix's diagonal."""
    return np.ones(len(rows)) if kernel.decays else polynomial(kernel, squared_norms(rows))


def refuse_extremes(rows: Features, kernel: Kernel) -> None:
    """No value of a polynomial kernel exceeds its diagonal's largest."""
    largest = float(own_values(rows, kernel).max())
    if largest > LARGEST_TRAINED or 0 < largest < SMALLEST_TRAINED:
        change = "Lower degree or gamma" if largest > 1 else "Raise gamma or coef0"
        formula = f" of degree {kernel.degree} with gamma={kernel.gamma:g}"
        raise DataError(
            f"The {kernel.name} kernel{formula * (kernel.name != 'linear')} reaches {largest:.0e} on these "
            f"rows, but its largest value must be from {SMALLEST_TRAINED:.0e} to {LARGEST_TRAINED:.0e}. "
            + ("Scale the features." if kernel.name == "linear" else f"{change}, or scale the features.")
        )


def squared_distances(queries: Features, points: Features) -> Floats:
    """[queries, points], of dense rows or of sparse ones."""
    if isinstance(points, SparseRows):
        return np.minimum(Postings(points, for_distances=True).measures(queries), LARGEST_TRAINED).astype(
            np.float32
        )
    panels = to_panels(np.ascontiguousarray(points))
    return distances_between(np.ascontiguousarray(queries), panels)[:, : len(points)]


class Products:
    """Points, with the indexes that they turn out to need."""

    def __init__(self, rows: Features) -> None:
        self.rows = SparseRows.of(rows)

    def fill(self, queries: Features, kernel: Kernel, out: Floats) -> None:
        """Overwrites out[queries, all its columns]."""
        out[: len(queries), len(self.rows) :] = 0
        for span, values in self._postings(kernel).blocks(SparseRows.of(queries), kernel):
            np.maximum(
                values, SMALLEST_KEPT if kernel.is_radial else -np.inf, out=out[span, : len(self.rows)]
            )

    def evaluate(
        self, queries: Features, kernel: Kernel, coefficients: Floats | Doubles, pool: Pool
    ) -> Doubles:
        """[outputs, queries], in float64 throughout."""
        rows, count = SparseRows.of(queries), len(self.rows)
        scores = np.zeros((len(rows), len(coefficients)))
        if kernel.is_polynomial and len(rows) * count > MANY_VALUES:
            choose_decoder(self.rows, SparseRows.of(coefficients.T), kernel, len(rows)).add(rows, scores)
            return scores.T
        postings, exact = self._postings(kernel), coefficients.T.astype(np.float64)

        def add(task: slice) -> None:
            for span, values in postings.blocks(rows[task], kernel):
                scores[task][span] = values @ exact

        with SerialBlas() if len(rows) > FEW_ROWS else nullcontext():
            pool.slices(add, len(rows), max(TASK_VALUES // max(count, 1), 32))
        return scores.T

    def _postings(self, kernel: Kernel) -> Postings:
        return self._for_distances if kernel.is_radial else self._for_products

    @cached_property
    def _for_distances(self) -> Postings:
        return Postings(self.rows, for_distances=True)

    @cached_property
    def _for_products(self) -> Postings:
        return Postings(self.rows, for_distances=False)
