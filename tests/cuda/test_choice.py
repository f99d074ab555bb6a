import threading

import numpy as np
import pytest
from scipy.sparse import random_array

from cellsvm import Classifier, Clustering
from cellsvm.errors import DataError, DeviceError
from cellsvm.solvers.cuda import access
from cellsvm.solvers.cuda.waiting import WaitingPool
from cellsvm.training import devices
from cellsvm.training.devices import Shape, suits_gpu
from cellsvm_schema.config import Config

X = np.random.default_rng(0).normal(size=(60, 3))
GRID = {"search": "grid", "loss": "hinge"}


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(access, "_open", access.cache(lambda _: "there is none"))


@pytest.mark.parametrize(
    ("options", "shape", "in_a_worker", "in_the_library"),
    [
        ({}, Shape(1000, 20), False, False),
        ({}, Shape(500_000, 54), True, False),
        ({}, Shape(5_000_000, 54), True, True),
        (GRID, Shape(4000, 54), True, False),
        (GRID, Shape(500_000, 54), True, True),
        ({"loss": "hinge"}, Shape(8000, 54), False, False),
        ({**GRID, "cells": "none"}, Shape(500_000, 54), False, False),
        ({**GRID, "kernel": np.inner}, Shape(500_000, 54), False, False),
        (GRID, Shape(500_000, 54, is_sparse=True), False, False),
        ({**GRID, "device": "cpu"}, Shape(500_000, 54), False, False),
        ({"device": "cuda"}, Shape(10, 1), True, True),
    ],
)
def test_auto_takes_a_gpu_for_much_work_that_spreads(options, shape, in_a_worker, in_the_library):
    assert suits_gpu(Config(**options), shape, is_started=True) == in_a_worker
    assert suits_gpu(Config(**options), shape, is_started=False) == in_the_library


def test_cuda_is_refused_without_a_gpu_and_auto_uses_the_cpu(no_gpu, monkeypatch):
    with pytest.raises(DeviceError, match="needs a working GPU, but there is none"):
        Classifier(device="cuda").fit(X, X[:, 0] > 0)
    monkeypatch.setattr(devices, "WORTH_STARTING", 0)
    monkeypatch.setattr(access, "SMALLEST_EXPANSION", 0)
    automatic, plain = (Classifier(device=device).fit(X, X[:, 0] > 0) for device in ("auto", "cpu"))
    np.testing.assert_array_equal(
        automatic.set_params(device="cuda").decision_function(X), plain.decision_function(X)
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Classifier(device="cuda", kernel=np.inner), "a callable kernel"),
        (Classifier(device="cuda", kernel="linear"), "the linear kernel"),
        (Clustering(device="cuda"), "scenario 'clustering'"),
    ],
)
def test_cuda_names_what_it_cannot_train(model, cause):
    with pytest.raises(DataError, match=cause):
        model.fit(X, X[:, 0] > 0)


def test_cuda_refuses_sparse_rows():
    with pytest.raises(DataError, match="sparse rows"):
        Classifier(device="cuda").fit(random_array((60, 5000), density=0.002, rng=0).tocsr(), X[:, 0] > 0)


def test_many_threads_wait_together_but_few_compute():
    pool, everyone, computing = WaitingPool(2), threading.Barrier(6), threading.Semaphore(2)

    def work(item):
        with pool.waiting():
            everyone.wait(60)
        assert computing.acquire(blocking=False)
        np.sort(np.random.default_rng(item).random(100_000))
        computing.release()
        return item

    assert pool.map(lambda row: pool.map(work, row), [[0, 1, 2], [3, 4, 5]]) == [[0, 1, 2], [3, 4, 5]]
