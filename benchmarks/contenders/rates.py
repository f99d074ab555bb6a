"""The machine's limits, and the engine's inner stages. Each score counts the work that was timed."""

import time
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.contenders import ours
from benchmarks.data import Array, Split
from benchmarks.grids import one_point
from benchmarks.records import Trial
from benchmarks.scoring import Score, kernel_work, work_done
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu import kernels, sources

GEMM_SIZE = 2048
READ_COLUMNS = 4096
FLOAT_BYTES = 4
PASSES = 8


def gemm(_: Split) -> Trial:
    left, right, out = np.random.default_rng(0).random((3, GEMM_SIZE, GEMM_SIZE), np.float32)
    return Trial(lambda: np.matmul(left, right, out=out), lambda _: work_done(flops=2 * GEMM_SIZE**3))


def read(_: Split, megabytes: int) -> Trial:
    """A matrix times a vector, which waits for nothing but memory."""
    matrix = np.ones(megabytes * 2**20 // FLOAT_BYTES, np.float32).reshape(-1, READ_COLUMNS)
    return Trial(
        lambda: [matrix @ matrix[0] for _ in range(PASSES)], lambda _: work_done(bytes=PASSES * matrix.nbytes)
    )


def matrix_fill(split: Split) -> Trial:
    """Distances and kernel values from bare rows, into memory that is already mapped."""
    kernel, size = Kernel("gaussian", one_point(split)["gamma"]), kernels.padded(len(split.X))
    matrix = kernels.aligned(size, size)
    matrix[:] = 0
    pairs = len(split.X) ** 2
    return Trial(
        lambda: sources.fill_matrix(sources.CpuPoints(split.X), kernel, matrix, Pool(1)),
        lambda _: work_done(**kernel_work(pairs, split.X.shape[1]), bytes=FLOAT_BYTES * pairs),
    )


def solver(split: Split, **options: Any) -> Trial:
    """Times a whole search. Another counts the kernel rows that its gradient updates read."""
    fit = ours.predictor(split, **options).fit

    def score(_: Any) -> Score:
        counts = dict.fromkeys(("kernel_rows", "bytes", "flops", "seconds_updating"), 0)
        subtract = sources.DenseSource.subtract

        def counting(source: sources.DenseSource, rows: Array, changes: Array, *rest: Any) -> None:
            start = time.perf_counter()
            subtract(source, rows, changes, *rest)
            counts["seconds_updating"] += time.perf_counter() - start
            rows_read = int(changes.any(axis=0).sum())
            counts["kernel_rows"] += rows_read
            counts["bytes"] += FLOAT_BYTES * rows_read * len(source.points)
            counts["flops"] += 2 * int(np.count_nonzero(changes)) * len(source.points)

        with patch.object(sources.DenseSource, "subtract", counting):
            fit()
        if not counts["kernel_rows"]:
            raise AssertionError("No gradient update went through DenseSource.subtract, so none was counted.")
        return work_done(**counts)

    return Trial(fit, score)
