"""Compares a device with the CPU on problems that reach every kernel, library call and precision."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.kernel import Kernel
from cellsvm.errors import DeviceError
from cellsvm.solvers.backend import Dual, Request, Solution
from cellsvm.solvers.cuda import descent, factors, pairs, paths
from cellsvm.solvers.cuda.backend import CudaBackend
from cellsvm.solvers.folds import Folds, leave_one_out

POINTS = 9 * descent.THREADS // 4 + 1  # so that every loop over a block turns, and ends unevenly
FEATURES = 2 * pairs.CHUNK + 1  # and the loop over chunks too
COSTS, TOL = (0.3, 1.0), 1e-5
DESCENDED = 0.03  # between scores of size 1; two solutions to TOL differ by less
ROUNDED = 1e-3  # the same for what is not iterated, and so differs by float32's rounding alone


def check_against_cpu(backend: CudaBackend) -> None:
    for what, difference, allowed in _comparisons(replace(backend, smallest_expansion=0)):
        if backend.solved_by["cpu"] or not difference < allowed:
            raise DeviceError(
                f"the {backend.lanes.device.name} failed a check against the CPU, in {what}: it left "
                f"{backend.solved_by['cpu']} problems to the CPU, and scores differ by {difference:.2g}"
            )


def _comparisons(backend: CudaBackend) -> Iterator[tuple[str, float, float]]:
    """Past the second size of each loop, the device uses wider blocks or other library routines."""
    for count in (POINTS, paths.SMALL_POINTS + 1):
        hinge, _ = _requests(backend, count)
        (found,), (expected,) = (each.follow([hinge], COSTS)[-1] for each in (backend, backend.cpu))
        yield f"descent on {count} points", _difference(found, expected), DESCENDED
    for count in (POINTS, factors.LARGEST_STACKED + 1):
        _, squared = _requests(backend, count)
        (expected,) = backend.cpu.solve([squared])
        for precision in (np.float32, np.float64):
            solved = backend.by_factors(precision, {(0, 0): squared}).get((0, 0))
            difference = _difference(solved, expected) if solved else np.inf
            yield f"{precision.__name__} factors of {count} points", difference, ROUNDED
    rng = np.random.default_rng(0)
    rows, coefficients = (
        rng.standard_normal(shape, np.float32) for shape in [(POINTS, FEATURES), (2, POINTS)]
    )
    rows[:, -2:] = rows[:, -2:] > 0
    for kernel in (Kernel("matern", FEATURES**-0.5), Kernel("product", 1 / FEATURES, prices=(2.0, 5.0))):
        sums: list[Doubles] = [
            each.evaluate(rows, each.load(rows), kernel, coefficients / np.float32(POINTS**0.5))
            for each in (backend, backend.cpu)
        ]
        yield f"a {kernel.name} expansion", float(np.abs(sums[0] - sums[1]).max()), ROUNDED


def _requests(backend: CudaBackend, count: int) -> tuple[Request, Request]:
    """Under the hinge loss, and under the squared loss."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((count, FEATURES), np.float32)
    y, fold = np.sign(rows[:, 0] + rng.normal(size=(1, count))), np.arange(count) % 2
    points, weight, one = backend.load(rows), np.ones((1, count)), np.ones(1)
    hinge = Dual(y, weight * (y > 0), weight * (y < 0), weight, -one, one)
    squared = Dual(y, weight, weight, weight, -one, one, quadratic=True)
    halves, each_row = Folds(fold, fold != np.arange(2)[:, None]), leave_one_out(np.ones(count, bool))
    return (
        Request(points, hinge, halves, Kernel("gaussian", 1 / FEATURES), COSTS[0], TOL, clipped=False),
        Request(points, squared, each_row, Kernel("laplace", FEATURES**-0.5), COSTS[0], TOL, clipped=False),
    )


def _difference(found: Solution, expected: Solution) -> float:
    return float(np.abs(found.held_out - expected.held_out).max())
