from dataclasses import replace

import numpy as np
import pytest

from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.problems.problem import Problem
from cellsvm.solvers.backend import Request
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.folds import Folds, leave_one_out, no_folds

LEVEL, EPSILON = 0.8, 0.1
PROBLEMS = {
    "hinge": Problem("hinge", classes=2),
    "squared": Problem("squared"),
    "epsilon": Problem("epsilon", epsilon=EPSILON),
    "pinball": Problem("pinball", levels=(LEVEL,)),
    "expectile": Problem("expectile", levels=(LEVEL,)),
    "one_class": Problem("one_class"),
}


def pose(loss, wavy, rows, seed, backend, **options):
    X, target = wavy(rows, seed=seed)
    weight = np.random.default_rng(seed).uniform(0.2, 2, rows)
    _, (task,) = PROBLEMS[loss].pose(
        (target > 0) * 1.0 if loss == "hinge" else target / 3, weight, np.arange(rows), None
    )
    fold = np.arange(rows) % 3
    request = Request(
        backend.load(X),
        task.dual,
        Folds(fold, fold != np.arange(3)[:, None]),
        Kernel("gaussian", 0.5),
        2.0,
        1e-7,
    )
    return X, weight, replace(request, **options)


def true_gap(loss, K, y, c, b, clip):
    """Primal minus dual, each from its definition."""
    scores = K @ b
    residual = y - (np.clip(scores, 0 if loss == "one_class" else y.min(), y.max()) if clip else scores)
    side = np.where(residual > 0, LEVEL, 1 - LEVEL)
    losses, penalty = {
        "hinge": (np.maximum(y * residual, 0), 0),
        "one_class": (np.maximum(residual, 0), 0),
        "pinball": (side * abs(residual), 0),
        "epsilon": (np.maximum(abs(residual) - EPSILON, 0), EPSILON * abs(b).sum()),
        "squared": (residual**2, (b**2 / (4 * c)).sum()),
        "expectile": (side * residual**2, (b**2 / (4 * c * np.where(b > 0, LEVEL, 1 - LEVEL))).sum()),
    }[loss]
    return (b @ scores + c @ losses - y @ b + penalty) / c.sum()


@pytest.mark.parametrize("largest_matrix", [1000, 10], ids=["dense", "computed"])
@pytest.mark.parametrize("loss", PROBLEMS)
def test_every_fold_of_every_loss_matches_a_float64_solution(witness, wavy, loss, largest_matrix):
    backend = CpuBackend(Pool(1), largest_matrix)
    X, weight, request = pose(loss, wavy, 120, 1, backend, clipped=False)
    (solution,) = backend.solve([request])
    K, y = witness.kernel("gaussian", 0.5, X, X), request.dual.y[0]
    for fold, own in enumerate(request.folds.trained):
        epsilon = EPSILON * (loss == "epsilon")
        b = witness.solve(loss, K[np.ix_(own, own)], y[own], 2.0 * weight[own], LEVEL, epsilon)
        np.testing.assert_allclose(K @ solution.coefficients[0, fold], K[:, own] @ b, atol=3e-3)
        np.testing.assert_allclose(solution.held_out[0, ~own], K[np.ix_(~own, own)] @ b, atol=3e-3)
        assert not solution.coefficients[0, fold, ~own].any()


@pytest.mark.parametrize("seed", range(18))
def test_a_warm_path_stops_within_tol_of_the_true_gap(witness, wavy, seed):
    rng, loss, backend = np.random.default_rng(seed), list(PROBLEMS)[seed % 6], CpuBackend(Pool(2))
    kernel = Kernel(rng.choice(["gaussian", "laplace", "matern"]), 10 ** rng.uniform(-1.5, 1))
    clip = bool(seed // 6 % 2)
    X, weight, request = pose(
        loss, wavy, int(rng.integers(20, 2500)), seed, backend, kernel=kernel, tol=1e-3, clipped=clip
    )
    K, y, solution = witness.kernel(kernel.name, kernel.gamma, X, X), request.dual.y[0], None
    for C in (0.05, 1, 30, 3):
        (solution,) = backend.solve([replace(request, C=C, previous=solution)])
        assert solution.converged
        for b, own in zip(solution.coefficients[0], request.folds.trained, strict=True):
            lo, hi, *_ = witness.limits(loss, y, C * weight, LEVEL)
            assert ((lo - 1e-9 <= b) & (b <= hi + 1e-9)).all()
            cost = np.where(own, C * weight, 1e-30)
            assert true_gap(loss, K, y, cost, b, clip) <= 1.05e-3


def test_closed_form_leave_one_out_equals_refitting(witness, wavy):
    backend = CpuBackend(Pool(1))
    X, weight, request = pose("squared", wavy, 150, 2, backend, folds=leave_one_out(np.arange(150) >= 70))
    (solution,) = backend.solve([request])
    K, y = witness.kernel("gaussian", 0.5, X, X), request.dual.y[0]
    for row in range(70, 150, 9):
        rest = np.arange(150) != row
        b = np.linalg.solve(K[np.ix_(rest, rest)] + np.diag(1 / (4 * weight[rest])), y[rest])
        assert solution.held_out[0, row] == pytest.approx(K[row, rest] @ b, abs=1e-4)


def test_a_kernel_with_any_diagonal_is_solved(witness, wavy):
    def polynomial(left, right):
        return (left @ right.T / 3 + 1) ** 2

    backend = CpuBackend(Pool(1))
    kernel = Kernel("callable", function=polynomial)
    X, weight, request = pose(
        "hinge", wavy, 100, 3, backend, kernel=kernel, folds=no_folds(100), clipped=False
    )
    K = polynomial(np.float64(X), np.float64(X))
    expected = K @ witness.solve("hinge", K, request.dual.y[0], 2.0 * weight)
    np.testing.assert_allclose(backend.solve([request])[0].fitted[0], expected, atol=1e-2)


def test_a_hopeless_solve_ends_and_says_so(wavy):
    backend = CpuBackend(Pool(1))
    _, _, request = pose(
        "hinge", wavy, 300, 4, backend, C=1e12, kernel=Kernel("gaussian", 1e-4), clipped=False
    )
    (solution,) = backend.solve([request])
    assert not solution.converged
    assert np.isfinite(solution.coefficients).all()


def test_a_huge_c_is_checked_against_a_float64_kernel(witness, wavy):
    backend, kernel = CpuBackend(Pool(1)), Kernel("gaussian", 2.0**-9)
    X, weight, request = pose("hinge", wavy, 500, 5, backend, C=2.0**16, kernel=kernel, tol=1e-3)
    (solution,) = backend.solve([request])
    K = witness.kernel("gaussian", kernel.gamma, X, X)
    gaps = [
        true_gap("hinge", K, request.dual.y[0], np.where(own, request.C * weight, 1e-30), b, clip=True)
        for b, own in zip(solution.coefficients[0], request.folds.trained, strict=True)
    ]
    assert solution.gap == pytest.approx(max(gaps), abs=1e-7)
    assert solution.converged


@pytest.mark.parametrize("loss", ["hinge", "expectile", "squared"])
def test_threads_inside_one_solve_change_no_bit(wavy, loss):
    paths = []
    for backend in (CpuBackend(Pool(1)), CpuBackend(Pool(2))):
        _, _, request = pose(loss, wavy, 4500, 6, backend, kernel=Kernel("gaussian", 3), tol=1e-3)
        paths.append([solution for (solution,) in backend.follow([request], [1, 10])])
    for alone, shared in zip(*paths, strict=True):
        assert alone.converged
        np.testing.assert_array_equal(alone.coefficients, shared.coefficients)
