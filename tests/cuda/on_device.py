"""The device tests. They run on a GPU as they are, and test_simulator.py runs them in numba's simulator.

They need only unittest: `python -m unittest tests/cuda/on_device.py`.
Sizes follow the width of a block, so that both reach the same loops.
"""

import threading
import time
import unittest
from dataclasses import replace
from functools import partial, update_wrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from cellsvm import Classifier, Regressor, load
from cellsvm.core.control import Control
from cellsvm.core.kernel import Kernel
from cellsvm.errors import Cancelled, DeviceError
from cellsvm.problems.problem import Problem
from cellsvm.solvers.backend import Request
from cellsvm.solvers.cuda import access, descent, pairs, paths
from cellsvm.solvers.cuda.access import gpu_backend, gpu_lanes
from cellsvm.solvers.cuda.check import check_against_cpu
from cellsvm.solvers.cuda.lanes import Lanes
from cellsvm.solvers.cuda.language import IS_SIMULATED
from cellsvm.solvers.cuda.waiting import WaitingPool
from cellsvm.solvers.folds import Folds, leave_one_out, no_folds

FEW, MANY = descent.SLOTS - 1, 4 * descent.THREADS + 3
SOME = 11 if IS_SIMULATED else 700
PROBLEMS = {
    "hinge": Problem("hinge", classes=2),
    "squared": Problem("squared"),
    "epsilon": Problem("epsilon", epsilon=0.1),
    "pinball": Problem("pinball", levels=(0.3, 0.8)),
    "expectile": Problem("expectile", levels=(0.8,)),
    "one_class": Problem("one_class"),
}
CASES = []


def cases(*everywhere, on_a_gpu=()):
    """Runs a test with each of these tuples of arguments. `on_a_gpu` are too much for the simulator."""

    def register(test):
        for arguments in (*everywhere, *(() if IS_SIMULATED else on_a_gpu)):
            name = f"{test.__name__}{arguments}"
            case = unittest.FunctionTestCase(
                update_wrapper(partial(test, *arguments), test), tearDown=patch.stopall, description=name
            )
            CASES.append(case)

    return register


def load_tests(*_):
    return unittest.TestSuite(CASES)


def swap(owner, name, value):
    patch.object(owner, name, value).start()


raises, logs = unittest.TestCase().assertRaisesRegex, unittest.TestCase().assertLogs


def on_gpu(control=None):
    return replace(gpu_backend(gpu_lanes(), WaitingPool(2, control)), smallest_expansion=0)


def true_kernel(kernel, left, right):
    if kernel.name == "product":  # with one category, which is last
        reach = cdist(np.float64(left[:, :-1]), np.float64(right[:, :-1]), "cityblock")
        return np.exp(-kernel.gamma * (reach + kernel.prices[0] * (left[:, -1:] != right[:, -1])))
    reach = cdist(np.float64(left), np.float64(right)) ** (2 if kernel.name == "gaussian" else 1)
    return np.exp(-kernel.gamma * reach) * (1 + kernel.gamma * reach * (kernel.name == "matern"))


