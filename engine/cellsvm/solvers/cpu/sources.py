"""Where the solvers get kernel values: a matrix in memory, or blocks computed when they are needed."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.errors import DataError
from cellsvm.solvers.cpu import kernels
from cellsvm.solvers.cpu.kernels import KINDS, TASK_VALUES, aligned, padded
from cellsvm.solvers.cpu.postings import exact_kernel
from cellsvm.solvers.cpu.products import Products, needs_products, own_values, uses_distances
from cellsvm.solvers.cpu.updates import product, subtract_rows

EXACT_VALUES = 1 << 16  # float64 values that stay in the second-level cache
# Times, as the number of features whose share of a distance takes as long to compute.
READING_FEATURES, ALLOCATING_FEATURES = 12, 250  # to read a stored distance; to get fresh memory for one
MIRRORING_FEATURES = 128  # to copy a value across the diagonal, with a wide margin
GATHERING_FEATURES = 8  # for each value of a row in memory, to pick out some of them


class CpuPoints:
    def __init__(self, rows: Floats) -> None:
        self.rows = rows
        # Squared, and kept once computing them again has cost as much as room for them would.
        self.distances: Floats | None = None
        self.features_spent = 0  # on each distance so far, beyond what reading it back would have cost
        self.lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def panels(self) -> Floats:
        return kernels.to_panels(self.rows)

    @cached_property
    def products(self) -> Products:
        return Products(self.rows)


class Scratch(threading.local):
    """Each thread's large buffers. Fresh pages cost more than filling them with kernel values."""

    def __init__(self) -> None:
        self._buffers: dict[str, Floats] = {}
        self.holds: tuple[CpuPoints, Kernel] | None = None  # what is in the buffer "matrix"

    def take(self, name: str, rows: int, columns: int) -> Floats:
        if len(self._buffers.get(name, ())) < rows * columns:
            self._buffers.pop(name, None)
            self._buffers[name] = aligned(rows * columns)
        return self._buffers[name][: rows * columns].reshape(rows, columns)


