"""A fitted kernel machine: for each cell an intercept and terms, and terms that every row gets.

Each cell has its own copy of its vectors, so that it can be stored and loaded without the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Annotated, Literal, Self

import numpy as np

from cellsvm.cells.routers import Router, check_router, fit_router
from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.checks import distinct_positions, finite, require, rows_of, shaped
from cellsvm.core.kernel import Kernel, KernelFunction
from cellsvm.core.lazy_records import LazyRecords, lazy, runs_of
from cellsvm.core.pool import Pool
from cellsvm.core.resources import memory_size
from cellsvm.core.sparse_rows import SKETCH_WIDTH, Features
from cellsvm.features.scaling import Space
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend, Points
from cellsvm.solvers.cpu.sources import CpuPoints, kernel_row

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
class Support:
    """Terms, with the vectors that they use."""

    vectors: Features  # training rows, in the model's space
    numbers: Ints  # their positions in the training table
    terms: list[Term]

    @classmethod
    def among(cls, vectors: Floats, numbers: Ints, terms: Sequence[Term]) -> Self:
        """Keeps only the vectors that some term uses."""
        is_used = np.zeros(len(numbers), bool)
        for term in terms:
            is_used[term.rows] = True
        used, positions = np.flatnonzero(is_used), np.cumsum(is_used) - 1
        return cls(vectors[used], numbers[used], [term.renumbered(positions) for term in terms])

    @property
    def vectors_met(self) -> int:
        return sum(len(term.rows) for term in self.terms)

    @property
    def nbytes(self) -> int:
        """Once it has been used."""
        copies = (1 if self._is_one_term else 2) * self.vectors_met / max(len(self.numbers), 1)
        of_terms = sum(term.rows.nbytes + term.coefficients.nbytes for term in self.terms)
        return int(self.vectors.nbytes * (1 + copies)) + self.numbers.nbytes + of_terms

    def scores(self, points: Floats, intercept: Doubles, backend: Backend) -> Doubles:
        if self._is_one_term and self._first_outputs == len(intercept):
            return intercept[:, None] + self._evaluate(0, self.terms[0], points, backend)
        scores = intercept[:, None].repeat(len(points), axis=1)
        for at, term in enumerate(self.terms):
            scores[term.outputs] += self._evaluate(at, term, points, backend)
        return scores

    def _evaluate(self, at: int, term: Term, points: Floats, backend: Backend) -> Doubles:
        return backend.evaluate(points, self._load(at, backend.load), term.kernel, term.coefficients)

    def nearness(self, at: int, point: Features) -> Floats:
        """A term's kernel values between its vectors and one point."""
        vectors = self._load(at, CpuPoints)
        assert isinstance(vectors, CpuPoints)
        return kernel_row(point, vectors, self.terms[at].kernel)[: len(vectors)]

    def _load(self, at: int, load: Callable[[Floats], Points]) -> Points:
        if at not in self._loaded:
            self._loaded[at] = load(self.vectors if self._is_one_term else self.vectors[self.terms[at].rows])
        return self._loaded[at]

    @cached_property
    def _is_one_term(self) -> bool:
        """Whether there is one term, which uses the vectors as they stand."""
        return len(self.terms) == 1 and np.array_equal(self.terms[0].rows, np.arange(len(self.numbers)))

    @cached_property
    def _first_outputs(self) -> int:
        """How many outputs the first term adds to, if they are 0, 1, 2 and so on."""
        outputs = self.terms[0].outputs
        return len(outputs) if np.array_equal(outputs, np.arange(len(outputs))) else 0

    @cached_property
    def _loaded(self) -> dict[int, Points]:
        return {}

    def check(self, features: int, is_sparse: bool, outputs: int) -> None:
        rows_of("vectors", self.vectors, features, is_sparse)
        shaped("vectors", self.numbers, len(self.vectors))
        for term in self.terms:
            distinct_positions("terms", term.rows, len(self.vectors))
            distinct_positions("terms", term.outputs, outputs)
            finite("coefficients", term.coefficients, len(term.outputs), len(term.rows))
            require(term.coefficients.size, "coefficients")
            term.kernel.check()
            require(
                len(term.kernel.prices) <= features and not (is_sparse and term.kernel.name == "product"),
                "kernel",
            )


Cells = Annotated[Sequence[Support], lazy(Support)]


