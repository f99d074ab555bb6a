"""What a clustering model stores, and its answers: a row joins the cluster of the nearest clustered row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

QUERIES_PER_TASK = 128


@dataclass(frozen=True)
class Clusters:
    vectors: Floats  # the clustered rows in the model's space, cluster by cluster, the heaviest first
    numbers: Ints  # their positions in the training table
    starts: Ints  # where each cluster begins
    kind: Literal["clusters"] = "clusters"

    @property
    def nbytes(self) -> int:
        return 2 * self.vectors.nbytes + self.numbers.nbytes

    @property
    def vectors_met(self) -> int:
        return len(self.vectors)

    def scores(self, points: Floats, backend: Backend, pool: Pool) -> Doubles:
        """[clusters, points]: minus the distance to each cluster's nearest row."""
        panels = self._panels

        def nearest(span: slice) -> Floats:
            return np.minimum.reduceat(distances_between(points[span], panels), self.starts, axis=1)

        squared = np.concatenate(pool.slices(nearest, len(points), QUERIES_PER_TASK))
        scores: Doubles = 0 - np.sqrt(squared.T, dtype=np.float64)
        return scores

    @cached_property
    def _panels(self) -> Floats:
        return to_panels(self.vectors)
