"""How large a cell may be, and how many rows can be used, given the memory and the time."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from cellsvm.cells.routers import OVERLAP, Method
from cellsvm.core.resources import free_memory
from cellsvm.errors import LimitError
from cellsvm_schema.config import Config

LARGEST_SINGLE_CELL = 8192  # beyond this, one cell costs far more than it gains
BLENDED_SINGLE_CELL = 4500  # the same beside an additive member, which has seen all the rows
SMALL_MATRIX = 2000  # rows whose kernel matrix takes no time worth counting to factorise
SPARSE_CELL_ROWS = 4000  # wide rows have no close neighbours, so small cells lose much
CELL_ROWS, SMALLEST_CELL = 1000, 400
FEWEST_ROWS = 200  # that a cell is thinned to, when time has run out
HALO = 0.5  # of a tree cell's own rows
OVERSIZE = 3  # a cell this many times its planned size, which only ties can cause, is cut into chunks

USABLE_MEMORY = 0.7
MATRICES = 3  # the distances, and one thread's kernel matrix and a part of it
ROW_COPIES = 4  # encoded, placed, in parts, in the model
BYTES_PER_ROW = 250  # beside its features
BYTES_PER_SOLVE = 64  # for a row, an output and a fold
SOLVER_BYTES = 100e6  # a working set's sub-matrix and the like

# Times, as the number of a factorisation's operations that take as long.
VALUE_FLOPS = 100  # to turn a distance into a kernel value and store it
DESCENT_FLOPS = 600  # to solve by descent, for each kernel value
ROW_FLOPS = 10_000  # to place, route and copy a row, for each feature and as many again as FIXED_FEATURES
FIXED_FEATURES = 20
TUPLE_FLOPS = 10_000  # to search on a weight vector, for each explicit feature of a row and each output
CELL_FLOPS = 2e8  # to set a cell up
CELL_SHARE = 0.7  # of the time left, that the cells are sized to take


@dataclass(frozen=True)
class Workload:
    rows: int  # distinct ones
    features: int
    factorisations: float  # for each cell; 0 if it is solved by descent
    tuples: float = 0.0  # a row's explicit features times the outputs, if it is solved on a weight vector
    cell_rows: int = CELL_ROWS
    single_cell: int = LARGEST_SINGLE_CELL
    rivals: int = 0  # other machines that need as much time

    def solve_flops(self, rows: float) -> float:
        if self.tuples:
            return rows * self.tuples * TUPLE_FLOPS
        solving = self.factorisations * rows / 3 or DESCENT_FLOPS
        return rows**2 * (2 * self.features + VALUE_FLOPS + solving)


@dataclass(frozen=True)
class Budget:
    workload: Workload
    method: Method
    cells: int
    largest_cell: int
    largest_matrix: int
    used_share: float = 1.0  # of the rows
    deadline: float | None = None  # by time.time()
    flops: float | None = None  # a second, on one thread; measured only under a time limit

    @property
    def halo(self) -> float:
        return HALO if self.method == "tree" else 0.0

    def affordable_rows(self, rows: int, seconds: float) -> int:
        """The most rows, up to `rows`, that one solve can take in that time."""
        while self.flops and rows > FEWEST_ROWS and self.workload.solve_flops(rows) > self.flops * seconds:
            rows = int(rows * 0.9)
        return rows

    def total_flops(self, threads: int) -> float:
        """On the busiest thread."""
        rows, features = self.workload.rows * self.used_share, self.workload.features
        cells = self.cells * (OVERLAP if self.method == "overlap" else 1)
        solving = cells * (CELL_FLOPS + self.workload.solve_flops(rows / self.cells * (1 + self.halo)))
        routing = 4 * cells * (2 * features + VALUE_FLOPS) if self.method in ("voronoi", "overlap") else 0
        moving = rows * (routing + ROW_FLOPS * (features + FIXED_FEATURES))
        return (1 + self.workload.rivals) * (solving / min(threads, cells) + moving)

    @property
    def most_threads(self) -> int:
        """That have room for their matrices. So the threads follow from the cells, and never change them."""
        rows = min(self.workload.rows * (1 + self.halo) / self.cells, self.largest_matrix)
        return max(int((MATRICES * (self.largest_matrix / max(rows, SMALLEST_CELL)) ** 2 - 1) / 2), 1)


def _measure_flops() -> float:
    """Two thirds of the rate of a matrix product, which is about what a factorisation reaches."""
    matrix, seconds = np.ones((384, 384), np.float32), []
    for _ in range(3):
        start = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - start)
    return 2 / 3 * 2 * len(matrix) ** 3 / float(np.median(seconds))


def largest_matrix(config: Config, rows: int, features: int, outputs: int) -> int:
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
    return max(int(math.sqrt(USABLE_MEMORY * (free - needed) / (4 * MATRICES))), SMALLEST_CELL)


def set_budget(
    config: Config, workload: Workload, matrix: int, threads: int, deadline: float | None
) -> Budget:
    """Short of time, automatic cells shrink first, and then only a share of the rows is used."""

    def split(size: int, share: float) -> Budget:
        cells = math.ceil(workload.rows * share / size)
        method = config.cells if config.cells != "auto" else "tree" if cells > 1 else "none"
        largest_cell = 2**62 if config.cells == "none" else min(OVERSIZE * size, max(matrix, 2 * size))
        return Budget(workload, method, cells, largest_cell, matrix, share)

    size, share = _cell_size(config, workload, matrix), 1.0
    if deadline is None:
        return split(size, share)
    flops = _measure_flops()
    while split(size, share).total_flops(threads) > CELL_SHARE * flops * (deadline - time.time()):
        if config.cell_size == "auto" and config.cells != "none" and size > SMALLEST_CELL:
            size = min(int(size * 0.8), CELL_ROWS)
        elif workload.rows * share > 2 * SMALLEST_CELL:
            share *= 0.85
        else:
            break
    return replace(split(size, share), deadline=deadline, flops=flops)


def _cell_size(config: Config, workload: Workload, matrix: int) -> int:
    rows = workload.rows
    if config.cell_size != "auto":
        return config.cell_size
    if config.cells == "none" or (config.cells == "auto" and rows <= min(workload.single_cell, matrix)):
        return rows
    return min(workload.cell_rows, matrix // 2)