def wavy(count, seed=0, features=3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((count, features), np.float32)
    return X, (np.sin(2 * X[:, 0]) + 0.7 * X[:, 1] + 0.2 * rng.normal(size=count)) / 3


def pose(backend, problem, count, seed=0, **options):
    X, target = wavy(count, seed)
    if problem.classes:
        target = np.argsort(np.argsort(target)) * problem.classes // count * 1.0
    weight, fold = np.random.default_rng(seed).uniform(0.2, 2, count), np.arange(count) % 2
    _, (task,) = problem.pose(target, weight, np.arange(count), None)
    folds = Folds(fold, fold != np.arange(2)[:, None])
    return replace(Request(backend.load(X), task.dual, folds, Kernel("gaussian", 0.5), 1.0, 1e-3), **options)


def true_gap(request, solution):
    """Primal minus dual in float64. It also checks the bounds and the scores that came back."""
    dual, folds, b = request.dual, request.folds, solution.coefficients
    scores = b @ true_kernel(request.kernel, request.points.rows, request.points.rows)
    slack = 1e-4 + 1e-5 * np.linalg.norm(b, axis=2).max()
    np.testing.assert_allclose(solution.fitted, scores.mean(axis=1), atol=slack)
    own_fit = np.maximum(folds.fold, 0)
    np.testing.assert_allclose(solution.held_out, scores[:, own_fit, np.arange(len(own_fit))], atol=slack)
    y = dual.y[:, None]
    above, below = (request.C * side[:, None] * folds.trained for side in (dual.above, dual.below))
    cost = np.where(b > 0, above, below)
    assert (np.abs(b) <= (np.where(cost > 0, np.inf, 0) if dual.quadratic else cost * (1 + 1e-12))).all()
    limits = (
        (dual.floor[:, None, None], dual.ceiling[:, None, None]) if request.clipped else (-np.inf, np.inf)
    )
    residual = y - np.clip(scores, *limits)
    loss = np.where(residual > 0, above, below) * np.maximum(abs(residual) - dual.epsilon, 0) ** (
        1 + dual.quadratic
    )
    penalty = dual.epsilon * abs(b) + dual.quadratic * b**2 / np.maximum(4 * cost, 1e-300)
    return (
        (loss + penalty + b * (scores - y)).sum(axis=2) / (request.C * dual.weight @ folds.trained.T)
    ).max()


@cases(
    ("gaussian", 1, 1, 1),
    ("laplace", pairs.BLOCK_QUERIES + 1, pairs.TILE + 1, pairs.CHUNK + 1),
    ("matern", 3, 9 * pairs.TILE - 1, 3 * pairs.CHUNK),
    ("product", 3, pairs.TILE + 1, pairs.CHUNK + 2),
    on_a_gpu=[("gaussian", 100_001, 77, 54)],
)
def test_expansions_match_float64(name, queries, vectors, features):
    rng, backend, kernel = (
        np.random.default_rng(0),
        on_gpu(),
        Kernel(name, 1 / features, prices=(3.0,) * (name == "product")),
    )
    left, right = (100 + rng.standard_normal((count, features), np.float32) for count in (queries, vectors))
    left[:, -1], right[:, -1] = left[:, -1] > 100, right[:, -1] > 100
    left[0], coefficients = right[0], rng.standard_normal((3, vectors), np.float32)
    found = backend.evaluate(left, backend.load(right), kernel, coefficients)
    np.testing.assert_allclose(found, coefficients @ true_kernel(kernel, right, left), atol=2e-5)
    alone = backend.evaluate(left[-1:], backend.load(right), kernel, coefficients)
    np.testing.assert_allclose(alone[:, 0], found[:, -1], atol=1e-6)


@cases(*zip(PROBLEMS, strict=True))
def test_every_loss_reaches_tol_along_a_path_and_agrees_with_the_cpu(loss):
    backend, number = on_gpu(), list(PROBLEMS).index(loss)
    kernel, costs = (
        Kernel(list(pairs.KINDS)[number % 3], 0.7),
        [0.05, 1.0] if IS_SIMULATED else [0.05, 1, 30, 3],
    )
    request = pose(backend, PROBLEMS[loss], MANY if loss == "hinge" else SOME, number, kernel=kernel)
    request = replace(request, tol=1e-4, clipped=loss == "squared")
    for C, (found,), (expected,) in zip(
        costs, backend.follow([request], costs), backend.cpu.follow([request], costs), strict=True
    ):
        assert found.converged
        assert true_gap(replace(request, C=C), found) <= request.tol
        assert np.sqrt(np.mean((found.held_out - expected.held_out) ** 2)) < 0.03
    assert not backend.solved_by["cpu"]


@cases(())
def test_a_solve_starts_from_a_previous_one_or_a_guess():
    backend = on_gpu()
    request = pose(backend, PROBLEMS["hinge"], SOME)
    (first,) = backend.solve([request])
    later = replace(request, C=3.0, previous=first)
    whole = replace(request, folds=no_folds(SOME), guess=5 * first.coefficients.mean(axis=1))
    again, *others = backend.solve([replace(request, previous=first), later, whole])
    np.testing.assert_allclose(again.coefficients, first.coefficients, atol=1e-8)
    assert all(true_gap(*each) <= request.tol for each in zip((later, whole), others, strict=True))
    assert not backend.solved_by["cpu"]


@cases((SOME, 0), (SOME, 0.8), on_a_gpu=[(2100, 0), (2100, 0.8)])
def test_leave_one_out_equals_refitting(count, unvalidated):
    backend, validated = on_gpu(), np.arange(count) >= unvalidated * count
    request = pose(
        backend, Problem("squared", 3), count, folds=leave_one_out(validated), kernel=Kernel("laplace", 1)
    )
    (solution,) = backend.solve([request])
    K, y = true_kernel(request.kernel, request.points.rows, request.points.rows), request.dual.y
    system = K + np.diag(0.5 / request.dual.weight[0])
    np.testing.assert_allclose(solution.fitted, (K @ np.linalg.solve(system, y.T)).T, atol=1e-3)
    for row in np.flatnonzero(validated)[[0, -1]]:
        rest = np.arange(count) != row
        b = np.linalg.solve(system[np.ix_(rest, rest)], y[:, rest].T)
        np.testing.assert_allclose(solution.held_out[:, row], K[row, rest] @ b, atol=1e-3)
    assert +backend.solved_by == {"factors": 1}


@cases(())
def test_folds_of_the_squared_loss_are_factorised_for_a_tight_tolerance():
    backend = on_gpu()
    request = pose(backend, PROBLEMS["squared"], SOME, tol=1e-7, clipped=False)
    assert true_gap(request, *backend.solve([request])) <= 1e-7
    assert +backend.solved_by == {"factors": 1}


@cases(())
def test_a_result_does_not_depend_on_what_shares_its_launch():
    backend = on_gpu()
    batch = [pose(backend, PROBLEMS[loss], count) for loss, count in [("hinge", SOME), ("pinball", FEW)]]
    for seed, count in enumerate([SOME, SOME - 1]):
        batch.append(
            pose(backend, PROBLEMS["squared"], count, seed, folds=leave_one_out(np.ones(count, bool)))
        )
    threaded = backend.pool.map(lambda request: backend.solve([request])[0], batch[::-1])[::-1]
    for request, shared in zip(batch, threaded, strict=True):
        (alone,) = backend.solve([request])
        np.testing.assert_array_equal(alone.coefficients, shared.coefficients)
        np.testing.assert_array_equal(alone.held_out, shared.held_out)


@cases(())
def test_a_solve_goes_on_over_many_launches():
    swap(paths, "ROUNDS_PER_LAUNCH", 1)
    backend = on_gpu()
    request = pose(backend, PROBLEMS["epsilon"], SOME, tol=1e-4, clipped=False, folds=no_folds(SOME))
    assert true_gap(request, *backend.solve([request])) <= request.tol
    assert +backend.solved_by == {"descent": 1}


@cases(())
def test_a_huge_c_is_checked_against_a_float64_kernel():
    backend = on_gpu()
    request = pose(backend, PROBLEMS["hinge"], 4, C=1e6, kernel=Kernel("gaussian", 1e-5), folds=no_folds(4))
    (near,) = backend.cpu.solve([replace(request, tol=1e-4)])
    assert descent.DRIFT * np.linalg.norm(near.coefficients) > request.tol
    (solution,) = backend.solve([replace(request, previous=near)])
    assert abs(solution.gap - true_gap(request, solution)) < 1e-8
    assert +backend.solved_by == {"descent": 1}


@cases(())
def test_batches_fit_the_memory_and_the_cpu_takes_what_never_would():
    backend = on_gpu()
    small = [pose(backend, PROBLEMS["one_class"], FEW, seed, C=0.01) for seed in range(3)]
    large, device = pose(backend, PROBLEMS["hinge"], 30 * FEW), backend.lanes.device
    one_job = paths.PathJob(small[0], small[0].points.rows, [1], Control()).nbytes
    swap(device, "memory", int(1.5 * one_job))
    sizes, run = [], paths.PathJob.run
    swap(paths.PathJob, "run", lambda _, device, jobs: (sizes.append(len(jobs)), run(device, jobs)))
    backend = replace(backend, lanes=Lanes(device))
    for request, solution in zip([*small, large], backend.solve([*small, large]), strict=True):
        assert true_gap(request, solution) <= request.tol
    assert sizes == [1, 1, 1]
    assert +backend.solved_by == {"descent": 3, "cpu": 1}


@cases(
    (MemoryError(),),
    (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"),),
    (RuntimeError("CUSOLVER_STATUS_INTERNAL_ERROR"),),
)
def test_the_cpu_takes_over_when_the_device_runs_out_of_memory(error):
    def refuse(*_):
        raise error

    backend = on_gpu()
    swap(backend.lanes.device, "launch", refuse)
    request = pose(backend, PROBLEMS["squared"], SOME)
    with logs("cellsvm", "WARNING"):
        assert true_gap(request, *backend.solve([request])) <= request.tol
    assert +backend.solved_by == {"cpu": 1}


@cases(())
def test_after_a_fault_auto_goes_on_with_the_cpu_and_cuda_says_why_not():
    def fail(*_):
        raise RuntimeError("an illegal address")

    backend = replace(on_gpu(), lanes=Lanes(gpu_lanes().device))
    swap(backend.lanes.device, "launch", fail)
    request = pose(backend, PROBLEMS["hinge"], SOME)
    with logs("cellsvm", "ERROR"):
        assert true_gap(request, *replace(backend, is_required=False).solve([request])) <= request.tol
    with raises(DeviceError, "an illegal address"):
        backend.solve([request])


@cases(())
def test_float64_factorises_what_float32_cannot():
    backend = on_gpu()
    options = {"C": 1e5, "kernel": Kernel("gaussian", 0.01), "tol": 1e-5, "folds": no_folds(10 * FEW)}
    request = pose(backend, PROBLEMS["squared"], 10 * FEW, clipped=False, **options)
    assert true_gap(request, *backend.solve([request])) <= 1e-3
    assert +backend.solved_by == {"factors": 1}


@cases(())
def test_a_singular_matrix_still_gives_a_finite_answer():
    backend = on_gpu()
    options = {"C": 1e12, "kernel": Kernel("gaussian", 1e-6), "folds": leave_one_out(np.ones(SOME, bool))}
    (solution,) = backend.solve([pose(backend, PROBLEMS["squared"], SOME, **options)])
    assert np.isfinite(solution.coefficients).all()
    assert np.isfinite(solution.held_out).all()
    assert +backend.solved_by == {"cpu": 1}


def hopeless(backend, **options):
    options |= {"C": 1e9, "tol": 1e-12, "kernel": Kernel("gaussian", 0.01), "clipped": False}
    return pose(backend, PROBLEMS["hinge"], MANY, folds=no_folds(MANY), **options)


@cases(())
def test_a_deadline_returns_what_there_is():
    swap(paths, "ROUNDS_PER_LAUNCH", 1)
    backend = on_gpu()
    for (solution,) in backend.follow([hopeless(backend, deadline=time.time())], [1e9, 1e10]):
        assert not solution.converged
        assert solution.coefficients.any()
    assert not backend.solved_by["cpu"]


@cases(())
def test_a_cancel_ends_a_solve_between_launches():
    swap(paths, "ROUNDS_PER_LAUNCH", 1)
    control = Control(cancelled=threading.Event())
    backend, launched = on_gpu(control), []
    launch = backend.lanes.device.launch

    def cancelling(program, *arguments):
        launched.append(program)
        if program is descent.descend:
            control.cancelled.set()
        launch(program, *arguments)

    swap(backend.lanes.device, "launch", cancelling)
    with raises(Cancelled, "cancelled"):
        backend.solve([hopeless(backend)])
    assert launched.count(descent.descend) == 2


@cases(("float32",), ("float64",), ("unstacked",), ("wide",))
def test_a_device_that_computes_wrongly_on_one_path_fails_its_check(path):
    def dividing(stack, *given, **options):
        is_wrong = path == stack.dtype.name or (path == "unstacked" and len(stack) == 1)
        return (0.99 if is_wrong else 1) * divide(stack, *given, **options)

    def launching(program, blocks, threads, table, *others):
        if path == "wide" and program is pairs.fill_matrices:
            table[:, pairs.FEATURES] = table[:, pairs.FEATURES].clip(0, pairs.CHUNK)
        launch(program, blocks, threads, table, *others)

    backend = on_gpu()
    divide, launch = backend.lanes.device.divide, backend.lanes.device.launch
    swap(backend.lanes.device, "divide", dividing)
    swap(backend.lanes.device, "launch", launching)
    with raises(DeviceError, "failed a check against the CPU"):
        check_against_cpu(backend)


@cases(())
def test_a_model_from_either_device_predicts_on_the_other():
    X, target = wavy(SOME + 5)
    options = {
        "loss": "hinge",
        "kernel": "gaussian",
        "gamma": 0.3,
        "C": [0.1, 1],
        "folds": 2,
        "search": "grid",
    }
    models = {}
    for device in ("cuda", "cpu"):
        with TemporaryDirectory() as folder:
            Classifier(device=device, **options).fit(X, target > 0).save(Path(folder, "model"))
            models[device] = load(Path(folder, "model"))
    swap(access, "SMALLEST_EXPANSION", 0)
    queries, launched = wavy(5, seed=1)[0], []
    device = on_gpu().lanes.device
    launch = device.launch
    swap(device, "launch", lambda *given: (launched.append(given[0]), launch(*given)))
    scores = {
        (trained, scored): models[trained].set_params(device=scored).decision_function(queries)
        for trained in ("cuda", "cpu")
        for scored in ("cuda", "cpu")
    }
    assert launched == [pairs.expand] * 2
    for trained in ("cuda", "cpu"):
        np.testing.assert_allclose(scores[trained, "cuda"], scores[trained, "cpu"], atol=1e-4)
    np.testing.assert_allclose(scores["cuda", "cpu"], scores["cpu", "cpu"], atol=0.1)


@cases(on_a_gpu=[({},), ({"search": "grid", "grid_size": 3},), ({"polish": True, "loss": "epsilon"},)])
def test_whole_fits_in_cells_are_as_good_as_the_cpus_and_repeat_exactly(options):
    (X, y), (X_test, y_test) = wavy(1500), wavy(2000, seed=1)
    predictions = [
        Regressor(device=device, n_jobs=threads, cell_size=300, **options).fit(X, y).predict(X_test)
        for device, threads in [("cuda", None), ("cuda", 1), ("cpu", None)]
    ]
    np.testing.assert_array_equal(predictions[0], predictions[1])
    errors = [np.sqrt(np.mean((each - y_test) ** 2)) for each in predictions]
    assert errors[0] < 1.1 * errors[2]