@dataclass(frozen=True)
class Expansion(Scorer):
    space: Space
    router: Router
    intercepts: Doubles  # [cells, outputs]
    cells: Cells
    shared: Support | None  # only models of format 1 have terms for every row
    support_vectors: int  # distinct training rows
    vectors_in_cells: int  # summed over the cells' terms
    kind: Literal["kernels"] = "kernels"

    @classmethod
    def of_one_cell(cls, space: Space, intercept: Doubles, cell: Support) -> Self:
        router = fit_router("none", cell.vectors[:0], 1, 0, 0)
        return cls(space, router, intercept[None], [cell], None, len(cell.numbers), cell.vectors_met)

    @property
    def is_in_memory(self) -> bool:
        return not isinstance(self.cells, LazyRecords)

    @property
    def nbytes(self) -> int:
        in_cells = (
            3 * self.cells.room
            if isinstance(self.cells, LazyRecords)
            else sum(cell.nbytes for cell in self.cells)
        )
        return (
            in_cells
            + self.intercepts.nbytes
            + memory_size(self.space)
            + (self.shared.nbytes if self.shared else 0)
        )

    @property
    def outputs(self) -> int:
        return int(self.intercepts.shape[1])

    @property
    def vectors_met(self) -> float:
        shared = self.shared.vectors_met if self.shared else 0
        return shared + self.vectors_in_cells / (1 if self.router.votes else len(self.cells))

    @property
    def uses_backend(self) -> bool:
        return True

    @cached_property
    def needs_function(self) -> bool:
        return next((term.kernel.name == "callable" for cell in self.cells for term in cell.terms), False)

    @property
    def function(self) -> KernelFunction | None:
        return next((term.kernel.function for cell in self.cells for term in cell.terms), None)

    def unload(self) -> None:
        """Forgets the vectors that a back end has loaded."""
        for support in filter(None, [self.shared, *(self.cells if self.is_in_memory else ())]):
            vars(support).pop("_loaded", None)

    def with_function(self, function: KernelFunction) -> Self:
        kernel = Kernel("callable", function=function)
        cells = [
            replace(cell, terms=[replace(term, kernel=kernel) for term in cell.terms]) for cell in self.cells
        ]
        return replace(self, cells=cells)

    def scores(self, features: Features, backend: Backend, pool: Pool) -> Doubles:
        return self.scores_at(self.space.place(features, pool), backend, pool)

    def scores_at(self, points: Floats, backend: Backend, pool: Pool) -> Doubles:
        """[outputs, points]: the shared terms plus the mean of the cells that the router names."""
        if len(self.cells) == 1:
            scores = self.cells[0].scores(points, self.intercepts[0], backend)
        elif len(points) == 1 and self.router.kind == "tree":
            cell = self.router.cell_of(points)
            scores = self.cells[cell].scores(points, self.intercepts[cell], backend)
        else:
            scores = np.empty((self.outputs, len(points)))
            step = max(ROUTES_AT_ONCE // (len(self.cells) if self.router.votes else 1), 1)
            for start in range(0, len(points), step):
                scores[:, start : start + step] = self._vote(points[start : start + step], backend, pool)
        if self.shared:
            scores += self.shared.scores(points, np.zeros(self.outputs), backend)
        return scores

    def _vote(self, points: Floats, backend: Backend, pool: Pool) -> Doubles:
        routes = self.router.for_scoring(points)
        members = {cell: routes.row[pairs] for cell, pairs in routes.by_cell()}

        def vote(voter: tuple[int, Support]) -> Doubles:
            return voter[1].scores(points[members[voter[0]]], self.intercepts[voter[0]], backend)

        total, waiting = np.zeros((self.outputs, len(points))), iter(members)
        for run in runs_of(self.cells, list(members)):
            numbers = list(islice(waiting, len(run)))
            for number, scores in zip(numbers, pool.map(vote, zip(numbers, run, strict=True)), strict=True):
                total[:, members[number]] += scores
        return total / np.bincount(routes.row, minlength=len(points))

    def pulls(self, row: Features, output: int) -> tuple[Ints, Doubles]:
        point = self.space.place(row)
        cells = self.router.for_scoring(point).cell if len(self.cells) > 1 else [0]
        voters = [(self.cells[cell], 1 / len(cells)) for cell in cells]
        numbers, pulls = [np.zeros(0, np.int64)], [np.zeros(0)]
        for support, vote in [(self.shared, 1.0), *voters] if self.shared else voters:
            for at, term in enumerate(support.terms):
                for coefficients in term.coefficients[term.outputs == output]:
                    numbers.append(support.numbers[term.rows])
                    pulls.append(vote * coefficients * support.nearness(at, point))
        return np.concatenate(numbers), np.concatenate(pulls)

    def check(self, features: int, is_sparse: bool) -> None:
        features = self.space.check(features, is_sparse)
        finite("intercepts", self.intercepts, len(self.cells), None)
        require(self.intercepts.size, "intercepts")
        check_router(self.router, SKETCH_WIDTH if is_sparse else features)
        require(self.router.count == len(self.cells), "router")
        for support in filter(None, chain([self.shared], self.cells)):
            support.check(features, is_sparse, self.outputs)
            require(
                all((term.kernel.name == "callable") == self.needs_function for term in support.terms),
                "kernel",
            )
        require(self.vectors_in_cells == sum(cell.vectors_met for cell in self.cells), "cells")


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
