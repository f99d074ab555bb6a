"""Has the device compute kernel matrices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellsvm.core.arrays import Floats
from cellsvm.core.kernel import Kernel
from cellsvm.solvers.cuda import pairs
from cellsvm.solvers.cuda.device import Array, Device
from cellsvm.solvers.cuda.lanes import Arena


class Square(NamedTuple):
    rows: Floats
    kernel: Kernel
    size: int  # its side, which is at least the number of rows
    at: int


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def fill(device: Device, squares: Sequence[Square], rows: Arena, matrices: Array) -> Array:
    """Returns the uploaded `rows`, to which the squares' own have been added."""
    table = np.zeros((len(squares), pairs.FIELDS))
    for task, square in zip(table, squares, strict=True):
        points = len(square.rows), rows.add(square.rows)
        kernel = pairs.KINDS[square.kernel.name], square.kernel.gamma, square.rows.shape[1]
        task[: pairs.OUTPUTS] = *kernel, *points, *points, square.at, square.size
    uploaded, largest = rows.upload(device), max(square.size for square in squares)
    blocks = -(-largest // pairs.BLOCK_QUERIES), -(-largest // pairs.TILE), len(squares)
    device.launch(pairs.fill_matrices, blocks, pairs.THREADS, device.xp.asarray(table), uploaded, matrices)
    return uploaded
