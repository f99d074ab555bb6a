import numpy as np
import pytest

from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu import cholesky, linear_algebra
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cpu.kernels import aligned, padded
from cellsvm.solvers.cpu.sources import CpuPoints, fill_matrix
from cellsvm.solvers.cpu.updates import subtract_rows

NAMES = ["gaussian", "laplace", "matern"]


@pytest.mark.parametrize("seed", range(12))
def test_matrices_and_expansions_match_the_formula_at_any_shape(witness, seed):
    rng = np.random.default_rng(seed)
    count, width, queries, outputs = rng.integers(1, [600, 70 if seed % 2 else 400, 40, 5])
    points, others = np.split(np.float32(50 + rng.normal(size=(count + queries, width))), [count])
    kernel = Kernel(NAMES[seed % 3], 10 ** rng.uniform(-2, 0.5) / width**0.5)
    loaded, expected = CpuPoints(points), witness.kernel(kernel.name, kernel.gamma, points, points)
    for spent in (0, 10**6):  # the second is from stored distances
        loaded.features_spent = spent
        matrix = aligned(padded(count), padded(count))
        fill_matrix(loaded, kernel, matrix, Pool(2))
        np.testing.assert_allclose(matrix[:count, :count], expected, atol=1e-6)
        assert (matrix.diagonal()[:count] == 1).all()
    coefficients = rng.standard_normal((outputs, count), np.float32)
    np.testing.assert_allclose(
        CpuBackend(Pool(1)).evaluate(others, loaded, kernel, coefficients),
        coefficients @ witness.kernel(kernel.name, kernel.gamma, points, others),
        atol=1e-4,
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_row_scores_exactly_the_same_alone_and_in_a_batch(name):
    rng, backend = np.random.default_rng(0), CpuBackend(Pool(1))
    rows, coefficients = rng.standard_normal((333, 19), np.float32), rng.standard_normal((3, 333), np.float32)
    points, kernel = backend.load(rows), Kernel(name, 0.1)
    alone = [backend.evaluate(row[None], points, kernel, coefficients) for row in rows[:11]]
    np.testing.assert_array_equal(
        np.hstack(alone), backend.evaluate(rows, points, kernel, coefficients)[:, :11]
    )


@pytest.mark.parametrize("size", [1, 63, 200, 2300])
def test_the_tiled_factor_matches_numpy_on_any_threads(witness, size):
    points = np.random.default_rng(size).normal(size=(size, 4))
    matrix = witness.kernel("laplace", 0.5, points, points) + 0.1 * np.eye(size)
    expected, results = np.linalg.cholesky(matrix), []
    for pool in (Pool(1), Pool(2)):
        factor = np.asfortranarray(matrix, np.float32)
        assert linear_algebra.factorise(factor, pool)
        np.testing.assert_allclose(np.tril(factor), expected, atol=1e-4)
        results.append(np.tril(factor))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("size", [1, 3, 64, 65, 203, 700, 1900])
def test_a_cells_factor_and_its_inverses_diagonal_match_numpy(witness, size):
    rng = np.random.default_rng(size)
    points, start = rng.normal(size=(size, 4)), int(rng.integers(size))
    matrix = witness.kernel("laplace", 0.5, points, points) + 0.1 * np.eye(size)
    factor = np.full((size + 2, size + 5), np.nan, np.float32)
    factor[:size, :size] = matrix
    assert cholesky.factorise(factor, size, Pool(2))
    np.testing.assert_allclose(np.triu(factor[:size, :size]), np.linalg.cholesky(matrix).T, atol=1e-4)
    np.testing.assert_array_equal(np.tril(factor[:size, :size], -1), np.tril(np.float32(matrix), -1))
    assert np.isnan(factor[size:]).all() and np.isnan(factor[:, size:]).all()
    np.testing.assert_allclose(
        cholesky.inverse_diagonal(factor, start, size, Pool(2)),
        np.linalg.inv(matrix).diagonal()[start:],
        rtol=1e-3,
    )


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    assert not cholesky.factorise(np.float32([[1, 2], [2, 1]]), 2, Pool(1))


@pytest.mark.parametrize("seed", range(8))
def test_products_with_chosen_rows_match_numpy(seed):
    rng = np.random.default_rng(seed)
    count, rows, fits = rng.integers(1, [300, 70, 13])
    matrix = rng.random((count, padded(count)), np.float32)
    chosen, live = rng.integers(count, size=rows), rng.permutation(fits + 2)[:fits]
    changes = np.float32(rng.normal(size=(fits, rows)) * (rng.random(rows) < 0.7))
    g = rng.normal(size=(fits + 2, count))
    expected = g.copy()
    expected[live] -= np.float64(changes) @ matrix[chosen, :count]
    subtract_rows(matrix, chosen, changes, g, live, Pool(2))
    np.testing.assert_allclose(g, expected, atol=1e-5)
