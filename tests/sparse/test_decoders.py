from dataclasses import replace

import numpy as np
import pytest

from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.solvers.cpu.keys import ABSENT, Numbering
from cellsvm.solvers.cpu.linear import decoders
from cellsvm.solvers.cpu.linear.decoders import DirectDecoder, SplitDecoder, choose_decoder
from cellsvm.solvers.cpu.postings import Postings, by_frequency


def plain_kernel(kernel, left, right):
    products, squared = left @ right.T, ((left[:, None] - right) ** 2).sum(axis=2)
    reach = kernel.gamma * np.sqrt(squared)
    return {
        "polynomial": lambda: (kernel.gamma * products + kernel.coef0) ** kernel.degree,
        "sigmoid": lambda: np.tanh(kernel.gamma * products + kernel.coef0),
        "gaussian": lambda: np.exp(-kernel.gamma * squared),
        "laplace": lambda: np.exp(-reach),
        "matern": lambda: (1 + reach) * np.exp(-reach),
    }[kernel.name]()


def decoded(decoder, queries, outputs):
    scores = np.zeros((len(queries), outputs))
    decoder.add(SparseRows.of(queries), scores)
    return scores


@pytest.fixture
def machine(words):
    rng = np.random.default_rng(0)
    vectors, queries = (words(rows, 80, seed=rows)[0].toarray() for rows in (120, 70))
    vectors[:, ::3] *= -1
    queries[0], queries[1], queries[2], vectors[0] = 0, vectors[1], 0.1, 0  # too long a row to expand
    return vectors, rng.standard_normal((120, 12)) * (rng.random((120, 12)) < 0.2), queries


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
@pytest.mark.parametrize("coef0", [0, 1.5, -0.7])
def test_every_split_gives_the_exact_decision_function(machine, degree, coef0, monkeypatch):
    monkeypatch.setattr(decoders, "TUPLES_AT_ONCE", 200)
    vectors, coefficients, queries = machine
    kernel = Kernel("polynomial", 0.4, degree=degree, coef0=coef0)
    features, _, numbered = by_frequency(SparseRows.of(vectors))
    expected = plain_kernel(kernel, queries, vectors) @ coefficients
    for common in (0, 1, 7, 30, len(features)):
        decoder = SplitDecoder.build(features, numbered, SparseRows.of(coefficients), kernel, common)
        np.testing.assert_allclose(decoded(decoder, queries, 12), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern", "sigmoid", "polynomial"])
def test_the_direct_decoder_gives_every_kernel(machine, name):
    vectors, coefficients, queries = machine
    kernel = Kernel(name, 0.3, degree=6, coef0=0.5)
    decoder = DirectDecoder(
        Postings(SparseRows.of(vectors), kernel.is_radial), SparseRows.of(coefficients), kernel
    )
    expected = plain_kernel(kernel, queries, vectors) @ coefficients
    np.testing.assert_allclose(decoded(decoder, queries, 12), expected, rtol=1e-10, atol=1e-10)


def test_the_decoder_is_chosen_by_the_data_and_within_its_room(words, monkeypatch):
    kernel, rng = Kernel("polynomial", degree=2), np.random.default_rng(0)
    vectors = SparseRows.of_scipy(words(5000, 20_000, binary=True)[0])
    coefficients = SparseRows.of(rng.standard_normal((5000, 3)))
    chosen = choose_decoder(vectors, coefficients, kernel)
    assert 0 < chosen.common < len(chosen.features)
    monkeypatch.setattr(decoders, "ROOM", 0)
    monkeypatch.setattr(decoders, "LEAST_ROOM", chosen.weight_bytes // 4)
    assert choose_decoder(vectors, coefficients, kernel).weight_bytes <= chosen.weight_bytes // 4
    full = SparseRows.of(rng.standard_normal((100, 300)))
    assert isinstance(choose_decoder(full, coefficients[:100], replace(kernel, degree=3)), DirectDecoder)


def test_keys_are_numbered_as_a_dictionary_would():
    keys = np.random.default_rng(0).integers(3000, size=5000) << 40
    numbering, numbers = Numbering.of(keys)
    expected = {key: number for number, key in enumerate(dict.fromkeys(keys.tolist()))}
    assert numbers.tolist() == numbering.find(keys).tolist() == [expected[key] for key in keys.tolist()]
    assert (numbering.find(keys + 1) == ABSENT).all()
