"""Distances, kernel values and kernel expansions in float32.

Distances are sums of squared differences, never |x|^2 + |z|^2 - 2xz: a repeated row is at distance
exactly 0, and a row's result does not depend on the batch it came in. The product kernel's distance is a
sum of absolute differences, and of `prices` for the last features, which are categories, where they differ.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.solvers.cpu.vectors import PANEL, Writer, tile

GAUSSIAN, LAPLACE, MATERN, PRODUCT = range(4)
KINDS = {"gaussian": GAUSSIAN, "laplace": LAPLACE, "matern": MATERN, "product": PRODUCT}

QUERIES = 4  # rows of a tile
STRIP = 256  # columns whose kernel values stay in the first-level cache
CACHED_FLOATS = 64 * 1024  # of panels, reused by every query before the next ones are read
TASK_VALUES = 1 << 20  # kernel values that are worth handing to another thread
FASTMATH = {"nnan", "ninf", "nsz", "contract"}
Loop = TypeVar("Loop", bound=Callable[..., Any])


def inner_loop(loop: Loop, fastmath: set[str] = FASTMATH) -> Loop:
    """Compiles a loop that allocates nothing. Without numba's runtime, a view costs no atomic count.

    Take rows by index: iterating over a matrix gives views of unknown layout, which do not vectorise.
    """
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
    fill_panels(points, panels)
    return panels


@inner_loop
def fill_panels(points: Floats, panels: Floats) -> None:
    for panel in range(len(panels)):
        for feature in range(points.shape[1]):
            for lane in range(PANEL):
                panels[panel, feature, lane] = points[min(panel * PANEL + lane, len(points) - 1), feature]


@tile
def _distance_tile(
    write: Writer, queries: Any, first: Any, panel: Any, out: Any, row: Any, column: Any
) -> None:
    """out[row + q, column : column + PANEL] = squared distances from queries[first + q] to a panel.

    Past the last query, the last one is repeated.
    """
    last, sums = write.sum(write.length(queries), -1), write.sums(QUERIES)
    with write.loop(0, write.length(panel)) as feature:
        values = write.load(panel, feature, 0)
        for q, total in enumerate(sums):
            own = write.spread(queries, write.least(write.sum(first, q), last), feature)
            difference = write.difference(values, own)
            write.add_product(total, difference, difference)
    for q, total in enumerate(sums):
        write.store(write.value(total), out, (row, q), column)


@tile
def _product_tile(
    write: Writer, queries: Any, first: Any, panel: Any, prices: Any, out: Any, column: Any
) -> None:
    """As `_distance_tile`, for the product kernel, into the first rows of `out`."""
    last, sums = write.sum(write.length(queries), -1), write.sums(QUERIES)
    rows = [write.least(write.sum(first, q), last) for q in range(QUERIES)]
    measures = write.builder.sub(write.length(panel), write.length(prices))
    with write.loop(0, measures) as feature:
        values = write.load(panel, feature, 0)
        for row, total in zip(rows, sums, strict=True):
            write.increase(total, write.size(write.difference(values, write.spread(queries, row, feature))))
    with write.loop(0, write.length(prices)) as category:
        values, price = write.load(panel, (measures, category), 0), write.spread(prices, category)
        for row, total in zip(rows, sums, strict=True):
            own = write.spread(queries, row, (measures, category))
            write.increase(total, write.where_unequal(values, own, price))
    for q, total in enumerate(sums):
        write.store(write.value(total), out, q, column)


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
    if kind in (GAUSSIAN, PRODUCT):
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
def squared_distances(queries: Floats, panels: Floats, out: Floats) -> None:
    """Overwrites out[queries rounded up to QUERIES, panels * PANEL]."""
    step = max(1, CACHED_FLOATS // (panels.shape[1] * PANEL))
    for start in range(0, len(panels), step):
        for first in range(0, len(queries), QUERIES):
            for panel in range(start, min(start + step, len(panels))):
                _distance_tile(queries, first, panels[panel], out, first, panel * PANEL)


@njit(cache=True, nogil=True)
def kernel_rows(
    queries: Floats, panels: Floats, kind: int, gamma: np.float32, prices: Floats, out: Floats
) -> None:
    """Overwrites out[queries, panels * PANEL] with kernel values, a few rows of distances at a time."""
    step = QUERIES if kind == PRODUCT else PANEL
    squared = np.empty((step, out.shape[1]), np.float32)
    for first in range(0, len(queries), step):
        stop = min(first + step, len(queries))
        if kind == PRODUCT:
            for panel in range(len(panels)):
                _product_tile(queries, first, panels[panel], prices, squared, panel * PANEL)
        else:
            squared_distances(queries[first:stop], panels, squared)
        kernel_values(squared.reshape(-1), kind, gamma, out[first:stop].reshape(-1))


@njit(cache=True, nogil=True)
def symmetric_rows(
    points: Floats, panels: Floats, kind: int, gamma: np.float32, out: Floats, first_panel: int, step: int
) -> None:
    """Every step-th panel's columns of a kernel matrix down to the diagonal, and their mirror images."""
    squared, values = np.empty((len(out), PANEL), np.float32), np.empty((len(out), PANEL), np.float32)
    for panel in range(first_panel, len(panels), step):
        left, stop = panel * PANEL, min((panel + 1) * PANEL, len(points))
        squared_distances(points[:stop], panels[panel : panel + 1], squared)
        kernel_values(squared[:stop].reshape(-1), kind, gamma, values[:stop].reshape(-1))
        for row in range(stop):
            for lane in range(PANEL):
                out[row, left + lane] = values[row, lane]
        for lane in range(PANEL):
            for row in range(left):
                out[left + lane, row] = values[row, lane]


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
    prices: Floats,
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
                if kind == PRODUCT:
                    _product_tile(queries, first, panels[column // PANEL], prices, squared, column - start)
                else:
                    _distance_tile(queries, first, panels[column // PANEL], squared, 0, column - start)
            kernel_values(flat, kind, gamma, values[: (len(queries) - first) * squared.shape[1]])
            for output in range(len(coefficients)):
                _add_products(values, coefficients[output, start:stop], sums[output, first:])


@njit(cache=True, nogil=True)
def expand(
    queries: Floats, panels: Floats, coefficients: Floats, kind: int, gamma: np.float32, prices: Floats
) -> Doubles:
    """[outputs, queries] of sum_j coefficients[output, j] * k(query, point j), with no matrix in memory."""
    strip = min(STRIP, len(panels) * PANEL, max(CACHED_FLOATS // (panels.shape[1] * PANEL), 2) * PANEL)
    sums = np.zeros((len(coefficients), len(queries) + QUERIES))
    room = np.zeros(2 * QUERIES * strip + 16, np.float32)
    skip = (64 - np.int64(room.ctypes.data) % 64) // 4
    flat = room[skip:][: QUERIES * strip]
    values = room[skip + len(flat) :][: len(flat)]
    _expand_strips(
        queries, panels, coefficients, kind, gamma, prices, flat.reshape(QUERIES, strip), flat, values, sums
    )
    return sums[:, : len(queries)]


def distances_between(queries: Floats, panels: Floats) -> Floats:
    """Squared distances: [queries, panels * PANEL]."""
    out = aligned(len(queries) + QUERIES, len(panels) * PANEL)
    squared_distances(queries, panels, out)
    return out[: len(queries)]
