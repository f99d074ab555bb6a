"""Cholesky factors of a cell's size, for which LAPACK reaches under half of the processor's rate.

A matrix here is row-major, and its factor U, with U'U = matrix, is the upper triangle. Both the factor and
its inverse are forward substitutions, one strip of PANEL columns at a time, which stays in the cache.
"""

from typing import Any

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu import linear_algebra
from cellsvm.solvers.cpu.kernels import aligned, inner_loop, summing_loop
from cellsvm.solvers.cpu.vectors import PANEL, Writer, tile

ROWS = 4
LARGEST = 1792  # past this, a strip outgrows the cache and BLAS is faster
SHARED_COLUMNS = 512  # of an inverse, which are worth handing to another thread


@tile
def _subtract_known(write: Writer, factor: Any, strip: Any, first: Any, row: Any) -> None:
    """strip[row : row + ROWS] -= factor[first:row, row : row + ROWS].T @ strip[first:row]"""
    _subtract(write, factor, strip, first, row, ROWS)


@tile
def _subtract_from_one(write: Writer, factor: Any, strip: Any, first: Any, row: Any) -> None:
    _subtract(write, factor, strip, first, row, 1)


def _subtract(write: Writer, factor: Any, strip: Any, first: Any, row: Any, rows: int) -> None:
    """Term by term: what is left soon becomes small, and so does its rounding."""
    rests = [write.variable(write.load(strip, (row, q), 0)) for q in range(rows)]
    with write.loop(first, row) as k:
        known = write.load(strip, k, 0)
        for q, rest in enumerate(rests):
            write.add_product(rest, write.negative(write.spread(factor, k, (row, q))), known)
    for q, rest in enumerate(rests):
        write.store(write.value(rest), strip, (row, q), 0)


@tile
def _square_tile(write: Writer, lower: Any, first: Any, out: Any, row: Any, column: Any) -> None:
    """out[row : row + ROWS, column : column + PANEL] of lower[first:].T @ lower[first:]"""
    sums = write.sums(ROWS)
    with write.loop(first, write.length(lower)) as k:
        values = write.load(lower, k, column)
        for q, total in enumerate(sums):
            write.add_product(total, write.spread(lower, k, (row, q)), values)
    for q, total in enumerate(sums):
        write.store(write.value(total), out, (row, q), column)


@inner_loop
def _reduce(factor: Floats, strip: Floats, first: int, row: int) -> None:
    """Takes the rows from `first` up to this one out of it. Rows must come in order."""
    if row % ROWS:
        _subtract_from_one(factor, strip, row - row % ROWS, row)
    else:
        _subtract_known(factor, strip, first, row)


@inner_loop
def _factorise(matrix: Floats, size: int, strip: Floats) -> bool:
    for left in range(0, size, PANEL):
        width = min(PANEL, size - left)
        for row in range(left + width):
            source, own = matrix[row, left:], strip[row]
            for lane in range(PANEL):
                own[lane] = source[lane] if row - left <= lane < width else 0
        for row in range(left + width):
            _reduce(matrix, strip, 0, row)
            own, target = strip[row], matrix[row, left:]
            if row >= left and not own[row - left] > 0:
                return False
            scale = np.float32(1) / (matrix[row, row] if row < left else np.sqrt(own[row - left]))
            for lane in range(PANEL):
                own[lane] = own[lane] * scale if row - left <= lane else 0
            for lane in range(PANEL):
                if row - left <= lane < width:
                    target[lane] = own[lane]
    return True


@inner_loop
def _invert_strip(factor: Floats, left: int, size: int, strip: Floats, diagonal: Doubles) -> None:
    """Fills strip[left:] with columns of the inverse of U', and adds their squares to the diagonal."""
    strip[left:] = 0
    sums = diagonal[left:]
    for row in range(left, size):
        own = strip[row]
        if row - left < PANEL:
            own[row - left] = 1
        _reduce(factor, strip, left, row)
        scale = np.float32(1) / factor[row, row]
        for lane in range(PANEL):
            own[lane] *= scale
            sums[lane] += own[lane] * own[lane]


@summing_loop
def solve_each(factors: Floats, vectors: Floats) -> None:
    """Overwrites vectors[matrix, any, :] with their products with that matrix's inverse."""
    for which in range(len(vectors)):
        for own in range(vectors.shape[1]):
            vector = vectors[which, own]
            for row in range(len(vector)):
                rest, later = factors[which, row, row + 1 :], vector[row + 1 :]
                vector[row] = known = vector[row] / factors[which, row, row]
                for k in range(len(later)):
                    later[k] -= known * rest[k]
            for row in range(len(vector) - 1, -1, -1):
                rest, later, left = factors[which, row, row + 1 :], vector[row + 1 :], vector[row]
                for k in range(len(later)):
                    left -= later[k] * rest[k]
                vector[row] = left / factors[which, row, row]


def factorise(matrix: Floats, size: int, pool: Pool) -> bool:
    """Overwrites the upper triangle of matrix[:size, :size]. False if it is not positive definite."""
    if size > LARGEST:
        return linear_algebra.factorise(matrix.T[:size, :size], pool)
    return _factorise(matrix, size, aligned(size + ROWS, PANEL))


@inner_loop
def _copy(source: Floats, target: Floats, rows: int, columns: int) -> None:
    for row in range(rows):
        given, own = source[row], target[row]
        for column in range(columns):
            own[column] = given[column]


@njit(cache=True, nogil=True)
def inverse(values: Floats, ridge: Doubles) -> Floats:
    """Of values[:size, :size] + diag(ridge). It is NaN if float32 cannot factorise that."""
    size, width = len(ridge), -(-len(ridge) // PANEL) * PANEL
    matrix, strip = np.empty((width, width), np.float32), np.empty((size + ROWS, PANEL), np.float32)
    _copy(values, matrix, size, size)
    for row in range(size):
        matrix[row, row] += ridge[row]
    if not _factorise(matrix, size, strip):
        return np.full((size, size), np.nan, np.float32)
    lower, diagonal = np.zeros((size, width), np.float32), np.zeros(width)
    for left in range(0, size, PANEL):
        _invert_strip(matrix, left, size, strip, diagonal)
        for row in range(left, size):
            given, own = strip[row], lower[row, left:]
            for lane in range(PANEL):
                own[lane] = given[lane]
    for left in range(0, size, PANEL):
        for row in range(0, size, ROWS):
            _square_tile(lower, max(row, left), matrix, row, left)
    result = np.empty((size, size), np.float32)
    _copy(matrix, result, size, size)
    return result


def inverse_diagonal(factor: Floats, start: int, size: int, pool: Pool) -> Doubles:
    """The diagonal, from `start` on, of the inverse of the matrix that was factorised."""
    first, diagonal = start - start % ROWS, np.zeros(size + PANEL)

    def add(span: slice) -> None:
        strip = aligned(size + ROWS, PANEL)
        for left in range(first + span.start, first + span.stop, PANEL):
            _invert_strip(factor, left, size, strip, diagonal)

    pool.slices(add, size - first, SHARED_COLUMNS)
    return diagonal[start:size]
