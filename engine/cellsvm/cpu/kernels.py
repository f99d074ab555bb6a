"""Distances, kernel values and kernel expansions in float32.

Distances are sums of squared differences, never |x|^2 + |z|^2 - 2xz: a repeated row is at distance
exactly 0, and a row's result does not depend on the batch it came in.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from cellsvm.arrays import Doubles, Floats

GAUSSIAN, LAPLACE, MATERN = range(3)
KINDS = {"gaussian": GAUSSIAN, "laplace": LAPLACE, "matern": MATERN}

# A tile is QUERIES rows by PANEL columns: sixteen vector registers of sums, or eight with AVX2.
QUERIES = 4
# Cached code has PANEL built in, so it follows the processor that numba compiles for.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
PANEL = 64 if "+avx512f" in _FEATURES else 16
STRIP = 256  # columns whose kernel values stay in the first-level cache
CACHED_FLOATS = 64 * 1024  # of panels, reused by every query before the next ones are read
FASTMATH = {"nnan", "ninf", "nsz", "contract"}
Loop = TypeVar("Loop", bound=Callable[..., Any])


def inner_loop(loop: Loop, fastmath: set[str] = FASTMATH) -> Loop:
    """Compiles a loop that allocates nothing. Without numba's runtime, a view costs no atomic count."""
    options: dict[str, Any] = {"fastmath": fastmath, "error_model": "numpy", "_nrt": False}
    return cast(Loop, njit(cache=True, nogil=True, **options)(loop))


def summing_loop(loop: Loop) -> Loop:
    """An inner loop whose sums may be reordered, which lets them vectorise."""
    return inner_loop(loop, FASTMATH | {"reassoc"})


def padded(count: int) -> int:
    return -(-count // PANEL) * PANEL


def aligned(*shape: int) -> Floats:
    """An uninitialised array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + 16, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(shape)


def to_panels(points: Floats) -> Floats:
    """[points, features] as [panels, features, PANEL], the last point repeated to fill the last panel."""
    panels = aligned(padded(len(points)) // PANEL, points.shape[1], PANEL)
    _fill_panels(points, panels)
    return panels


@inner_loop
def _fill_panels(points: Floats, panels: Floats) -> None:
    for panel in range(len(panels)):
        for feature in range(points.shape[1]):
            for lane in range(PANEL):
                panels[panel, feature, lane] = points[min(panel * PANEL + lane, len(points) - 1), feature]


def _emit_distance_tile(_: Any, queries: Any, first: Any, panel: Any, out: Any, row: Any, column: Any) -> Any:
    """out[row + q, column : column + PANEL] = squared distances from queries[first + q] to a panel.

    Written in LLVM's portable vector types because numba would keep the sums in memory, not in registers.
    Past the last query, the last one is repeated.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        queries, panel, out = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2, 3)
        )
        first, row, column = args[1], args[4], args[5]
        count, features = cgutils.unpack_tuple(builder, queries.shape)
        stride = cgutils.unpack_tuple(builder, out.shape)[1]
        vector = ir.VectorType(ir.FloatType(), PANEL)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), PANEL), None)

        def vector_at(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        starts = []
        for q in range(QUERIES):
            index, last = builder.add(first, first.type(q)), builder.sub(count, count.type(1))
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
            starts.append(builder.gep(queries.data, [builder.mul(index, features)]))
        sums = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in starts]
        with cgutils.for_range(builder, features) as loop:
            values = builder.load(vector_at(panel, builder.mul(loop.index, loop.index.type(PANEL))), align=4)
            for start, total in zip(starts, sums, strict=True):
                own = builder.load(builder.gep(start, [loop.index]))
                own = builder.insert_element(ir.Constant(vector, None), own, ir.IntType(32)(0))
                difference = builder.fsub(values, builder.shuffle_vector(own, own, lane_zero))
                square = builder.fmul(difference, difference, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)
        for q, total in enumerate(sums):
            offset = builder.add(builder.mul(builder.add(row, row.type(q)), stride), column)
            builder.store(builder.load(total), vector_at(out, offset), align=4)

    return types.void(queries, types.intp, panel, out, types.intp, types.intp), generate


_distance_tile: Callable[..., None] = intrinsic(_emit_distance_tile)


@njit(inline="always", fastmath=FASTMATH)
def _decay(x: np.float32) -> np.float32:
    """exp(-x) for x >= 0, as 2^whole * 2^fraction, which vectorises where np.exp does not.

    It stops falling at 2^-40, so that products of kernel values do not become slow denormals.
    """
    power = max(x * np.float32(-1.4426950408889634), np.float32(-40))
    whole = np.rint(power)
    t = power - whole
    series = np.float32(1.5403530e-4) * t + np.float32(1.3400432e-3)
    series = series * t + np.float32(9.6181291e-3)
    series = series * t + np.float32(5.5503272e-2)
    series = series * t + np.float32(2.4022651e-1)
    series = series * t + np.float32(6.9314720e-1)
    scale: np.float32 = np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)
    return np.float32((series * t + np.float32(1)) * scale)


