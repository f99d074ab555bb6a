"""How large a cell may be, given the rows, the memory and the time."""

import math
import time
from dataclasses import dataclass

import numpy as np

from cellsvm.cells.routers import Method
from cellsvm.errors import LimitError
from cellsvm.machine import free_memory
from cellsvm_schema.config import Config

LARGEST_SINGLE_CELL = 8192  # beyond this, one cell costs far more than it gains
CELL_ROWS = 1400
SMALLEST_CELL = 100
HALO = 0.5  # of a tree cell's own rows
OVERSIZE = 3  # a cell this many times its planned size, which only ties can cause, is cut into chunks
USABLE_MEMORY = 0.7
ROW_COPIES = 4  # encoded, placed, in parts, in the model
BYTES_PER_ROW = 250  # beside its features
BYTES_PER_SOLVE = 64  # for a row, an output and a fold
SOLVER_BYTES = 100e6  # a working set's sub-matrix and the like
VALUE_FLOPS = 100  # the time to turn a distance into a kernel value and store it, in operations
CELL_SHARE = 0.5  # of the time left, that cells are sized to take


@dataclass(frozen=True)
class Budget:
    method: Method
    cells: int
    largest_cell: int
    largest_matrix: int
    deadline: float | None = None  # by time.time()
    flops: float | None = None  # a second, on one thread; measured only under a time limit

    @property
    def halo(self) -> float:
        return HALO if self.method == "tree" else 0.0

    def affordable_rows(self, rows: int, features: int, seconds: float, solves: float) -> int:
        """The most rows, up to `rows`, whose matrix can be built and factorised `solves` times."""
        while (
            self.flops and rows > SMALLEST_CELL and _operations(rows, features, solves) > self.flops * seconds
        ):
            rows = int(rows * 0.9)
        return rows


def _operations(rows: float, features: int, solves: float) -> float:
    return rows**2 * (2 * features + VALUE_FLOPS) + solves * rows**3 / 3


def _measure_flops() -> float:
    """Two thirds of the rate of a matrix product, which is about what a factorisation reaches."""
    matrix, seconds = np.ones((384, 384), np.float32), []
    for _ in range(3):
        start = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - start)
    return 2 / 3 * 2 * len(matrix) ** 3 / float(np.median(seconds))


def largest_matrix(config: Config, rows: int, features: int, outputs: int, threads: int) -> int:
    """The most points whose kernel matrices fit beside the rows. Refuses rows that do not fit themselves."""
    needed = rows * (ROW_COPIES * 4 * features + BYTES_PER_ROW)
    unsplit = rows if config.cells == "none" or config.polish else min(rows, LARGEST_SINGLE_CELL)
    needed += unsplit * outputs * config.folds * BYTES_PER_SOLVE + int(min(SOLVER_BYTES, 12 * rows**2))
    free = free_memory()
    if needed > free:
        raise LimitError(
            f"Training on {rows:,} rows of {features:,} features needs about {needed / 1e6:,.0f} MB, but "
            f"{free / 1e6:,.0f} MB is free. Use fewer rows or columns, or allow more memory."
        )
    matrices = 2 * threads + 1  # the distances, and each thread's kernel matrix and a part of it
    return max(int(math.sqrt(USABLE_MEMORY * (free - needed) / (4 * matrices))), 4 * SMALLEST_CELL)


def set_budget(
    config: Config, rows: int, features: int, matrix: int, threads: int, deadline: float | None
) -> Budget:
    """`rows` are the distinct ones, and `matrix` is from `largest_matrix`."""
    flops = None if deadline is None else _measure_flops()
    if config.cells == "none":
        return Budget("none", 1, 2**62, matrix, deadline, flops)
    size = config.cell_size
    if size == "auto":
        size = rows if config.cells == "auto" and rows <= min(LARGEST_SINGLE_CELL, matrix) else CELL_ROWS
        size = min(size, matrix if size >= rows else int(matrix / (1 + HALO) / 1.2))
        while flops and deadline and size > SMALLEST_CELL:
            cells = -(-rows // size)
            work = cells * _operations(size * (1 + HALO * (cells > 1)), features, solves=1.5)
            if work / flops / min(threads, cells) <= CELL_SHARE * (deadline - time.time()):
                break
            size = min(int(size * 0.8), CELL_ROWS)
    cells = -(-rows // size)
    method = config.cells if config.cells != "auto" else "tree" if cells > 1 else "none"
    return Budget(method, cells, min(OVERSIZE * size, max(matrix, 2 * size)), matrix, deadline, flops)
