"""A machine with one kernel and no cells, whose outputs are all decoded in one pass, in float64.

Imported models have this form, and so do linear and polynomial ones once they are trained.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy  # which loads scipy.sparse on first use

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.checks import finite, require, rows_of, shaped
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool, SerialBlas
from cellsvm.core.resources import memory_size
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.features.scaling import Space
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.linear.decoders import Decoder, DirectDecoder, choose_decoder
from cellsvm.solvers.cpu.products import FEW_ROWS, Products

MOST_OUTPUTS = 1 << 16  # the split decoder numbers them in 16 bits
MOST_SCORES = 1 << 21  # in one call; every pair of classes may have one for each row
SCORES_AT_ONCE = 1 << 16  # that stay in the second-level cache
MOST_ROWS_AT_ONCE = 2048
MET_WHEN_SPLIT = 500
PLAIN_PRODUCT = Kernel("linear", coef0=0.0)


@dataclass(frozen=True)
class FlatMachine(Scorer):
    space: Space
    kernel: Kernel
    vectors: SparseRows
    coefficients: SparseRows  # [vectors, outputs]
    intercept: Doubles
    numbers: Ints | None  # the vectors' positions in the training table, if they are rows of it
    kind: Literal["flat"] = "flat"

    @classmethod
    def of(
        cls,
        space: Space,
        kernel: Kernel,
        vectors: SparseRows,
        coefficients: SparseRows,
        intercept: Doubles,
        numbers: Ints | None,
    ) -> Self:
        """Under the linear kernel, the vectors are summed into one for each output."""
        if kernel.name != "linear":
            return cls(space, kernel, vectors, coefficients, intercept, numbers)
        by_output = coefficients.to_scipy().T
        weights = SparseRows.of_scipy(by_output @ vectors.to_scipy())
        one_each = SparseRows.of_scipy(scipy.sparse.eye_array(len(intercept)))
        return cls(
            space, PLAIN_PRODUCT, weights, one_each, intercept + kernel.coef0 * by_output.sum(axis=1), None
        )

    @property
    def outputs(self) -> int:
        return len(self.intercept)

    @property
    def vectors_met(self) -> float:
        """The split decoder does about the work of a few."""
        return min(len(self.vectors), math.inf if isinstance(self.decoder, DirectDecoder) else MET_WHEN_SPLIT)

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes + self.coefficients.nbytes + self.decoder.nbytes + memory_size(self.space)

    @property
    def rows_at_once(self) -> int | None:
        return MOST_SCORES // self.outputs

    @cached_property
    def decoder(self) -> Decoder:
        return choose_decoder(self.vectors, self.coefficients, self.kernel)

    def scores(self, features: Features, backend: Backend, pool: Pool) -> Doubles:
        return self.scores_at(self.space.place(features, pool), backend, pool)

    def scores_at(self, points: Features, backend: Backend, pool: Pool) -> Doubles:
        """[outputs, points], with each point's scores side by side in memory."""
        decoder, scores = self.decoder, np.empty((len(points), self.outputs))

        def decode(span: slice) -> None:
            scores[span] = self.intercept
            decoder.add(
                SparseRows.of(points if len(points) == span.stop - span.start else points[span]), scores[span]
            )

        with SerialBlas() if isinstance(decoder, DirectDecoder) and len(points) > FEW_ROWS else nullcontext():
            pool.slices(decode, len(points), min(SCORES_AT_ONCE // self.outputs, MOST_ROWS_AT_ONCE))
        return scores.T

    def pulls(self, row: Features, output: int) -> tuple[Ints, Doubles]:
        if self.numbers is None:
            return super().pulls(row, output)
        point, feeds = self.space.place(row), self.coefficients.columns == output
        rows = self.coefficients.owners[feeds]
        values = Products(point).evaluate(self.vectors[rows], self.kernel, np.ones((1, 1)), Pool(1))[0]
        return self.numbers[rows], values * self.coefficients.values[feeds]

    def check(self, features: int, is_sparse: bool) -> None:
        features = self.space.check(features, is_sparse)
        finite("intercepts", self.intercept, None)
        require(0 < self.outputs <= MOST_OUTPUTS, "intercepts")
        rows_of("vectors", self.vectors, features, is_sparse=True)
        rows_of("coefficients", self.coefficients, self.outputs, is_sparse=True)
        require(len(self.coefficients) == len(self.vectors), "coefficients")
        if self.numbers is not None:
            shaped("vectors", self.numbers, len(self.vectors))
        require(self.kernel.name != "callable", "kernel")
        self.kernel.check()


def flattened(expansion: Expansion) -> Expansion | FlatMachine:
    """One cell under one linear or polynomial kernel becomes a flat machine. Anything else stays as it is."""
    if len(expansion.cells) > 1 or expansion.shared:
        return expansion
    cell = expansion.cells[0]
    kernels = {term.kernel for term in cell.terms}
    if len(kernels) != 1 or not (kernel := kernels.pop()).is_polynomial:
        return expansion
    entries = []
    for term in cell.terms:
        outputs, rows = np.nonzero(term.coefficients)
        entries.append((term.coefficients[outputs, rows], term.rows[rows], term.outputs[outputs]))
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    coefficients = scipy.sparse.coo_array(
        (values.astype(np.float64), places), (len(cell.numbers), expansion.outputs)
    )
    vectors, intercept = SparseRows.of(cell.vectors), expansion.intercepts[0]
    return FlatMachine.of(
        expansion.space, kernel, vectors, SparseRows.of_scipy(coefficients), intercept, cell.numbers
    )
