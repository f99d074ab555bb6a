"""Cholesky factors in float32, through SciPy's BLAS but free of the GIL, which its own wrappers hold.

Matrices here are Fortran-ordered views. A factor is the lower triangle; the other is left as it was.
Large ones are cut into fixed tiles, so the result is the same on any number of threads.
"""

import ctypes
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from cellsvm.core.arrays import Floats
from cellsvm.core.pool import Pool

TILE = 512
LARGEST_UNTILED = 1024


@cache
def _routine(name: str, arguments: int) -> Any:
    library = "lapack" if name == "spotrf" else "blas"
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


@lru_cache(4096, typed=True)
def _reference(value: str | int | float) -> Any:
    if isinstance(value, str):
        return value.encode()
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_float(value))


def _call(name: str, *arguments: Any) -> None:
    """Passes everything by reference, and a matrix as its address and its stride."""
    pointers = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            pointers += [
                argument.ctypes.data,
                _reference(max(argument.strides[-1] // 4, argument.shape[0] * (argument.ndim - 1))),
            ]
        else:
            pointers.append(_reference(argument) if isinstance(argument, str | int | float) else argument)
    _routine(name, len(pointers))(*pointers)


def _lapack(name: str, *arguments: Any) -> bool:
    status = ctypes.c_int()
    _call(name, *arguments, ctypes.byref(status))
    return status.value == 0


def factorise(matrix: Floats, pool: Pool) -> bool:
    """Overwrites the lower triangle with its Cholesky factor. False if it is not positive definite."""
    size = len(matrix)
    if size <= LARGEST_UNTILED:
        return _lapack("spotrf", "L", size, matrix)
    corner, below, rest = matrix[:TILE, :TILE], matrix[TILE:, :TILE], matrix[TILE:, TILE:]
    if not factorise(corner, pool):
        return False

    def update(span: slice) -> None:
        width, under = span.stop - span.start, slice(span.stop, None)
        _call("ssyrk", "L", "N", width, TILE, -1.0, below[span], 1.0, rest[span, span])
        if span.stop < len(rest):
            shape = len(rest) - span.stop, width, TILE
            _call("sgemm", "N", "T", *shape, -1.0, below[under], below[span], 1.0, rest[under, span])

    pool.slices(lambda span: divide_right(below[span], corner), len(below), TILE)
    pool.slices(update, len(rest), TILE)
    return factorise(rest, pool)


def divide_right(matrix: Floats, factor: Floats) -> None:
    """Overwrites `matrix` with matrix @ inverse(factor).T."""
    _call("strsm", "R", "L", "T", "N", *matrix.shape, 1.0, factor, matrix)


def solve(factor: Floats, right_sides: Floats) -> None:
    """Overwrites `right_sides` with inverse(factor @ factor.T) @ right_sides."""
    for transpose in "NT":
        if right_sides.shape[1] == 1:
            _call("strsv", "L", transpose, "N", len(factor), factor, right_sides[:, 0])
        else:
            _call("strsm", "L", "L", transpose, "N", *right_sides.shape, 1.0, factor, right_sides)


def multiply_by_upper(symmetric: Floats, columns: Floats) -> Floats:
    """symmetric @ columns, reading only the upper triangle."""
    product = np.zeros_like(columns, order="F")
    if columns.shape[1] == 1:
        _call("ssymv", "U", len(symmetric), 1.0, symmetric, columns[:, 0], 0.0, product[:, 0])
    else:
        _call("ssymm", "L", "U", *columns.shape, 1.0, symmetric, columns, 0.0, product)
    return product
