"""What a router answers, and the routers that ignore where a row is: random chunks and resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy.special import pdtr

from cellsvm.core.arrays import Flags, Floats, Hashes, Ints, positions_by_key
from cellsvm.core.hashing import uniform_draws


@dataclass(frozen=True)
class Routes:
    """Pairs of a row and a cell. A row may come in several pairs, even with one cell."""

    row: Ints
    cell: Ints
    is_core: Flags  # false in a halo: the row trains this cell, but another cell scores it

    @classmethod
    def of(cls, row: Ints, cell: Ints) -> "Routes":
        return cls(row, cell, np.ones(len(row), bool))

    def by_cell(self) -> Iterator[tuple[int, Ints]]:
        """Each cell that has pairs, and their positions."""
        return positions_by_key(self.cell)


FEWEST_RESAMPLES = 5


@dataclass(frozen=True)
class ChunkRouter:
    count: int
    draws: float  # how often a bootstrap draws each row, on average, over all the cells
    seed: int
    kind: Literal["random", "bootstrap"]
    votes: ClassVar[bool] = True

    def for_training(self, points: Floats, groups: Hashes) -> Routes:
        times = np.ones(len(points), np.int64)
        if self.kind == "bootstrap":  # Poisson counts need no knowledge of the other rows
            times = np.searchsorted(
                pdtr(np.arange(64), self.draws), uniform_draws(groups, self.seed, "draws")
            )
        row = np.repeat(np.arange(len(points)), times)
        draw = np.arange(len(row)) - np.repeat(np.cumsum(times) - times, times)
        uniform = uniform_draws(groups[row] + draw.astype(np.uint64), self.seed, "chunks")
        return Routes.of(row, (uniform * self.count).astype(np.int64))

    def for_scoring(self, points: Floats) -> Routes:
        cell, row = np.divmod(np.arange(self.count * len(points)), max(len(points), 1))
        return Routes.of(row, cell)


def cut_chunks(cells: int, kind: Literal["random", "bootstrap"], seed: int) -> ChunkRouter:
    count = max(cells, FEWEST_RESAMPLES) if kind == "bootstrap" else cells
    return ChunkRouter(count, count / cells, seed, kind)
