"""Cells from splits along principal directions, each with a halo of its nearest outside rows.

A row's distance from a node is the root of the summed squares by which it is on the wrong side of the
splits above it. Each node keeps the nearest outsiders, up to a share of its own rows, so a halo costs
the same at any depth.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numba import njit

from cellsvm.cells.routes import Routes
from cellsvm.core.arrays import Doubles, Floats, Hashes, Ints
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import sketch
from cellsvm.solvers.cpu.kernels import inner_loop, summing_loop

DIRECTION_ROWS = 512
POWER_STEPS = 4
STARTS = 31  # random directions for the power method
SHARED_NODES = 16  # subtrees down to this fraction of the tree may go to other threads


@summing_loop
def _dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@inner_loop
def _project(points: Floats, rows: Ints, direction: Floats, heights: Doubles) -> None:
    for k in range(len(rows)):
        heights[k] = _dot(points[rows[k]], direction)


@inner_loop
def _descend(
    points: Floats,
    directions: Floats,
    thresholds: Doubles,
    children: Ints,
    reaches: Doubles,
    halos: bool,
    pending: Doubles,
    found: Ints,
) -> int:
    """Counts the cells that take each row, and lists as many as fit: row, cell, and 1 unless in its halo."""
    count = 0
    for row in range(len(points)):
        node, outside, is_core, waiting = 0, 0.0, 1, 0
        while True:
            if node >= 0:
                height = _dot(points[row], directions[node]) - thresholds[node]
                near = int(height > 0)
                if halos and outside + height * height < reaches[node, 1 - near]:
                    pending[waiting, 0], pending[waiting, 1] = (
                        children[node, 1 - near],
                        outside + height * height,
                    )
                    waiting += 1
                if is_core or outside < reaches[node, near]:
                    node = children[node, near]
                    continue
            else:
                if count < found.shape[1]:
                    found[0, count], found[1, count], found[2, count] = row, ~node, is_core
                count += 1
            if not waiting:
                break
            waiting -= 1
            node, outside, is_core = int(pending[waiting, 0]), pending[waiting, 1], 0
    return count


@njit(cache=True, nogil=True)
def _route(
    points: Floats, directions: Floats, thresholds: Doubles, children: Ints, reaches: Doubles, halos: bool
) -> Ints:
    pending, room = np.empty((len(thresholds) * halos, 2)), len(points) * (1 + halos)
    while True:
        found = np.empty((3, room), np.int64)
        count = _descend(points, directions, thresholds, children, reaches, halos, pending, found)
        if count <= room:
            return found[:, :count]
        room = count


@inner_loop
def _leaf(points: Floats, directions: Floats, thresholds: Doubles, children: Ints) -> int:
    node = 0
    while node >= 0:
        node = children[node, int(_dot(points[0], directions[node]) - thresholds[node] > 0)]
    return ~node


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

    def cell_of(self, point: Floats) -> int:
        """`for_scoring` for one row of a tree with several cells, which is much quicker."""
        return _leaf(sketch(point), self.directions, self.thresholds, self.children)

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


@summing_loop
def _turn(some: Doubles, direction: Doubles, turned: Doubles) -> None:
    """A step of the power method, unless the rows are all alike."""
    turned[:] = 0
    for k in range(len(some)):
        row, along = some[k], 0.0
        for f in range(len(row)):
            along += row[f] * direction[f]
        for f in range(len(row)):
            turned[f] += along * row[f]
    squared = 0.0
    for value in turned:
        squared += value * value
    for f in range(len(turned) * (squared > 0)):
        direction[f] = turned[f] / np.sqrt(squared)


@njit(cache=True, nogil=True)
def _principal_heights(points: Floats, rows: Ints, start: Doubles) -> tuple[Floats, Doubles]:
    """The direction in which some of the rows vary most, and how far along it they all are."""
    chosen = rows[:: -(-len(rows) // DIRECTION_ROWS)]
    some, mean = np.empty((len(chosen), len(start))), np.zeros(len(start))
    for k, row in enumerate(chosen):
        for f in range(len(start)):
            some[k, f] = points[row, f]
        for f in range(len(start)):
            mean[f] += some[k, f]
    mean /= len(chosen)
    for k in range(len(chosen)):
        for f in range(len(start)):
            some[k, f] -= mean[f]
    direction, heights = start.copy(), np.empty(len(rows))
    for _ in range(POWER_STEPS):
        _turn(some, direction, mean)
    narrow = direction.astype(np.float32)
    _project(points, rows, narrow, heights)
    return narrow, heights


@inner_loop
def _cut_at(heights: Doubles, pivot: float) -> tuple[float, int]:
    """The middle of the gap below the pivot, or above it if no row is below, and the rows under that gap."""
    below, above, lower, higher = pivot, pivot, 0, 0
    for height in heights:
        if height < pivot:
            below, lower = max(below, height) if lower else height, lower + 1
        elif height > pivot:
            above, higher = min(above, height) if higher else height, higher + 1
    return ((below + pivot) / 2, lower) if lower else ((pivot + above) / 2, len(heights) - higher)


def _split(points: Floats, rows: Ints, cells: int, starts: Doubles) -> _Split | None:
    """Divides the rows in proportion to their cells. None where they are one cell, or all alike.

    The rows choose among the random `starts`, so that nodes may be split in any order.
    """
    if cells < 2 or len(rows) < 2:
        return None
    direction, heights = _principal_heights(points, rows, starts[(rows[0] + len(rows)) % len(starts)])
    place = len(rows) * (cells // 2) // cells
    threshold, lower = _cut_at(heights, np.partition(heights, place)[place])
    if lower == len(rows):
        return None
    lower_cells = min(max(round(cells * lower / len(rows)), 1), cells - 1)
    return _Split(direction, threshold, heights - threshold, (lower_cells, cells - lower_cells))


class _Node(NamedTuple):
    rows: Ints
    cells: range  # the places, among all the cells, of those that it is to have
    outsiders: Ints  # its halo
    outside: Doubles  # their squared distances
    reach: float = 0.0


def _halves(points: Floats, halo: float, starts: Doubles, node: _Node) -> tuple[_Split, list[_Node]] | None:
    if (split := _split(points, node.rows, len(node.cells), starts)) is None:
        return None
    outsider_heights, halves = np.empty(len(node.outsiders)), []
    _project(points, node.outsiders, split.direction, outsider_heights)
    outsider_heights -= split.threshold
    for side, cells in enumerate((node.cells[: split.cells[0]], node.cells[split.cells[0] :])):
        is_own = (split.heights > 0) == side
        own, across = np.flatnonzero(is_own), np.flatnonzero(~is_own)
        wrong_by = np.minimum(outsider_heights if side else -outsider_heights, 0)
        distances = np.concatenate([node.outside + wrong_by**2, split.heights[across] ** 2])
        room = min(int(halo * len(own)), len(distances) - 1)
        reach = np.partition(distances, room)[room] if room else 0.0
        near = np.flatnonzero(distances < reach)
        outsiders = np.concatenate([node.outsiders, node.rows[across]])[near]
        halves.append(_Node(node.rows[own], cells, outsiders, distances[near], reach))
    return split, halves


def grow_tree(points: Floats, cells: int, halo: float, rng: np.random.Generator, pool: Pool) -> TreeRouter:
    """About `cells` cells of equal size, each with a halo of at most `halo` times its own rows."""
    halve = partial(_halves, points, halo, rng.standard_normal((STARTS, points.shape[1])))
    level = [_Node(np.arange(len(points)), range(cells), np.zeros(0, np.int64), np.zeros(0))]
    directions: list[Floats] = []
    thresholds, reaches, links = [], [], []  # a link for each node, level by level: a split, or ~place
    while level:
        above, level = level, []
        for node, halved in zip(above, pool.map(halve, above), strict=True):
            links.append(len(directions) if halved else ~node.cells.start)
            if halved:
                split, halves = halved
                directions.append(split.direction)
                thresholds.append(split.threshold)
                reaches += [half.reach for half in halves]
                level += halves
    children = np.array(links[1:], np.int64)
    is_cell = children < 0  # numbered in the order of their places, so that a part's cells are neighbours
    children[is_cell] = ~np.unique(~children[is_cell], return_inverse=True)[1]
    return TreeRouter(
        np.array(directions, np.float32).reshape(-1, points.shape[1]),
        np.array(thresholds, np.float64),
        children.reshape(-1, 2),
        np.array(reaches, np.float64).reshape(-1, 2),
    )


def some_leaves(points: Floats, size: int, count: int, rng: np.random.Generator, pool: Pool) -> list[Ints]:
    """The rows of `count` random cells of at most `size` rows, without growing the rest of the tree."""
    starts = rng.standard_normal((STARTS, points.shape[1]))

    def divide(node: tuple[Ints, int, list[int]]) -> list[Ints]:
        pending, leaves = [node], []
        while pending:
            rows, cells, wanted = pending.pop()
            split = _split(points, rows, cells, starts)
            if split is None:
                leaves.append(rows[:size])
                continue
            lower, is_higher = split.cells[0], split.heights > 0
            cut = bisect_left(wanted, lower)
            sides = (~is_higher, wanted[:cut]), (is_higher, [cell - lower for cell in wanted[cut:]])
            nodes = [
                (rows.compress(own), n, below)
                for (own, below), n in zip(sides, split.cells, strict=True)
                if below
            ]
            if SHARED_NODES * min(split.cells) < all_cells:
                pending += nodes
            else:
                leaves += chain.from_iterable(pool.map(divide, nodes))
        return leaves

    all_cells = -(-len(points) // size)
    leaves = divide((np.arange(len(points)), all_cells, sorted(rng.permutation(all_cells)[:count].tolist())))
    return [leaves[position] for position in rng.permutation(len(leaves))]
