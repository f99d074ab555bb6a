"""The loops that put rows in a space. Not BLAS, whose rounding would depend on the number of rows."""

from functools import partial
from typing import Any

import numpy as np
from numba import njit

from cellsvm.core.arrays import Floats
from cellsvm.solvers.cpu.kernels import QUERIES, inner_loop
from cellsvm.solvers.cpu.vectors import PANEL, Writer, tile

FARTHEST = 1e15  # so that squared distances stay finite in float32
STRETCH = 256  # values that make a loop long enough to vectorise


@partial(inner_loop, fastmath=set())  # the outer edges are infinite
def _warp_stretches(values: Floats, pieces: Floats, out: Floats) -> None:
    for first in range(0, len(out), pieces.shape[2]):
        given, own = values[first:], out[first : first + pieces.shape[2]]
        own[:] = 0
        for p in range(len(pieces)):
            low, high, slope, start = pieces[p, 0], pieces[p, 1], pieces[p, 2], pieces[p, 3]
            for k in range(len(own)):
                own[k] += slope[k] * (min(max(given[k], low[k]), high[k]) - start[k])
        for k in range(len(own)):
            own[k] = min(max(own[k], np.float32(-FARTHEST)), np.float32(FARTHEST))


@njit(cache=True, nogil=True)
def warp(features: Floats, edges: Floats, slopes: Floats, origin: Floats, out: Floats) -> None:
    """The sum over pieces of the slope times the length of the piece that lies between origin and value."""
    width = features.shape[1]
    together = max(min(len(features) // 8, STRETCH // width), 1)  # rows that are treated as one
    pieces = np.empty((len(slopes), 4, together * width), np.float32)
    for p in range(len(slopes)):
        for first in range(0, together * width, width):
            for f in range(width):
                low, high, k = edges[p, f], edges[p + 1, f], first + f
                pieces[p, 0, k], pieces[p, 1, k], pieces[p, 2, k] = low, high, slopes[p, f]
                pieces[p, 3, k] = min(max(origin[f], low), high)
    _warp_stretches(features.ravel(), pieces, out.reshape(-1))


@tile
def _product_tile(write: Writer, rows: Any, first: Any, mixing: Any, column: Any, out: Any) -> None:
    last, sums = write.sum(write.length(rows), -1), write.sums(QUERIES)
    with write.loop(0, write.length(mixing)) as feature:
        weights = write.load(mixing, feature, column)
        for q, total in enumerate(sums):
            write.add_product(
                total, write.spread(rows, write.least(write.sum(first, q), last), feature), weights
            )
    for q, total in enumerate(sums):
        write.store(write.value(total), out, q, column)


@inner_loop
def _mix_tiles(rows: Floats, mixing: Floats, mixed: Floats) -> None:
    for first in range(0, len(rows), QUERIES):
        for column in range(0, mixing.shape[1], PANEL):
            _product_tile(rows, first, mixing, column, mixed)
        for q in range(min(QUERIES, len(rows) - first)):
            own, new = rows[first + q], mixed[q]
            for f in range(len(own)):
                own[f] = new[f]


@njit(cache=True, nogil=True)
def mix(rows: Floats, mixing: Floats) -> None:
    """Overwrites `rows` with rows @ mixing."""
    wider = np.zeros((len(mixing), -(-len(mixing) // PANEL) * PANEL), np.float32)
    for f in range(len(mixing)):
        own, given = wider[f], mixing[f]
        for g in range(len(given)):
            own[g] = given[g]
    _mix_tiles(rows, wider, np.empty((QUERIES, wider.shape[1]), np.float32))
