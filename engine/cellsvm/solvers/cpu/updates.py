"""Subtracts multiples of kernel rows from several gradients, reading each row from memory once for all."""

from typing import Any

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu.kernels import TASK_VALUES, inner_loop, padded
from cellsvm.solvers.cpu.vectors import LINE, PANEL, Writer, tile

GRADIENTS = 5  # updated together: with PANEL columns each, their sums fill the vector registers
ROWS = 16  # summed in float32 before float64 takes over
AHEAD = 96  # floats of each row that are on their way from memory


@tile
def _add_rows(write: Writer, matrix: Any, rows: Any, left: Any, times: Any, sums: Any) -> None:
    """sums[GRADIENTS, whole panels] += times[:ROWS].T @ matrix[rows[:ROWS], left:]"""
    sources = [write.item(rows, k) for k in range(ROWS)]
    with write.loop(0, write.length(sums, 1), PANEL) as column:
        totals = write.sums(GRADIENTS)
        for k, source in enumerate(sources):
            for ahead in range(AHEAD, AHEAD + PANEL, LINE):
                write.prefetch(matrix, source, (left, column, ahead))
            values = write.load(matrix, source, (left, column))
            for p, total in enumerate(totals):
                write.add_product(total, write.spread(times, 0, k * GRADIENTS + p), values)
        for p, total in enumerate(totals):
            write.add_in_float64(write.value(total), sums, p, column)


@inner_loop
def _add_all(matrix: Floats, rows: Ints, left: int, times: Floats, sums: Doubles) -> None:
    for first in range(0, len(rows), ROWS):
        for group in range(len(sums)):
            _add_rows(matrix, rows[first:], left, times[group, first:], sums[group])


@njit(cache=True, nogil=True)
def _subtract_columns(
    matrix: Floats, rows: Ints, changes: Floats, g: Doubles, live: Ints, left: int, right: int
) -> None:
    groups, width = -(-len(live) // GRADIENTS), right - left
    times = np.zeros((groups, len(rows) + ROWS, GRADIENTS), np.float32)
    changed, count = np.zeros(len(rows) + ROWS, np.int64), 0
    for k, row in enumerate(rows):
        has_changed = False
        for p in range(len(live)):
            times[p // GRADIENTS, count, p % GRADIENTS] = changes[p, k]
            has_changed |= changes[p, k] != 0
        changed[count] = row
        count += has_changed
    room = np.zeros(groups * GRADIENTS * width + 8)
    skip = (64 - np.int64(room.ctypes.data) % 64) // 8
    sums = room[skip : skip + groups * GRADIENTS * width].reshape(groups, GRADIENTS, width)
    _add_all(matrix, changed[:count], left, times, sums)
    for p in range(len(live)):
        own, total = g[live[p], left:right], sums[p // GRADIENTS, p % GRADIENTS]
        for i in range(len(own)):
            own[i] -= total[i]


def subtract_rows(matrix: Floats, rows: Ints, changes: Floats, g: Doubles, live: Ints, pool: Pool) -> None:
    """g[live] -= changes @ matrix[rows], for a matrix of whole panels."""
    width = matrix.shape[1]
    shares = min(pool.threads, width * len(rows) // TASK_VALUES)
    if shares < 2 or not pool.has_idle:
        _subtract_columns(matrix, rows, changes, g, live, 0, width)
        return
    pool.slices(
        lambda span: _subtract_columns(matrix, rows, changes, g, live, span.start, span.stop),
        width,
        padded(-(-width // shares)),
    )


def product(vectors: Floats, matrix: Floats, columns: int, pool: Pool) -> Doubles:
    """vectors @ matrix[:, :columns]. With few vectors, BLAS would spend longer repacking than multiplying."""
    result = np.zeros((len(vectors), columns))
    subtract_rows(matrix, np.arange(vectors.shape[1]), -vectors, result, np.arange(len(vectors)), pool)
    return result
