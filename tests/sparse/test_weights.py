"""The weight-vector solver against the dual's definition, and against other solvers."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from cellsvm import Classifier, Regressor
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.problems.problem import Problem
from cellsvm.solvers.backend import Request
from cellsvm.solvers.cpu.kernels import padded
from cellsvm.solvers.cpu.linear.design import Design
from cellsvm.solvers.cpu.linear.weights import solve_by_weights
from cellsvm.solvers.cpu.sources import CpuPoints, fill_matrix
from cellsvm.solvers.folds import Folds

PROBLEMS = [
    Problem("hinge", 2),
    Problem("squared"),
    Problem("epsilon", epsilon=0.1),
    Problem("pinball", levels=(0.1, 0.7)),
    Problem("expectile", levels=(0.2,)),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.loss)
@pytest.mark.parametrize(("degree", "fits"), [(1, 1), (1, 5), (2, 11), (3, 2)])
def test_the_gap_from_the_kernel_matrix_is_within_tol(words, problem, degree, fits):
    rng, (matrix, labels) = np.random.default_rng(0), words(150, 60, 5)
    target = labels * 1.0 if problem.classes else np.tanh(matrix @ rng.standard_normal(60))
    dual = problem.pose(target, rng.uniform(0.5, 2, 150), np.arange(150), None)[1][0].dual
    fold = np.arange(150) % fits if fits > 1 else np.full(150, -1)
    folds, kernel = (
        Folds(fold, fold != np.arange(fits)[:, None]),
        Kernel("polynomial", 0.5, None, degree, 0.8),
    )
    design = Design.of(SparseRows.of_scipy(matrix), kernel)
    first = Request(labels, dual, folds, kernel, 0.2, 1e-4)
    request = replace(first, C=2.0, previous=solve_by_weights(first, design, Pool(1)))
    solution = solve_by_weights(request, design, Pool(1))

    b, K = solution.coefficients, (0.5 * (matrix @ matrix.T).toarray() + 0.8) ** degree
    scores, y = b @ K, dual.y[:, None]
    above, below = (request.C * side[:, None] for side in (dual.above, dual.below))
    miss = np.maximum(np.abs(y - scores) - dual.epsilon, 0) ** (1 + dual.quadratic)
    primal = (folds.trained * np.where(y > scores, above, below) * miss + b * scores / 2).sum(axis=2)
    ridge = b**2 / (4 * np.where(b > 0, above, below)) if dual.quadratic else 0
    lowest = (b * y - b * scores / 2 - dual.epsilon * np.abs(b) - ridge).sum(axis=2)
    assert solution.converged and not b[:, ~folds.trained].any()
    assert dual.quadratic or ((b <= above) & (b >= -below)).all()
    if dual.is_ridge and design.is_narrow:  # its coefficients are the smallest that give the scores
        for own, kept in zip(scores[0], folds.trained, strict=True):
            system = K[kept][:, kept] + np.diag(0.5 / above[0, 0, kept])
            np.testing.assert_allclose(own, K[:, kept] @ np.linalg.solve(system, dual.y[0, kept]), atol=1e-5)
    else:
        assert (primal - lowest <= 1.02e-4 * request.C * dual.weight @ folds.trained.T).all()
    np.testing.assert_allclose(solution.fitted, scores.mean(axis=1), atol=1e-5)
    if fits > 1:
        np.testing.assert_allclose(solution.held_out, scores[:, fold, np.arange(150)], atol=1e-5)


@pytest.mark.parametrize("dense", [False, True])
def test_the_linear_classifier_is_liblinears(words, dense):
    X, y = words(400, classes=3)
    X = X.toarray() if dense else X
    ours = Classifier(kernel="linear", C=0.5, folds=1, tol=1e-7, scaling="none").fit(X, y)
    theirs = LinearSVC(C=0.5, loss="hinge", tol=1e-8, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("C", [1.0, 1e4, 1e9])
def test_linear_least_squares_is_ridge_regression(C):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 5)) @ rng.standard_normal((5, 5))
    y = X @ [1, -2, 0.5, 0, 3] + 40 + rng.standard_normal(3000)
    ours = Regressor(kernel="linear", C=C, folds=1, scaling="none").fit(X, y)
    np.testing.assert_allclose(ours.predict(X), Ridge(0.5 / C).fit(X, y).predict(X), atol=0.01)
    assert not ours.report_.warnings


@pytest.mark.parametrize("C", [1e3, 1e9])
def test_a_huge_cost_on_overlapping_classes_still_gives_the_best_line(C):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 5))
    y = X @ [1, -2, 0.5, 0, 3] + 3 * rng.standard_normal(3000) > 1
    modest, huge = (Classifier(kernel="linear", C=cost, folds=1).fit(X, y) for cost in (1, C))
    assert (modest.predict(X) == huge.predict(X)).mean() > 0.98


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern", "polynomial"])
def test_a_kernel_matrix_is_the_same_from_sparse_rows_as_from_dense(words, name):
    matrix, matrices = words(70)[0], np.zeros((2, padded(70), padded(70)), np.float32)
    for rows, out in zip((SparseRows.of_scipy(matrix), matrix.toarray().astype("f")), matrices, strict=True):
        fill_matrix(CpuPoints(rows), Kernel(name, 0.3, degree=2), out, Pool(1))
    np.testing.assert_allclose(*matrices[:, :70, :70], rtol=1e-4)