def _rows_per_task(columns: int) -> int:
    return padded(max(TASK_VALUES // columns, 1))


def _call(kernel: Kernel, left: Features, right: Features) -> Floats:
    assert kernel.function is not None
    if not (len(left) and len(right)):  # scikit-learn's kernels refuse empty arrays
        return np.zeros((len(left), len(right)), np.float32)
    if isinstance(left, SparseRows):
        result = kernel.function(left.to_scipy(), right.to_scipy())
        values = np.asarray(result.toarray() if hasattr(result, "toarray") else result, np.float32)
    else:
        values = np.asarray(kernel.function(left, right), np.float32)
    if values.shape != (len(left), len(right)) or not np.isfinite(values).all():
        raise DataError(
            f"The kernel must return a finite matrix of shape {(len(left), len(right))}, but its result "
            f"has shape {values.shape} and {np.count_nonzero(~np.isfinite(values))} non-finite values."
        )
    return values


def fill_between(queries: Floats, points: CpuPoints, kernel: Kernel, out: Floats) -> None:
    """Overwrites out[padded(queries), padded(points)] with kernel values."""
    if kernel.function:
        out[: len(queries)] = 0
        out[: len(queries), : len(points)] = _call(kernel, queries, points.rows)
    elif needs_products(points.rows, kernel):
        points.products.fill(queries, kernel, out)
    else:
        kernels.kernel_rows(
            queries, points.panels, KINDS[kernel.name], np.float32(kernel.gamma), kernel.price_list, out
        )


def kernel_row(query: Floats, points: CpuPoints, kernel: Kernel) -> Floats:
    """For one query, padded."""
    rows = aligned(padded(1), padded(len(points)))
    fill_between(query, points, kernel, rows)
    row: Floats = rows[0]
    return row


def fill_matrix(points: CpuPoints, kernel: Kernel, out: Floats, pool: Pool) -> None:
    """Overwrites out[padded(points), padded(points)]."""
    step = _rows_per_task(len(points))
    by_distances = uses_distances(points.rows, kernel)
    with points.lock:
        if points.features_spent > ALLOCATING_FEATURES and points.distances is None and by_distances:
            kept = aligned(*out.shape)
            pool.slices(
                lambda span: kernels.squared_distances(points.rows[span], points.panels, kept[span.start :]),
                len(points),
                step,
            )
            points.distances = kept
        points.features_spent += points.rows.shape[1] - READING_FEATURES

    if by_distances and points.distances is None and points.rows.shape[1] > MIRRORING_FEATURES:
        _fill_by_symmetry(points.rows, kernel, out, pool)
        return

    def fill(span: slice) -> None:
        if points.distances is None or not by_distances:
            fill_between(points.rows[span], points, kernel, out[span.start :])
        else:
            squared = points.distances[span].reshape(-1)
            kernels.kernel_values(
                squared, KINDS[kernel.name], np.float32(kernel.gamma), out[span].reshape(-1)
            )

    pool.slices(fill, len(points), step)


def _fill_by_symmetry(rows: Floats, kernel: Kernel, out: Floats, pool: Pool) -> None:
    """Its panels are not kept: with pairs of classes, they would hold each wide row many times over."""
    panels, kind, gamma = kernels.to_panels(rows), KINDS[kernel.name], np.float32(kernel.gamma)
    shares = min(pool.threads, len(panels))
    pool.map(
        lambda first: kernels.symmetric_rows(rows, panels, kind, gamma, out, first, shares), range(shares)
    )


def evaluate(queries: Floats, points: CpuPoints, kernel: Kernel, coefficients: Floats, pool: Pool) -> Doubles:
    if needs_products(points.rows, kernel):
        return points.products.evaluate(queries, kernel, coefficients, pool)
    if len(queries) > 1 and len(queries) > (step := _rows_per_task(len(points))):
        expand = partial(evaluate, points=points, kernel=kernel, coefficients=coefficients, pool=pool)
        return np.concatenate(pool.slices(lambda span: expand(queries[span]), len(queries), step), axis=1)
    if kernel.function:
        return coefficients.astype(np.float64) @ _call(kernel, queries, points.rows).T
    kind, gamma = KINDS[kernel.name], np.float32(kernel.gamma)
    return kernels.expand(queries, points.panels, coefficients, kind, gamma, kernel.price_list)


@dataclass
class DenseSource:
    """The whole matrix, which stays in the thread's scratch for the next request with this kernel."""

    points: CpuPoints
    kernel: Kernel
    scratch: Scratch
    pool: Pool

    def __post_init__(self) -> None:
        size = padded(len(self.points))
        self.matrix = self.scratch.take("matrix", size, size)
        if self.scratch.holds != (self.points, self.kernel):
            self.scratch.holds = None
            fill_matrix(self.points, self.kernel, self.matrix, self.pool)
            self.scratch.holds = (self.points, self.kernel)

    def diagonal(self) -> Doubles:
        return self.matrix.diagonal()[: len(self.points)].astype(np.float64)

    def block(self, working: Ints) -> tuple[Floats, Flags]:
        """Room for the working set's sub-matrix, and which of its rows are there already."""
        if len(working) == len(self.points):
            return self.matrix, np.ones(len(working), bool)
        rows = self.points.rows
        computing = len(working) * (rows.shape[1] + READING_FEATURES)
        if computing < GATHERING_FEATURES * len(rows) and uses_distances(rows, self.kernel):
            return _computed_block(self, working)
        return self.scratch.take("block", len(working), padded(len(working))), np.zeros(len(working), bool)

    def subtract(self, rows: Ints, changes: Floats, g: Doubles, live: Ints) -> None:
        """g[live] -= changes @ K[rows]"""
        subtract_rows(self.matrix, rows, changes, g, live, self.pool)

    def multiply(self, vectors: Floats) -> Doubles:
        """vectors @ K"""
        return product(vectors, self.matrix, len(self.points), self.pool)

    def row(self, point: int) -> Floats:
        row: Floats = self.matrix[point]
        return row

    def first_rows(self, count: int) -> Floats:
        return self.matrix[:count, : len(self.points)].copy()


@dataclass
class ComputedSource:
    """Caches only the working set's sub-matrix. Other values cost about as much to compute as to read."""

    points: CpuPoints
    kernel: Kernel
    scratch: Scratch
    pool: Pool

    def __post_init__(self) -> None:
        self.matrix = np.empty((0, 0), np.float32)

    def diagonal(self) -> Doubles:
        if not self.kernel.function:
            return own_values(self.points.rows, self.kernel)
        pieces = (self.points.rows[start : start + 256] for start in range(0, len(self.points), 256))
        return np.concatenate(
            [_call(self.kernel, rows, rows).diagonal() for rows in pieces], dtype=np.float64
        )

    def block(self, working: Ints) -> tuple[Floats, Flags]:
        return _computed_block(self, working)

    def subtract(self, rows: Ints, changes: Floats, g: Doubles, live: Ints) -> None:
        changed = np.flatnonzero(changes.any(axis=0))
        if len(changed):
            movers = CpuPoints(self.points.rows[rows[changed]])
            g[live] -= evaluate(
                self.points.rows, movers, self.kernel, changes.take(changed, axis=1), self.pool
            )

    def multiply(self, vectors: Floats) -> Doubles:
        return evaluate(self.points.rows, self.points, self.kernel, vectors, self.pool)

    def row(self, point: int) -> Floats:
        return kernel_row(self.points.rows[point : point + 1], self.points, self.kernel)

    def first_rows(self, count: int) -> Floats:
        rows = aligned(padded(count), padded(len(self.points)))
        fill_between(self.points.rows[:count], self.points, self.kernel, rows)
        return rows[:count, : len(self.points)]


KernelSource = DenseSource | ComputedSource


def _computed_block(source: KernelSource, working: Ints) -> tuple[Floats, Flags]:
    block = source.scratch.take("block", padded(len(working)), padded(len(working)))
    fill_matrix(CpuPoints(source.points.rows[working]), source.kernel, block, source.pool)
    return block, np.ones(len(working), bool)


def exact_product(source: KernelSource, b: Doubles) -> Doubles:
    """b @ K with the kernel in float64, for when float32's rounding of it would show."""
    if needs_products(source.points.rows, source.kernel):
        return source.points.products.evaluate(source.points.rows, source.kernel, b, source.pool)
    points = source.points.rows - source.points.rows.mean(axis=0, dtype=np.float64)
    support, norms = np.flatnonzero(b.any(axis=0)), np.vecdot(points, points)[:, None]
    left = np.hstack([-2 * points, norms, np.ones_like(norms)])
    right, own = np.hstack([points, np.ones_like(norms), norms])[support].T, b[:, support].T
    kernel = replace(source.kernel, gamma=float(np.float32(source.kernel.gamma)))

    def multiply(span: slice) -> Doubles:
        squared = left[span] @ right
        product: Doubles = exact_kernel(kernel, np.maximum(squared, 0, out=squared)) @ own
        return product

    return np.vstack(
        source.pool.slices(multiply, len(points), max(EXACT_VALUES // max(len(support), 1), 8))
    ).T
