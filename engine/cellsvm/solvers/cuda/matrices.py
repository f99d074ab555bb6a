"""Kernel matrices on the device, and kernel expansions evaluated there."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.control import Control
from cellsvm.core.kernel import Kernel
from cellsvm.solvers.cuda import pairs
from cellsvm.solvers.cuda.device import Array, Device
from cellsvm.solvers.cuda.lanes import Arena, Job


class Square(NamedTuple):
    rows: Floats
    kernel: Kernel
    size: int  # its side, which is at least the number of rows
    at: int


BUSY_BLOCKS = 1024  # with fewer blocks of queries, the vectors are cut into stretches that make up the number
SHORTEST_STRETCH, MOST_STRETCHES = 4 * pairs.TILE, 32


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def kernel_fields(kernel: Kernel, features: int, rows: Arena) -> tuple[float, ...]:
    """The first fields of a task."""
    return pairs.KINDS[kernel.name], kernel.gamma, features, len(kernel.prices), rows.add(kernel.price_list)


def fill(device: Device, squares: Sequence[Square], rows: Arena, matrices: Array) -> Array:
    """Returns the uploaded `rows`, to which the squares' own have been added."""
    table = np.zeros((len(squares), pairs.FIELDS))
    for task, square in zip(table, squares, strict=True):
        points = len(square.rows), rows.add(square.rows)
        kernel = kernel_fields(square.kernel, square.rows.shape[1], rows)
        task[: pairs.OUTPUTS] = *kernel, *points, *points, square.at, square.size
    uploaded, largest = rows.upload(device), max(square.size for square in squares)
    blocks = -(-largest // pairs.BLOCK_QUERIES), -(-largest // pairs.TILE), len(squares)
    device.launch(pairs.fill_matrices, blocks, pairs.THREADS, device.xp.asarray(table), uploaded, matrices)
    return uploaded


class ExpansionJob(Job[Doubles]):
    """`coefficients` are padded with zeros to whole tiles."""

    most_bytes = 32 << 20  # small, so that one batch's transfer overlaps another's arithmetic

    def __init__(
        self, queries: Floats, vectors: Floats, kernel: Kernel, coefficients: Floats, control: Control
    ) -> None:
        super().__init__(control)
        self.queries, self.vectors, self.kernel, self.coefficients = queries, vectors, kernel, coefficients
        self.blocks = -(-len(queries) // pairs.BLOCK_QUERIES)
        wanted = min(-(-BUSY_BLOCKS // self.blocks), MOST_STRETCHES)
        self.stretch = rounded_up(max(len(vectors) // wanted, SHORTEST_STRETCH), pairs.TILE)
        self.shape = -(-len(vectors) // self.stretch), len(coefficients), len(queries)
        self.sums = len(coefficients) * len(queries)
        self.nbytes = queries.nbytes + vectors.nbytes + coefficients.nbytes + 8 * self.shape[0] * self.sums
        self._on_device: Array = None

    @classmethod
    def run(cls, device: Device, jobs: Sequence[Self]) -> None:
        rows, table, starts = Arena(np.float32), [], [0]
        for job in jobs:
            (count, features), (outputs, stride) = job.vectors.shape, job.coefficients.shape
            queries, vectors, coefficients = map(rows.add, (job.queries, job.vectors, job.coefficients))
            kernel = kernel_fields(job.kernel, features, rows)
            for number, first in enumerate(range(0, count, job.stretch)):
                own = min(job.stretch, count - first), vectors + first * features
                out = starts[-1] + number * job.sums
                table.append(
                    (*kernel, *own, len(job.queries), queries, out, stride, outputs, coefficients + first)
                )
            starts.append(starts[-1] + job.shape[0] * job.sums)
        tasks, sums = device.xp.asarray(np.array(table, np.float64)), device.xp.zeros(starts[-1])
        blocks = max(job.blocks for job in jobs), len(table)
        device.launch(pairs.expand, blocks, pairs.THREADS, tasks, rows.upload(device), sums)
        for start, stop, job in zip(starts, starts[1:], jobs, strict=False):
            job._on_device = sums[start:stop]

    def collect(self, device: Device) -> Doubles:
        by_stretch, self._on_device = device.download(self._on_device).reshape(self.shape), None
        total: Doubles = by_stretch.sum(axis=0)
        return total
