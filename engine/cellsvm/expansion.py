"""A fitted kernel machine: for each cell an intercept and terms, and terms that every row gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cellsvm.arrays import Doubles, Floats, Ints
from cellsvm.backend import Backend, Points
from cellsvm.cells.routers import Router
from cellsvm.kernel import Kernel, KernelFunction
from cellsvm.pool import Pool

ROUTES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Term:
    kernel: Kernel
    rows: Ints  # positions among the vectors
    outputs: Ints  # the scores that it adds to
    coefficients: Floats  # [outputs, rows]

    def renumbered(self, positions: Ints) -> "Term":
        return replace(self, rows=positions[self.rows])


@dataclass(frozen=True)
class CellModel:
    intercept: Doubles  # [outputs]
    terms: list[Term]

    def renumbered(self, positions: Ints) -> "CellModel":
        return CellModel(self.intercept, [term.renumbered(positions) for term in self.terms])


@dataclass(frozen=True)
class Expansion:
    vectors: Floats  # the training rows that some term uses, each once, in the model's space
    numbers: Ints  # their positions in the training table
    router: Router
    cells: list[CellModel]
    shared: list[Term]
    kind: Literal["kernels"] = "kernels"

    @property
    def nbytes(self) -> int:
        per_row = 2 * self.vectors.itemsize * self.vectors.shape[1] + 8
        return self.vectors.nbytes + sum(
            len(term.rows) * per_row + term.coefficients.nbytes for term in self.terms
        )

    @property
    def outputs(self) -> int:
        return len(self.cells[0].intercept)

    @property
    def terms(self) -> list[Term]:
        return [*self.shared, *(term for cell in self.cells for term in cell.terms)]

    @property
    def vectors_met(self) -> float:
        """About how many kernel values scoring one row takes."""
        in_cells = sum(len(term.rows) for cell in self.cells for term in cell.terms)
        shared = sum(len(term.rows) for term in self.shared)
        return shared + in_cells / (1 if self.router.votes else len(self.cells))

    def with_function(self, function: KernelFunction) -> "Expansion":
        kernel = Kernel("callable", function=function)
        cells = [
            CellModel(cell.intercept, [replace(term, kernel=kernel) for term in cell.terms])
            for cell in self.cells
        ]
        return replace(self, cells=cells)

    def scores(self, points: Floats, backend: Backend, pool: Pool) -> Doubles:
        """[outputs, points]: the shared terms plus the mean of the cells that the router names."""
        scores = self._sum(CellModel(np.zeros(self.outputs), self.shared), points, backend)
        if len(self.cells) == 1:
            return scores + self._sum(self.cells[0], points, backend)
        step = max(ROUTES_AT_ONCE // (len(self.cells) if self.router.votes else 1), 1)
        for start in range(0, len(points), step):
            scores[:, start : start + step] += self._vote(points[start : start + step], backend, pool)
        return scores

    def _vote(self, points: Floats, backend: Backend, pool: Pool) -> Doubles:
        routes = self.router.for_scoring(points)
        members = [(self.cells[cell], routes.row[pairs]) for cell, pairs in routes.by_cell()]
        votes = pool.map(lambda member: self._sum(member[0], points[member[1]], backend), members)
        total = np.zeros((self.outputs, len(points)))
        for (_, rows), vote in zip(members, votes, strict=True):
            total[:, rows] += vote
        return total / np.bincount(routes.row, minlength=len(points))

    def _sum(self, cell: CellModel, points: Floats, backend: Backend) -> Doubles:
        scores = np.repeat(cell.intercept[:, None], len(points), axis=1)
        for term in cell.terms:
            if id(term) not in self._loaded:
                self._loaded[id(term)] = backend.load(self.vectors[term.rows])
            scores[term.outputs] += backend.evaluate(
                points, self._loaded[id(term)], term.kernel, term.coefficients
            )
        return scores

    @cached_property
    def _loaded(self) -> dict[int, Points]:
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}


def sum_terms(
    terms: Sequence[Term], vectors: Floats, queries: Floats, outputs: int, backend: Backend
) -> Doubles:
    """[outputs, queries], for terms that are evaluated once."""
    scores = np.zeros((outputs, len(queries)))
    for term in terms:
        scores[term.outputs] += backend.evaluate(
            queries, backend.load(vectors[term.rows]), term.kernel, term.coefficients
        )
    return scores
