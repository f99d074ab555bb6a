import math
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import OneClassSVM

from cellsvm.core.control import Control
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.errors import Cancelled, DataError
from cellsvm.model import Model
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.table import as_table
from cellsvm.training import check_job, train
from cellsvm.training.clustering.contours import NEIGHBOURS, RIPPLE, Tracer, find_links
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

SHAPES = {
    "blobs": lambda n, seed: make_blobs(n, centers=[[0, 0], [8, 1], [2, 9], [-20, 15]], random_state=seed),
    "wide blobs": lambda n, seed: make_blobs(n, 20, centers=6, random_state=seed),
    "moons": lambda n, seed: make_moons(n, noise=0.07, random_state=seed),
    "rings": lambda n, seed: make_circles(n, noise=0.05, factor=0.4, random_state=seed),
    "unequal": lambda n, seed: make_blobs(
        n, centers=[[0, 0], [0, 2], [10, 10]], cluster_std=[0.15, 0.25, 2], random_state=seed
    ),
    "one blob": lambda n, seed: make_blobs(n, 3, centers=1, random_state=seed),
}


def job(X, weight=None, **options):
    frame, config = pd.DataFrame(X).add_prefix("x"), Config(scenario="clustering", **options)
    if weight is None:
        return as_table(frame), Roles(), config
    return as_table(frame.assign(w=weight)), Roles(weight="w"), config


def cluster(X, weight=None, **options):
    return train(*job(X, weight, **options)).predict(X).predictions


def trace(points, gamma, **options):
    pool, config = Pool(1), Config(scenario="clustering", **options)
    tracer = Tracer(
        points, np.ones(len(points)), find_links(points, pool), config, CpuBackend(pool), math.inf
    )
    return tracer.trace(Kernel("gaussian", gamma))


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "matern"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_natural_clusters_are_found_and_new_rows_join_them(shape, kernel):
    X, y = SHAPES[shape](1200, 100 + len(kernel))
    model = Model.from_bytes(train(*job(X[:600], kernel=kernel)).to_bytes())
    assert adjusted_rand_score(y, model.predict(X).predictions) > 0.97


def test_iris_has_setosa_apart_and_the_heaviest_cluster_first():
    X, y = load_iris(return_X_y=True)
    model = train(*job(X))
    answers = model.predict(X, ["scores"])
    assert (answers.predictions == (y == 0)).all()
    assert (answers.scores.argmax(axis=1) == answers.predictions).all()
    assert model.report.choices[0].value == 2 and not model.report.warnings


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.5])
def test_the_contour_is_that_of_the_smallest_sphere(rate):
    points = make_moons(500, noise=0.1, random_state=0)[0].astype(np.float32)
    contour = trace(points, 2.0, false_alarm_rate=rate, tol=1e-5)
    share = contour.solution.coefficients.sum() / (contour.C * len(points))
    witness = OneClassSVM(gamma=2.0, nu=share, tol=1e-6).fit(points)
    assert share == pytest.approx(rate, rel=0.06)
    assert contour.solution.fitted[0] == pytest.approx(
        witness.score_samples(points) / witness.offset_, abs=2e-3
    )
    assert rate / 4 < np.mean(~contour.inside) <= rate


@pytest.mark.parametrize("seed", range(3))
def test_few_links_give_the_pieces_that_all_pairs_give(seed):
    points = SHAPES["blobs"](120, seed)[0].astype(np.float32)
    contour = trace(points, 0.1, C=10.0, tol=1e-5)
    stays = np.ones((120, 120), bool)
    for stop in np.linspace(0, 1, 21):
        probes = (points[:, None] * stop + points * (1 - stop)).reshape(-1, 2)
        heights = np.exp(-0.1 * cdist(probes, points, "sqeuclidean")) @ contour.solution.coefficients[0, 0]
        stays &= heights.reshape(120, 120) >= 1 - RIPPLE
    assert adjusted_rand_score(connected_components(stays)[1], contour.piece) == 1
    assert contour.piece.max() >= 3 and find_links(points, Pool(1)).shape[1] <= (NEIGHBOURS + 1) * 120


def test_a_given_gamma_sets_how_fine_the_clusters_are():
    X, _ = SHAPES["blobs"](400, 0)
    assert [cluster(X, gamma=gamma).max() + 1 for gamma in (0.05, 1.5, 15.0)] == [1, 2, 4]


def test_weight_two_is_a_repeated_row_and_weight_zero_a_removed_one():
    X, y = SHAPES["blobs"](600, 0)
    weight = np.arange(600) % 3 * (y != 3)
    weighted, repeated = train(*job(X, weight)), train(*job(X.repeat(weight, axis=0)[::-1]))
    scores = weighted.predict(X, ["scores"]).scores
    assert scores.shape == (600, 3)
    assert scores == pytest.approx(repeated.predict(X, ["scores"]).scores, abs=1e-4)


def test_a_large_table_gives_a_small_model_and_its_few_heavy_rows_count():
    X, y = make_blobs([50_000, 50_000, 60], centers=[[0, 0], [9, 0], [4, 9]], random_state=0)
    model = train(*job(X, np.where(y == 2, 50, 1)))
    assert len(model.to_bytes()) < 200_000
    assert adjusted_rand_score(y[y != 1], model.predict(X[y != 1]).predictions) > 0.9


@pytest.mark.parametrize(
    ("rows", "clusters"),
    [
        ([[0, 0], [0.1, 0], [0, 0.1], [5, 5], [5.1, 5], [5, 5.1]], 2),
        ([[0, 1], [3, 5]] * 50, 2),
        ([[1, 2], [1.5, 2.5], [2, 3.1]], 1),
    ],
)
def test_a_handful_of_distinct_rows(rows, clusters):
    assert cluster(np.array(rows, float)).max() + 1 == clusters


def test_a_time_limit_that_has_passed_still_gives_a_model_and_a_warning():
    X, _ = SHAPES["moons"](2000, 0)
    model = train(*job(X, time_limit=1e-6))
    assert "time limit" in model.report.warnings[-1]
    assert model.predict(X).predictions.min() == 0


@pytest.mark.parametrize(
    "options", [{"kernel": np.inner}, {"C": [1.0, 2.0]}, {"C": 1.0, "false_alarm_rate": 0.2}]
)
def test_options_without_a_meaning_are_refused_up_front(options):
    with pytest.raises(DataError, match=r"callable|C"):
        check_job(*job(np.eye(5), **options))


def test_cancelling_stops_the_search():
    cancelled = threading.Event()
    control = Control(lambda _, stage: stage == "tracing contours" and cancelled.set(), cancelled)
    with pytest.raises(Cancelled):
        train(*job(SHAPES["moons"](300, 0)[0]), control)
