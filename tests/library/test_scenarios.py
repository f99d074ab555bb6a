"""Every scenario learns the same waves under every option that it takes."""

import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, recall_score
from sklearn.metrics.pairwise import rbf_kernel

import cellsvm

CELLS = [
    {"cells": method, "cell_size": 130} for method in ("tree", "voronoi", "overlap", "random", "bootstrap")
]
FOLDS = [{"fold_kind": kind} for kind in ("stratified", "random", "blocks", "grouped", "time")]
SHARED = [{}, *CELLS, {"cells": "none"}, {"kernel": rbf_kernel}, {"weighted": True}]
TUNING = [
    *SHARED,
    *FOLDS,
    {"search": "grid", "grid_size": 4},
    {"search": "grid", "grid_size": 4, "cell_size": 130},
    {"refit": "full", "fold_kind": "random"},
    {"refit": "per_fold"},
    {"polish": True, "cell_size": 130},
    {"grid_size": 15},
    {"grid_size": 20},
    {"feature_weights": "learned"},
]
CLASSIFYING = [
    *TUNING,
    *({"loss": "hinge", **cells} for cells in CELLS),
    *({"metric": metric} for metric in ("error", "balanced_error", "auc", "f1", "log_loss")),
    {"loss": "hinge", "polish": True, "cell_size": 130},
    {"loss": "hinge", "refit": "full"},
    {"class_weight": "balanced"},
]
MULTICLASS = [
    {"multiclass": way, "loss": loss, "cell_size": size}
    for way in ("ava", "ova", "dag")
    for loss, size in (("hinge", "auto"), ("squared", 130))
]
MEASURING = [*TUNING, {"loss": "epsilon"}, {"epsilon": 0.1, **CELLS[0]}, {"metric": "mse"}, {"metric": "mae"}]


def each(variants):
    def name(options):
        return ",".join(f"{key}={getattr(value, '__name__', value)}" for key, value in options.items())

    return pytest.mark.parametrize(
        "options", variants, ids=[name(options) or "default" for options in variants]
    )


def fit(Estimator, options, X, y=None):
    options, rows = dict(options), np.arange(len(X))
    weight = 1 + rows % 3 if options.pop("weighted", False) else None
    groups = rows // 3 if options.get("fold_kind") == "grouped" else None
    return Estimator(**options).fit(X, y, weight, groups)


def assert_classifies(model, X, truth, accuracy):
    labels, probabilities, scores = model.predict(X), model.predict_proba(X), model.decision_function(X)
    assert np.mean(labels == truth) > accuracy
    assert probabilities.sum(axis=1) == pytest.approx(1)
    agreement = np.mean(labels == probabilities.argmax(axis=1))
    assert agreement > 0.97 if getattr(model, "multiclass", None) == "dag" else agreement == 1
    assert ((scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)) == probabilities.argmax(axis=1)).all()
    assert probabilities.max(axis=1).mean() == pytest.approx(np.mean(labels == truth), abs=0.16)
    assert 0.83 < model.predict_set(X)[range(len(X)), truth].mean() < 0.985


def assert_covers(model, fresh):
    low, high = model.predict_interval(fresh.X).T
    assert 0.83 < np.mean((low <= fresh.y) & (fresh.y <= high)) < 0.985
    assert np.mean(high - low) < 2.2


@each(CLASSIFYING)
def test_two_classes(train, fresh, options):
    assert_classifies(fit(cellsvm.Classifier, options, train.X, train.two), fresh.X, fresh.two, 0.8)


@each([*CLASSIFYING, *MULTICLASS])
def test_three_classes(train, fresh, options):
    assert_classifies(fit(cellsvm.Classifier, options, train.X, train.three), fresh.X, fresh.three, 0.68)


@each(MEASURING)
def test_regression(train, fresh, options):
    model = fit(cellsvm.Regressor, options, train.X, train.y)
    assert model.score(fresh.X, fresh.y) > 0.78
    assert_covers(model, fresh)


@each(TUNING)
def test_quantiles(train, fresh, options):
    model = fit(cellsvm.QuantileRegressor, {**options, "levels": (0.1, 0.5, 0.9)}, train.X, train.y)
    assert np.mean(fresh.y[:, None] < model.predict(fresh.X), axis=0) == pytest.approx(
        model.levels_, abs=0.09
    )
    assert (np.diff(model.predict(3 * fresh.X)) >= 0).all()
    assert model.score(fresh.X, fresh.y) > -0.12
    assert_covers(model, fresh)


@each(TUNING)
def test_expectiles(train, fresh, options):
    model = fit(cellsvm.ExpectileRegressor, {**options, "levels": (0.1, 0.5, 0.9)}, train.X, train.y)
    miss = fresh.y[:, None] - model.predict(fresh.X)
    assert np.maximum(-miss, 0).sum(axis=0) / np.abs(miss).sum(axis=0) == pytest.approx(
        model.levels_, abs=0.12
    )
    assert (np.diff(model.predict(3 * fresh.X)) >= 0).all()
    assert model.score(fresh.X, fresh.y) > -0.08


