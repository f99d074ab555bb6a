"""Kernel matrices and kernel expansions, on tiles of pairs that stay in registers.

As on the CPU, a distance is a sum of squared differences: a repeated row is at distance exactly 0, and a
row's result does not depend on its batch. A thread holds two queries, and meets a tile of vectors with them.
"""

import math

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.solvers.cuda.language import IS_SIMULATED, cuda, on_device, roughly_on_device

THREADS, TILE, CHUNK = (2, 8, 2) if IS_SIMULATED else (128, 32, 16)  # a chunk is features staged at once
BLOCK_QUERIES = 2 * THREADS
AT_ONCE, IN_FLIGHT = THREADS // CHUNK, 4  # rows that a block stages with one load, and loads that overlap
STAGE_WIDTH = BLOCK_QUERIES + 2  # spreads a query's features over the banks of shared memory
FARTHEST = 40  # a kernel value stops falling here, so that an infinite distance gives no NaN
STEEP = 1e20

KINDS = {"gaussian": 0, "laplace": 1, "matern": 2, "product": 3}
GAUSSIAN, LAPLACE, MATERN, PRODUCT = KINDS.values()

# A task's row. A matrix's is the first part, in which the queries are the vectors.
KIND, GAMMA, FEATURES, PRICES, PRICES_AT, VECTORS, VECTORS_AT, QUERIES, QUERIES_AT, OUT_AT, STRIDE = range(11)
OUTPUTS, COEFFICIENTS_AT = range(11, 13)
FIELDS = 13


@on_device
def _stage(rows: Floats, at: int, first: int, last: int, features: int, staged: Floats, count: int) -> None:
    """Copies this thread's feature of every few rows from `first` on."""
    own, row = cuda.threadIdx.x & (CHUNK - 1), np.uint32(cuda.threadIdx.x) // np.uint32(CHUNK)
    source, end, place = at + (first + int(row)) * features, at + last * features, np.uint32(row)
    while place < count:
        for turn in range(IN_FLIGHT):
            staged[own, place + turn * AT_ONCE] = rows[min(source + turn * AT_ONCE * features, end)]
        source, place = source + IN_FLIGHT * AT_ONCE * features, np.uint32(place + IN_FLIGHT * AT_ONCE)


@on_device
def _measure_tile(
    inputs: Doubles, task: int, rows: Floats, first_query: int, first_vector: int, squared: Floats
) -> None:
    """Overwrites squared[2, TILE]. Past the last query or vector, that one is repeated."""
    queries = cuda.shared.array((CHUNK, STAGE_WIDTH), np.float32)
    vectors = cuda.shared.array((CHUNK, TILE), np.float32)
    thread, features = cuda.threadIdx.x, int(inputs[task + FEATURES])
    last_query, last_vector = int(inputs[task + QUERIES]) - 1, int(inputs[task + VECTORS]) - 1
    queries_at, vectors_at = int(inputs[task + QUERIES_AT]), int(inputs[task + VECTORS_AT])
    is_product, measures = int(inputs[task + KIND]) == PRODUCT, features - int(inputs[task + PRICES])
    for v in range(TILE):
        squared[0, v] = squared[1, v] = 0
    for start in range(0, features, CHUNK):
        feature = min(start + (thread & (CHUNK - 1)), features - 1)
        cuda.syncthreads()  # the last chunk has been read
        _stage(rows, queries_at + feature, first_query, last_query, features, queries, BLOCK_QUERIES)
        _stage(rows, vectors_at + feature, first_vector, last_vector, features, vectors, TILE)
        cuda.syncthreads()
        for f in range(min(CHUNK, features - start)):
            first, second = queries[f, thread], queries[f, thread + THREADS]
            if is_product:  # any difference between categories is so steep that it reaches their price
                steepness, price = np.float32(1), np.float32(STEEP)
                if start + f >= measures:
                    steepness, price = price, rows[int(inputs[task + PRICES_AT]) + start + f - measures]
                for v in range(TILE):
                    squared[0, v] += min(abs(first - vectors[f, v]) * steepness, price)
                    squared[1, v] += min(abs(second - vectors[f, v]) * steepness, price)
                continue
            for v in range(TILE):
                one, other = first - vectors[f, v], second - vectors[f, v]
                squared[0, v] += one * one
                squared[1, v] += other * other


@on_device
def _compute_tile(
    inputs: Doubles, task: int, rows: Floats, first_query: int, first_vector: int, values: Floats
) -> None:
    """Overwrites values[2, TILE]. Its loops are short enough to be unrolled, or it would leave registers."""
    _measure_tile(inputs, task, rows, first_query, first_vector, values)
    kind, gamma = int(inputs[task + KIND]), np.float32(inputs[task + GAMMA])
    if GAUSSIAN < kind < PRODUCT:
        for v in range(TILE):
            values[0, v], values[1, v] = math.sqrt(values[0, v]), math.sqrt(values[1, v])
    rise = np.float32(1 if kind == MATERN else 0)
    for v in range(TILE):
        values[0, v] = _decay(gamma * values[0, v], rise)
    for v in range(TILE):
        values[1, v] = _decay(gamma * values[1, v], rise)


@roughly_on_device
def _decay(reach: np.float32, rise: np.float32) -> np.float32:
    reach = min(reach, np.float32(FARTHEST))
    return np.float32(math.exp(-reach)) * (np.float32(1) + rise * reach)


def fill_matrices(inputs: Doubles, rows: Floats, matrices: Floats) -> None:
    """Overwrites a square for each task, whose side STRIDE is whole tiles, with zeros beyond its points."""
    task = cuda.blockIdx.z * FIELDS
    size, count, out = int(inputs[task + STRIDE]), int(inputs[task + VECTORS]), int(inputs[task + OUT_AT])
    first_query, first_vector = cuda.blockIdx.x * BLOCK_QUERIES, cuda.blockIdx.y * TILE
    if first_query >= size or first_vector >= size:
        return
    values = cuda.local.array((2, TILE), np.float32)
    _compute_tile(inputs, task, rows, first_query, first_vector, values)
    for own in range(2):
        column = first_query + cuda.threadIdx.x + own * THREADS
        if column < size:
            at, filled = out + first_vector * size + column, count - first_vector if column < count else 0
            for v in range(TILE):
                matrices[at + v * size] = values[own, v] if v < filled else np.float32(0)


def expand(inputs: Doubles, rows: Floats, sums: Doubles) -> None:
    """Adds to each task's [outputs, queries]. Its coefficients are among `rows`, STRIDE to an output."""
    task = cuda.blockIdx.y * FIELDS
    queries, vectors = int(inputs[task + QUERIES]), int(inputs[task + VECTORS])
    first_query = cuda.blockIdx.x * BLOCK_QUERIES
    if first_query >= queries:
        return
    values, query = cuda.local.array((2, TILE), np.float32), first_query + cuda.threadIdx.x
    for first_vector in range(0, vectors, TILE):
        _compute_tile(inputs, task, rows, first_query, first_vector, values)
        for output in range(int(inputs[task + OUTPUTS])):
            at = int(inputs[task + COEFFICIENTS_AT]) + output * int(inputs[task + STRIDE]) + first_vector
            first = second = np.float32(0)
            for v in range(TILE):  # the coefficients are padded with zeros to whole tiles
                first += rows[at + v] * values[0, v]
                second += rows[at + v] * values[1, v]
            out = int(inputs[task + OUT_AT]) + output * queries + query
            if query < queries:
                sums[out] += first
            if query + THREADS < queries:
                sums[out + THREADS] += second