@inner_loop
def kernel_values(squared: Floats, kind: int, gamma: np.float32, out: Floats) -> None:
    """Overwrites `out` with the kernel at each squared distance. Both are flat and do not overlap."""
    if kind == GAUSSIAN:
        for j in range(len(out)):
            out[j] = _decay(gamma * squared[j])
    elif kind == LAPLACE:
        for j in range(len(out)):
            out[j] = _decay(gamma * np.sqrt(squared[j]))
    else:
        for j in range(len(out)):
            reach = min(gamma * np.sqrt(squared[j]), np.float32(30))
            out[j] = (np.float32(1) + reach) * _decay(reach)


@inner_loop
def laplace_slopes(squared: Floats, values: Floats, factors: Floats) -> None:
    """Multiplies `factors` by the derivative of exp(-d) with respect to d squared. All are flat."""
    for j in range(len(factors)):
        distance = np.sqrt(squared[j])
        slope = np.float32(-0.5) * values[j] / max(distance, np.float32(1e-4))
        factors[j] *= slope if distance > np.float32(1e-4) else np.float32(0)


@inner_loop
def squared_distances(queries: Floats, panels: Floats, out: Floats) -> None:
    """Overwrites out[queries rounded up to QUERIES, panels * PANEL]."""
    step = max(1, CACHED_FLOATS // (panels.shape[1] * PANEL))
    for start in range(0, len(panels), step):
        for first in range(0, len(queries), QUERIES):
            for panel in range(start, min(start + step, len(panels))):
                _distance_tile(queries, first, panels[panel], out, first, panel * PANEL)


@njit(cache=True, nogil=True)
def kernel_rows(queries: Floats, panels: Floats, kind: int, gamma: np.float32, out: Floats) -> None:
    """Overwrites out[queries, panels * PANEL] with kernel values, a few rows of distances at a time."""
    squared = np.empty((PANEL, out.shape[1]), np.float32)
    for first in range(0, len(queries), PANEL):
        stop = min(first + PANEL, len(queries))
        squared_distances(queries[first:stop], panels, squared)
        kernel_values(squared.reshape(-1), kind, gamma, out[first:stop].reshape(-1))


@summing_loop
def _add_products(values: Floats, coefficients: Floats, sums: Doubles) -> None:
    strip = len(values) // QUERIES
    a, b, c, d = values, values[strip:], values[2 * strip :], values[3 * strip :]
    sum_a = sum_b = sum_c = sum_d = np.float32(0)
    for j in range(len(coefficients)):
        sum_a += a[j] * coefficients[j]
        sum_b += b[j] * coefficients[j]
        sum_c += c[j] * coefficients[j]
        sum_d += d[j] * coefficients[j]
    sums[0] += sum_a
    sums[1] += sum_b
    sums[2] += sum_c
    sums[3] += sum_d


@inner_loop
def _expand_strips(
    queries: Floats,
    panels: Floats,
    coefficients: Floats,
    kind: int,
    gamma: np.float32,
    squared: Floats,
    flat: Floats,
    values: Floats,
    sums: Doubles,
) -> None:
    """`flat` is `squared` again, and `values` is as long."""
    for start in range(0, coefficients.shape[1], squared.shape[1]):
        stop = min(start + squared.shape[1], coefficients.shape[1])
        for first in range(0, len(queries), QUERIES):
            for column in range(start, stop, PANEL):
                _distance_tile(queries, first, panels[column // PANEL], squared, 0, column - start)
            kernel_values(flat, kind, gamma, values[: (len(queries) - first) * squared.shape[1]])
            for output in range(len(coefficients)):
                _add_products(values, coefficients[output, start:stop], sums[output, first:])


@njit(cache=True, nogil=True)
def expand(queries: Floats, panels: Floats, coefficients: Floats, kind: int, gamma: np.float32) -> Doubles:
    """[outputs, queries] of sum_j coefficients[output, j] * k(query, point j), with no matrix in memory."""
    strip = min(STRIP, len(panels) * PANEL, max(CACHED_FLOATS // (panels.shape[1] * PANEL), 2) * PANEL)
    sums = np.zeros((len(coefficients), len(queries) + QUERIES))
    room = np.zeros(2 * QUERIES * strip + 16, np.float32)
    skip = (64 - np.int64(room.ctypes.data) % 64) // 4
    flat = room[skip:][: QUERIES * strip]
    values = room[skip + len(flat) :][: len(flat)]
    _expand_strips(
        queries, panels, coefficients, kind, gamma, flat.reshape(QUERIES, strip), flat, values, sums
    )
    return sums[:, : len(queries)]


def distances_between(queries: Floats, panels: Floats) -> Floats:
    """Squared distances: [queries, panels * PANEL]."""
    out = aligned(len(queries) + QUERIES, len(panels) * PANEL)
    squared_distances(queries, panels, out)
    return out[: len(queries)]
