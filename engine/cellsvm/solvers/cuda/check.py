"""Compares a device with the CPU on small problems that reach every kernel and library call."""

from dataclasses import replace

import numpy as np

from cellsvm.core.kernel import Kernel
from cellsvm.errors import DeviceError
from cellsvm.solvers.backend import Dual, Request
from cellsvm.solvers.cuda import descent
from cellsvm.solvers.cuda.backend import CudaBackend
from cellsvm.solvers.folds import Folds, leave_one_out

POINTS = 9 * descent.THREADS // 4 + 1  # so that every loop over a block turns, and ends unevenly
COSTS, TOL = (0.3, 1.0), 1e-5
AGREEMENT = 0.03  # between scores of size 1; two solutions to TOL differ by less


def check_against_cpu(backend: CudaBackend) -> None:
    rng, backend = np.random.default_rng(0), replace(backend, smallest_expansion=0)
    rows = rng.standard_normal((POINTS, 3), np.float32)
    y, fold = np.sign(rows[:, 0] + rng.normal(size=(1, POINTS))), np.arange(POINTS) % 2
    points, weight, one = backend.load(rows), np.ones((1, POINTS)), np.ones(1)
    hinge = Dual(y, weight * (y > 0), weight * (y < 0), weight, -one, one)
    squared = Dual(y, weight, weight, weight, -one, one, quadratic=True)
    batch = [
        Request(points, dual, folds, kernel, COSTS[0], TOL, clipped=False)
        for dual, folds, kernel in [
            (hinge, Folds(fold, fold != np.arange(2)[:, None]), Kernel("gaussian")),
            (squared, leave_one_out(np.ones(POINTS, bool)), Kernel("laplace")),
        ]
    ]
    expansion = rows, points, Kernel("matern", 1.0), rng.standard_normal((2, POINTS), np.float32)
    found, expected = (
        np.vstack(
            [*(solution.held_out for solution in each.follow(batch, COSTS)[-1]), each.evaluate(*expansion)]
        )
        for each in (backend, backend.cpu)
    )
    difference = float(np.abs(found - expected).max())
    if backend.solved_by["cpu"] or not difference < AGREEMENT:
        raise DeviceError(
            f"the {backend.lanes.device.name} failed a check against the CPU: it left "
            f"{backend.solved_by['cpu']} problems unsolved, and scores differ by {difference:.2g}"
        )