@each([*TUNING, {"loss": "hinge"}])
def test_neyman_pearson(train, fresh, options):
    model = fit(cellsvm.NeymanPearsonClassifier, {**options, "false_alarm_rate": 0.15}, train.X, train.two)
    alarms = model.predict(fresh.X)
    assert alarms[fresh.two == 0].mean() < 0.18
    assert alarms[fresh.two == 1].mean() > 0.45
    assert ((model.decision_function(fresh.X) > 0) == alarms).all()


@each([*TUNING, {"loss": "hinge"}])
def test_roc(train, fresh, options):
    model = fit(cellsvm.RocClassifier, options, train.X, train.two)
    points = model.report_.operating_points
    cautious, bold = (model.select(operating_point=k).predict(fresh.X) for k in (0, len(points) - 1))
    for truth in 0, 1:
        assert cautious[fresh.two == truth].mean() < bold[fresh.two == truth].mean()
    assert recall_score(fresh.two, model.predict(fresh.X), average="macro") > 0.8


@each([*SHARED, *FOLDS[1:], {"confidence": 0.9}, {"kernel": "laplace"}])
def test_one_class(train, fresh, options):
    model = fit(cellsvm.OneClass, {**options, "false_alarm_rate": 0.1}, train.X)
    assert 0.03 < np.mean(model.predict(fresh.X) == -1) < 0.15
    assert np.mean(model.predict(fresh.X + np.array([5, 0, 0])) == -1) > 0.95
    assert ((model.score_samples(fresh.X) >= model.offset_) == (model.predict(fresh.X) == 1)).all()


@pytest.mark.parametrize("Estimator", [cellsvm.QuantileRegressor, cellsvm.ExpectileRegressor])
def test_on_a_grid_each_level_is_as_if_tuned_alone(Estimator):
    """The low level is flat and wants the wide kernel; the high one waves and wants the narrow one."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (300, 1))
    y = (rng.random(300) < 0.5) * (1.1 + np.sin(6 * X[:, 0])) + rng.normal(0, 0.1, 300)
    grid = {"search": "grid", "gamma": [0.01, 20], "C": [1, 3], "kernel": "gaussian", "tol": 1e-6}
    options = {**grid, "scaling": "none", "feature_weights": "none", "cells": "none"}
    together = Estimator(levels=[0.001, 0.9], **options).fit(X, y).predict(X)
    for column, level in zip(together.T, (0.001, 0.9), strict=True):
        alone = Estimator(levels=[level], **options).fit(X, y).predict(X)
        assert np.abs(column - alone).mean() < 0.005


def test_clustering_finds_blobs_and_assigns_new_rows():
    X, blob = make_blobs(400, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
    model = cellsvm.Clustering()
    labels = np.concatenate([model.fit_predict(X[:300]), model.predict(X[300:])])
    assert adjusted_rand_score(blob, labels) > 0.9


@pytest.mark.parametrize("rule", ["rnfls", "nfl", "nearest"])
def test_leave_one_out_is_a_fit_without_each_row(train, rule):
    X, y = train.X[:30], np.array([10.5, 2.5])[train.two[:30]]
    model = cellsvm.FeatureLineClassifier(rule=rule)
    refitted = [model.fit(np.delete(X, k, 0), np.delete(y, k)).predict(X[[k]])[0] for k in range(len(X))]
    assert model.leave_one_out(X, y).tolist() == refitted


@pytest.mark.parametrize("size", [15, 20])
def test_a_grid_search_solves_the_whole_grid(train, size):
    model = cellsvm.Regressor(search="grid", grid_size=size, kernel="gaussian").fit(
        train.X[:60], train.y[:60]
    )
    assert model.cv_results_["stage"].count("cells") >= size**2


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_heavier_class_is_predicted_more_often(train, fresh, loss):
    def positives(sample_weight=None, **options):
        model = cellsvm.Classifier(loss=loss, **options)
        return model.fit(train.X, train.two, sample_weight).predict(fresh.X)

    heavier = positives(class_weight={1: 8})
    assert heavier.mean() > positives().mean() + 0.03
    assert (heavier == positives(np.where(train.two, 8, 1))).all()


@pytest.mark.parametrize("normal", [0, 1])
def test_the_false_alarm_guarantee_holds_over_resamples(normal):
    rng, y, trials = np.random.default_rng(0), np.arange(200) % 2, 40
    grid = norm.ppf(np.linspace(0.001, 0.999, 999))[:, None] + 1.5 * normal
    model = cellsvm.NeymanPearsonClassifier(false_alarm_rate=0.2, confidence=0.9, normal_class=normal)
    samples = (rng.normal(1.5 * y)[:, None] for _ in range(trials))
    rates = np.array([np.mean(model.fit(X, y).predict(grid) != normal) for X in samples])
    assert np.count_nonzero(rates > 0.2) <= binom.ppf(0.99, trials, 0.1)
    assert rates.mean() > 0.05
