"""Fits the router that a configuration names.

Besides trees and chunks, cells may lie round centres: the nearest one (Voronoi), or every ball that holds
the row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsvm.cells.routes import ChunkRouter, Routes, cut_chunks
from cellsvm.cells.tree import TreeRouter, grow_tree
from cellsvm.core.arrays import Floats, Hashes, Ints
from cellsvm.core.checks import finite, require, shaped
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import sketch
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

DISTANCES_AT_ONCE = 1 << 21
OVERLAP = 2  # the balls that hold a typical row
Method = Literal["none", "tree", "voronoi", "overlap", "random", "bootstrap"]


@dataclass(frozen=True)
class CentreRouter:
    centres: Floats
    squared_radii: Floats  # a row also goes to each ball that holds it; all 0 for Voronoi cells
    kind: Literal["voronoi", "overlap"]

    @property
    def count(self) -> int:
        return len(self.centres)

    @property
    def votes(self) -> bool:
        return self.kind == "overlap"

    def for_training(self, points: Floats, groups: Hashes) -> Routes:
        return self.for_scoring(points)

    def for_scoring(self, points: Floats) -> Routes:
        pairs = []
        for start, distances in _distance_blocks(sketch(points), self._panels, self.count):
            belongs = distances < self.squared_radii
            belongs[np.arange(len(distances)), distances.argmin(axis=1)] = True
            pairs.append(np.flatnonzero(belongs) + start * self.count)
        return Routes.of(*np.divmod(np.concatenate(pairs), self.count))

    @cached_property
    def _panels(self) -> Floats:
        return to_panels(self.centres)


def _distance_blocks(queries: Floats, panels: Floats, count: int) -> Iterator[tuple[int, Floats]]:
    step = max(DISTANCES_AT_ONCE // count, 1)
    for start in range(0, max(len(queries), 1), step):
        yield start, distances_between(queries[start : start + step], panels)[:, :count]


def _means(points: Floats, routes: Routes) -> Floats:
    members: list[Ints] = [routes.row[pairs] for _, pairs in routes.by_cell()]
    return np.array([points[rows].mean(axis=0, dtype=np.float64) for rows in members], np.float32)


def place_centres(
    points: Floats, cells: int, kind: Literal["voronoi", "overlap"], rng: np.random.Generator, pool: Pool
) -> CentreRouter:
    """The centres are the means of a tree's cells, which keeps the cells' sizes close together."""
    count = cells * OVERLAP if kind == "overlap" and cells > 1 else cells
    centres = _means(points, grow_tree(points, count, 0, rng, pool).for_scoring(points))
    radii = np.zeros(len(centres), np.float32)
    if kind == "overlap":
        inside = min(len(points) // cells, len(points) - 1)
        for start, distances in _distance_blocks(centres, to_panels(points), len(points)):
            radii[start : start + len(distances)] = np.partition(distances, inside, axis=1)[:, inside]
    return CentreRouter(centres, radii, kind)


Router = Annotated[TreeRouter | CentreRouter | ChunkRouter, Field(discriminator="kind")]


def fit_router(
    method: Method, sample: Floats, cells: int, halo: float, seed: int, pool: Pool | None = None
) -> Router:
    rng, sample, pool = np.random.default_rng(seed), sketch(sample), pool or Pool(1)
    match method:
        case "none" | "tree":
            return grow_tree(sample, cells, halo, rng, pool)
        case "voronoi" | "overlap":
            return place_centres(sample, cells, method, rng, pool)
        case "random" | "bootstrap":
            return cut_chunks(cells, method, seed)


def check_router(router: Router, features: int) -> None:
    if isinstance(router, CentreRouter):
        finite("router", router.centres, None, features)
        finite("router", router.squared_radii, len(router.centres))
    elif isinstance(router, TreeRouter):
        finite("router", router.directions, None, features)
        finite("router", router.thresholds, splits := len(router.directions))
        shaped("router", router.reaches, splits, 2)
        shaped("router", router.children, splits, 2)
        # Each cell and each split but the first is one split's child, and every path leads down.
        children = np.sort(router.children, axis=None)
        require(not splits or np.array_equal(children, np.r_[-splits - 1 : 0, 1:splits]), "router")
        require(((router.children < 0) | (router.children > np.arange(splits)[:, None])).all(), "router")
