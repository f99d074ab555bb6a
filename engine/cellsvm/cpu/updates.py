"""Subtracts multiples of kernel rows from several gradients, reading each row from memory once for all."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from cellsvm.arrays import Doubles, Floats, Ints
from cellsvm.cpu.kernels import PANEL, inner_loop

GRADIENTS = 5  # updated together: with PANEL columns each, their sums fill the vector registers
ROWS = 16  # summed in float32 before float64 takes over
LINE, AHEAD = 16, 96  # floats in a cache line, and how far ahead lines are asked for


def _emit_add_rows(_: Any, matrix: Any, rows: Any, times: Any, sums: Any) -> Any:
    """sums[GRADIENTS, whole panels] += times[ROWS, GRADIENTS].T @ matrix[rows[:ROWS]]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        matrix, rows, times, sums = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, args, strict=True)
        )
        stride, width = (cgutils.unpack_tuple(builder, array.shape)[1] for array in (matrix, sums))
        index = width.type
        single, double = ir.VectorType(ir.FloatType(), PANEL), ir.VectorType(ir.DoubleType(), PANEL)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), PANEL), None)
        for_reading = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # read, keep in every cache, data
        takes = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in for_reading)])
        prefetch = cgutils.get_or_insert_function(builder.module, takes, "llvm.prefetch.p0")

        def item(array: Any, position: int) -> Any:
            return builder.load(builder.gep(array.data, [index(position)]))

        def vector_at(array: Any, start: Any, column: Any, vector: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [builder.add(start, column)]), vector.as_pointer())

        starts = [builder.mul(item(rows, row), stride) for row in range(ROWS)]
        with cgutils.for_range_slice(builder, index(0), width, index(PANEL)) as (column, _):
            totals = [ir.Constant(single, None)] * GRADIENTS
            for row, start in enumerate(starts):
                for ahead in range(AHEAD, AHEAD + PANEL, LINE):
                    line = vector_at(matrix, start, builder.add(column, index(ahead)), ir.IntType(8))
                    builder.call(prefetch, [line, *for_reading])
                values = builder.load(vector_at(matrix, start, column, single), align=4)
                for p in range(GRADIENTS):
                    own = item(times, row * GRADIENTS + p)
                    own = builder.insert_element(ir.Constant(single, None), own, ir.IntType(32)(0))
                    product = builder.fmul(
                        values, builder.shuffle_vector(own, own, lane_zero), flags=["contract"]
                    )
                    totals[p] = builder.fadd(totals[p], product, flags=["contract"])
            for p, total in enumerate(totals):
                place = vector_at(sums, builder.mul(index(p), width), column, double)
                builder.store(
                    builder.fadd(builder.load(place, align=8), builder.fpext(total, double)), place, align=8
                )

    return types.void(matrix, rows, times, sums), generate


_add_rows: Callable[..., None] = intrinsic(_emit_add_rows)


@inner_loop
def _add_all(matrix: Floats, rows: Ints, times: Floats, sums: Doubles) -> None:
    for first in range(0, len(rows), ROWS):
        for group in range(len(sums)):
            _add_rows(matrix, rows[first:], times[group, first:], sums[group])


@njit(cache=True, nogil=True)
def subtract_rows(matrix: Floats, rows: Ints, changes: Floats, g: Doubles, live: Ints) -> None:
    """g[live] -= changes @ matrix[rows], for a matrix of whole panels."""
    groups, width = -(-len(live) // GRADIENTS), matrix.shape[1]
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
    _add_all(matrix, changed[:count], times, sums)
    for p in range(len(live)):
        own, total = g[live[p]], sums[p // GRADIENTS, p % GRADIENTS]
        for i in range(len(own)):
            own[i] -= total[i]


def product(vectors: Floats, matrix: Floats, columns: int) -> Doubles:
    """vectors @ matrix[:, :columns]. With few vectors, BLAS would spend longer repacking than multiplying."""
    result = np.zeros((len(vectors), columns))
    subtract_rows(matrix, np.arange(vectors.shape[1]), -vectors, result, np.arange(len(vectors)))
    return result
