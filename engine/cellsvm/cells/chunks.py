"""Cells that ignore where a row is: random chunks and bootstrap resamples. All of them vote."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy.special import pdtr

from cellsvm.arrays import Floats, Hashes
from cellsvm.cells.routes import Routes
from cellsvm.chance import lots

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
            times = np.searchsorted(pdtr(np.arange(64), self.draws), lots(groups, self.seed, "draws"))
        row = np.repeat(np.arange(len(points)), times)
        draw = np.arange(len(row)) - np.repeat(np.cumsum(times) - times, times)
        lot = lots(groups[row] + draw.astype(np.uint64), self.seed, "chunks")
        return Routes.of(row, (lot * self.count).astype(np.int64))

    def for_scoring(self, points: Floats) -> Routes:
        cell, row = np.divmod(np.arange(self.count * len(points)), max(len(points), 1))
        return Routes.of(row, cell)


def cut_chunks(cells: int, kind: Literal["random", "bootstrap"], seed: int) -> ChunkRouter:
    count = max(cells, FEWEST_RESAMPLES) if kind == "bootstrap" else cells
    return ChunkRouter(count, count / cells, seed, kind)
