"""Scorers that go by the distance to training rows, which they keep in groups: clusters, or classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.checks import bounds, finite, require, shaped
from cellsvm.core.pool import Pool
from cellsvm.core.resources import memory_size
from cellsvm.core.sparse_rows import Features
from cellsvm.features.scaling import Space
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

QUERIES_PER_TASK = 128


@dataclass(frozen=True)
class GroupedRows(Scorer):
    space: Space
    vectors: Floats  # training rows in that space, group by group
    numbers: Ints  # their positions in the training table
    starts: Ints  # [groups + 1]: where each group begins

    def nearest(self, row: Features, group: int) -> Ints:
        own = slice(*self.starts[group : group + 2])
        distances = np.linalg.norm(self.vectors[own] - self.space.place(row), axis=1)
        return self.numbers[own][np.argsort(distances, kind="stable")]

    def check(self, features: int, is_sparse: bool) -> None:
        require(not is_sparse, "vectors")
        features = self.space.check(features, is_sparse)
        finite("vectors", self.vectors, None, features)
        shaped("vectors", self.numbers, len(self.vectors))
        bounds("groups of vectors", self.starts, len(self.vectors))


@dataclass(frozen=True)
class Clusters(GroupedRows):
    """The heaviest comes first. A row's score is minus its distance to the cluster's nearest row."""

    kind: Literal["clusters"] = "clusters"

    @property
    def outputs(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return 2 * self.vectors.nbytes + self.numbers.nbytes + memory_size(self.space)

    @property
    def vectors_met(self) -> int:
        return len(self.vectors)

    def scores(self, features: Features, backend: Backend, pool: Pool) -> Doubles:
        points, panels = self.space.place(features, pool), self._panels

        def nearest(span: slice) -> Floats:
            return np.minimum.reduceat(distances_between(points[span], panels), self.starts[:-1], axis=1)

        squared = np.concatenate(pool.slices(nearest, len(points), QUERIES_PER_TASK))
        scores: Doubles = 0 - np.sqrt(squared.T, dtype=np.float64)
        return scores

    def check(self, features: int, is_sparse: bool) -> None:
        super().check(features, is_sparse)
        require(np.diff(self.starts).all(), "clusters")

    @cached_property
    def _panels(self) -> Floats:
        return to_panels(self.vectors)
