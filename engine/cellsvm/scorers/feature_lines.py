"""What a feature-line model stores, and its scores. Lines are never listed: they follow from the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Floats
from cellsvm.core.checks import require
from cellsvm.core.pool import Pool
from cellsvm.core.resources import memory_size
from cellsvm.core.sparse_rows import Features
from cellsvm.scorers.clusters import GroupedRows
from cellsvm.scorers.line_distances import RULES, Positions, class_distances, territories
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

Rule = Literal["rnfls", "nfl", "nearest"]
MOST_ROWS = 5000
QUERIES_PER_TASK = 16
BYTES_PER_PAIR = {"nearest": 0, "nfl": 4, "rnfls": 8}


@dataclass(frozen=True)
class FeatureLines(GroupedRows):
    rule: Rule
    kind: Literal["feature_lines"] = "feature_lines"

    @property
    def outputs(self) -> int:
        classes = len(self.starts) - 1
        return 1 if classes == 2 else classes

    @property
    def nbytes(self) -> int:
        return (
            3 * self.vectors.nbytes
            + BYTES_PER_PAIR[self.rule] * len(self.vectors) ** 2
            + memory_size(self.space)
        )

    @property
    def vectors_met(self) -> int:
        """The lines and points that a query meets."""
        sizes = np.diff(self.starts)
        return int(sizes.sum() if self.rule == "nearest" else sizes @ (sizes + 1) // 2)

    def scores(self, features: Features, backend: Backend, pool: Pool) -> Doubles:
        points, whole = self.space.place(features, pool), self._whole
        pieces = pool.slices(lambda span: whole.scores(points[span]), len(points), QUERIES_PER_TASK)
        return np.concatenate(pieces, axis=1)

    def check(self, features: int, is_sparse: bool) -> None:
        super().check(features, is_sparse)
        require(len(self.starts) > 2 and 0 < len(self.vectors) <= MOST_ROWS, "feature lines")

    @cached_property
    def _whole(self) -> "Split":
        return Split(Geometry(self), np.ones(self.vectors.shape[1]), np.ones(len(self.vectors), bool))


class Geometry:
    """The tables that all splits of the same rows share. A rule that needs none gets an empty one."""

    def __init__(self, lines: FeatureLines) -> None:
        self.rule, self.starts, self.points = lines.rule, lines.starts, lines.vectors.astype(np.float64)
        count = len(self.points)
        self.between = (
            np.empty((count, 0), np.float32)
            if self.rule == "nearest"
            else distances_between(lines.vectors, to_panels(lines.vectors))
        )
        self.invaded: Positions = np.full((count, count * (self.rule == "rnfls")), -1, np.int16)
        self.rivals = self.invaded.copy()
        for first, stop in (
            zip(self.starts[:-1], self.starts[1:], strict=True) if self.rule == "rnfls" else ()
        ):
            others = np.r_[:first, stop:count]
            for row in range(first, stop):
                self.rivals[row, : len(others)] = others[self.between[row, others].argsort()]


class Split:
    """The rows that are `present`, with each feature's squared differences multiplied by `stretch`."""

    def __init__(self, geometry: Geometry, stretch: Doubles, present: Flags) -> None:
        radii = territories(geometry.points, geometry.between, geometry.rivals, stretch, present)
        self._geometry, self._view = geometry, (stretch, present, radii)

    def scores(self, queries: Floats) -> Doubles:
        shared = self._geometry
        tables = shared.points, shared.starts, shared.between, shared.invaded
        squared = class_distances(queries.astype(np.float64), RULES[shared.rule], *tables, *self._view)
        return _margins(np.sqrt(squared))


def _margins(distances: Doubles) -> Doubles:
    """(rival - own) / (rival + own) for each class, where rival is the distance to the nearest other class.

    With two classes, only the second's.
    """
    own = np.minimum(distances, 1e300)
    nearest, second = np.partition(own, 1, axis=0)[:2]
    rival = np.where(own == nearest, second, nearest)
    margins: Doubles = (rival - own) / np.maximum(rival + own, 1e-300)
    return margins[1:] if len(margins) == 2 else margins
