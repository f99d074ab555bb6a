import numpy as np
import pytest
import scipy.sparse as sp


def words(rows, vocabulary=600, length=9, classes=2, binary=False, seed=0):
    """Rows whose features are as unevenly common as words, and classes that follow from them."""
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, vocabulary + 1)
    columns = rng.choice(vocabulary, rows * length, p=shares / shares.sum())
    matrix = sp.csr_matrix(
        (np.ones(len(columns)), (np.arange(len(columns)) // length, columns)), (rows, vocabulary)
    )
    matrix.data = np.ones(matrix.nnz) if binary else rng.uniform(0.3, 1.5, matrix.nnz)
    weights = np.random.default_rng(99).standard_normal((vocabulary, classes)) * (shares > 0.02)[:, None]
    scores = matrix @ weights
    return matrix, (scores - scores.mean(axis=0)).argmax(axis=1)


@pytest.fixture(name="words")
def words_fixture():
    return words
