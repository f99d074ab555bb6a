"""Cells from splits along principal directions, each with a halo of its nearest outside rows.

A row's distance from a node is the root of the summed squares by which it is on the wrong side of the
splits above it. Each node keeps the nearest outsiders, up to a share of its own rows, so a halo costs
the same at any depth.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numba import njit

from cellsvm.arrays import Doubles, Floats, Hashes, Ints
from cellsvm.cells.routes import Routes
from cellsvm.sparse_rows import sketch

DIRECTION_ROWS = 512
POWER_STEPS = 4


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@njit(cache=True, nogil=True)
def _project(points: Floats, rows: Ints, direction: Floats) -> Doubles:
    heights = np.empty(len(rows))
    for k in range(len(rows)):
        heights[k] = _dot(points[rows[k]], direction)
    return heights


@njit(cache=True, nogil=True)
def _descend(
    points: Floats, directions: Floats, thresholds: Doubles, children: Ints, reaches: Doubles, halos: bool
) -> list[tuple[int, int, int]]:
    """(row, cell, 1 unless in its halo) for every cell that takes a row."""
    found = [(0, 0, 0) for _ in range(0)]
    pending = [(0, 0.0, 0) for _ in range(0)]
    for row in range(len(points)):
        pending.append((0, 0.0, 1))
        while pending:
            node, outside, is_core = pending.pop()
            if node < 0:
                found.append((row, ~node, is_core))
                continue
            height = _dot(points[row], directions[node]) - thresholds[node]
            near = int(height > 0)
            if is_core or outside < reaches[node, near]:
                pending.append((children[node, near], outside, is_core))
            if halos and outside + height * height < reaches[node, 1 - near]:
                pending.append((children[node, 1 - near], outside + height * height, 0))
    return found


@njit(cache=True, nogil=True)
def _route(
    points: Floats, directions: Floats, thresholds: Doubles, children: Ints, reaches: Doubles, halos: bool
) -> Ints:
    found = _descend(points, directions, thresholds, children, reaches, halos)
    table = np.empty((3, len(found)), np.int64)
    for k, (row, cell, is_core) in enumerate(found):
        table[0, k], table[1, k], table[2, k] = row, cell, is_core
    return table


@dataclass(frozen=True)
class TreeRouter:
    directions: Floats  # [splits, features]
    thresholds: Doubles
    children: Ints  # [splits, 2]: another split, or ~cell
    reaches: Doubles  # [splits, 2]: the squared distance within which an outsider is in that child's halo
    kind: Literal["tree"] = "tree"
    votes: ClassVar[bool] = False

    @property
    def count(self) -> int:
        return len(self.thresholds) + 1

    def for_training(self, points: Floats, groups: Hashes) -> Routes:
        return self._routes(points, halos=True)

    def for_scoring(self, points: Floats) -> Routes:
        return self._routes(points, halos=False)

    def _routes(self, points: Floats, halos: bool) -> Routes:
        if self.count == 1:
            return Routes.of(np.arange(len(points)), np.zeros(len(points), np.int64))
        row, cell, is_core = _route(
            sketch(points), self.directions, self.thresholds, self.children, self.reaches, halos
        )
        return Routes(row, cell, is_core > 0)


@dataclass(frozen=True)
class _Split:
    direction: Floats
    threshold: float
    heights: Doubles  # of the rows that were split, above the threshold
    cells: tuple[int, int]  # that each side is to have


def _split(points: Floats, rows: Ints, cells: int, rng: np.random.Generator) -> _Split | None:
    """Divides the rows in proportion to their cells. None where they are one cell, or all alike."""
    if cells < 2 or len(rows) < 2:
        return None
    some = points[rows[:: -(-len(rows) // DIRECTION_ROWS)]].astype(np.float64)
    some -= some.mean(axis=0)
    direction = rng.standard_normal(points.shape[1:])
    for _ in range(POWER_STEPS):
        turned = (some @ direction) @ some
        direction = turned / length if (length := np.sqrt(turned @ turned)) > 0 else direction
    narrow = direction.astype(np.float32)
    heights = _project(points, rows, narrow)
    place = len(rows) * (cells // 2) // cells
    pivot = np.partition(heights, place)[place]
    is_lower = heights < pivot if heights.min() < pivot else heights <= pivot
    if is_lower.all():
        return None
    threshold = (heights[is_lower].max() + heights[~is_lower].min()) / 2
    lower_cells = min(max(round(cells * is_lower.mean()), 1), cells - 1)
    return _Split(narrow, threshold, heights - threshold, (lower_cells, cells - lower_cells))


def grow_tree(points: Floats, cells: int, halo: float, rng: np.random.Generator) -> TreeRouter:
    """About `cells` cells of equal size, each with a halo of at most `halo` times its own rows."""
    splits: list[_Split] = []
    children: list[list[int]] = []
    reaches: list[list[float]] = []
    leaves = 0
    nobody = np.zeros(0, np.int64)
    pending: list[Any] = [([0], 0, np.arange(len(points)), cells, nobody, np.zeros(0))]
    while pending:
        parent, place, rows, wanted, outsiders, outside = pending.pop()
        split = _split(points, rows, wanted, rng)
        if split is None:
            parent[place], leaves = ~leaves, leaves + 1
            continue
        parent[place] = len(splits)
        splits.append(split)
        children.append([0, 0])
        reaches.append([0.0, 0.0])
        outsider_heights = _project(points, outsiders, split.direction) - split.threshold
        for side, sign in ((1, 1.0), (0, -1.0)):
            is_own = (split.heights > 0) == side
            others = np.concatenate([outsiders, rows[~is_own]])
            distances = np.concatenate(
                [outside + np.minimum(sign * outsider_heights, 0) ** 2, split.heights[~is_own] ** 2]
            )
            room = min(int(halo * is_own.sum()), len(others) - 1)
            reaches[-1][side] = reach = np.partition(distances, room)[room] if room else 0.0
            is_near = distances < reach
            pending.append(
                (children[-1], side, rows[is_own], split.cells[side], others[is_near], distances[is_near])
            )
    return TreeRouter(
        np.array([split.direction for split in splits], np.float32).reshape(-1, points.shape[1]),
        np.array([split.threshold for split in splits], np.float64),
        np.array(children, np.int64).reshape(-1, 2),
        np.array(reaches, np.float64).reshape(-1, 2),
    )


def some_leaves(points: Floats, size: int, count: int, rng: np.random.Generator) -> list[Ints]:
    """The rows of `count` random cells of at most `size` rows, without growing the rest of the tree."""
    cells = -(-len(points) // size)
    leaves = []
    pending = [(np.arange(len(points)), cells, np.sort(rng.permutation(cells)[:count]))]
    while pending:
        rows, cells, wanted = pending.pop()
        split = _split(points, rows, cells, rng)
        if split is None:
            leaves.append(rows[:size])
            continue
        lower = split.cells[0]
        sides = (
            (split.heights <= 0, wanted[wanted < lower]),
            (split.heights > 0, wanted[wanted >= lower] - lower),
        )
        pending += [
            (rows[own], n, below) for (own, below), n in zip(sides, split.cells, strict=True) if len(below)
        ]
    return [leaves[position] for position in rng.permutation(len(leaves))]
