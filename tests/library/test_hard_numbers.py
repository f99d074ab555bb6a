"""Weights, extreme parameters and far queries."""

import numpy as np
import pytest

from cellsvm import Classifier, ExpectileRegressor, OneClass, QuantileRegressor, Regressor
from cellsvm.errors import DataError

LOSSES = [
    (Classifier, {"loss": "hinge"}, "three"),
    (Classifier, {"loss": "squared"}, "two"),
    (Regressor, {"loss": "squared"}, "y"),
    (Regressor, {"epsilon": 0.1}, "y"),
    (QuantileRegressor, {"levels": (0.2, 0.8)}, "y"),
    (ExpectileRegressor, {"levels": (0.2, 0.8)}, "y"),
    (OneClass, {}, "y"),
]
each_loss = pytest.mark.parametrize(
    ("Estimator", "options", "target"),
    LOSSES,
    ids=["hinge", "squared classes", "squared", "epsilon", "pinball", "expectile", "one class"],
)


def scores_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "matern"])
@pytest.mark.parametrize("options", [{}, {"cell_size": 100, "feature_weights": "learned"}])
def test_a_row_scores_the_same_alone_and_in_a_batch(train, fresh, kernel, options):
    model = Classifier(kernel=kernel, **options).fit(train.X, train.two)
    X = np.vstack([train.X[:40], fresh.X[:40]])
    together, alone = model.decision_function(X), [model.decision_function(row[None])[0] for row in X]
    assert alone == pytest.approx(together, abs=1e-4 * together.std())


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_probabilities_are_sound_for_overlapping_classes_and_far_queries(loss):
    rng, y = np.random.default_rng(0), np.arange(500) % 10 == 0
    X = rng.normal(size=(500, 2)) + 0.7 * y[:, None]
    queries = np.vstack([X, 10 * X, 1e6 * X, 1e300 * X])
    model = Classifier(loss=loss).fit(X, y)
    probabilities = model.predict_proba(queries)
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (model.predict(queries) == probabilities.argmax(axis=1)).all()
    assert probabilities[:500, 1].mean() == pytest.approx(0.1, abs=0.04)


@each_loss
@pytest.mark.parametrize("folds", [1, 3])
def test_a_weight_is_that_many_copies(train, fresh, Estimator, options, target, folds):
    X, y, copies = train.X[:150], getattr(train, target)[:150], np.arange(150) % 3
    weighted, repeated = (Estimator(gamma=0.5, C=1, folds=folds, tol=1e-6, **options) for _ in range(2))
    weighted.fit(X, y, sample_weight=copies)
    repeated.fit(X.repeat(copies, axis=0), y.repeat(copies))
    score = OneClass.score_samples if Estimator is OneClass else scores_of
    assert score(weighted, fresh.X) == pytest.approx(score(repeated, fresh.X), abs=1e-4)


@pytest.mark.parametrize("multiclass", ["ava", "ova", "dag"])
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_keeps_its_column_and_is_never_predicted(train, fresh, multiclass, absent):
    model = Classifier(multiclass=multiclass).fit(train.X, train.three, sample_weight=train.three != absent)
    probabilities, known = model.predict_proba(fresh.X), fresh.three != absent
    assert model.classes_.tolist() == [0, 1, 2]
    assert absent not in model.predict(np.vstack([fresh.X, 100 * fresh.X]))
    assert probabilities[:, absent].mean() < 0.1
    assert model.score(fresh.X[known], fresh.three[known]) > 0.8


@each_loss
@pytest.mark.parametrize(("gamma", "C"), [(1e6, 1e9), (1e-9, 1e9), (1e6, 1e-9), (1, 1e9)])
def test_extreme_parameters_end_with_finite_scores(train, fresh, Estimator, options, target, gamma, C):
    model = Estimator(gamma=gamma, C=C, folds=2, **options).fit(train.X[:50], getattr(train, target)[:50])
    assert np.isfinite(scores_of(model, fresh.X)).all()
    assert all(model.cv_results_["converged"]) or "did not converge" in "".join(model.report_.warnings)


def test_a_kernel_that_overflows_is_refused(train):
    def degree_300(left, right):
        with np.errstate(over="ignore"):
            return (left @ right.T + 1) ** 300

    with pytest.raises(DataError, match="finite matrix"):
        Classifier(kernel=degree_300).fit(train.X, train.two)


def test_a_kernel_that_is_zero_at_most_rows_gives_finite_scores():
    X = np.array([0] * 12 + [-1, -1, -2, -2, 2, 2, 1, 1], float)[:, None]
    model = OneClass(kernel=lambda left, right: left @ right.T).fit(X)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("rows", [2, 3, 5])
@pytest.mark.parametrize("Estimator", [Regressor, QuantileRegressor, ExpectileRegressor])
def test_a_handful_of_rows_predicts_near_their_targets(train, Estimator, rows):
    X, y = train.X[:rows], train.y[:rows]
    assert np.abs(Estimator().fit(X, y).predict(X) - y.mean()).max() <= 1.5 * np.ptp(y)


@pytest.mark.parametrize(
    "model", [QuantileRegressor(levels=0.5), Regressor(loss="epsilon"), Regressor(metric="mae")], ids=repr
)
def test_wild_targets_do_not_spoil_a_robust_loss(train, fresh, model):
    wild = np.concatenate([[1e6, -1e6], train.y[2:]])
    assert np.abs(model.fit(train.X, wild).predict(fresh.X) - fresh.y).mean() < 0.35


def test_sets_cover_where_the_scores_level_off():
    X, queries = np.split(np.random.default_rng(0).normal(size=(3000, 1)), [700])
    model = Classifier(kernel="laplace", feature_weights="none").fit(X, X[:, 0] > 0)
    assert model.predict_set(queries)[range(len(queries)), (queries[:, 0] > 0) * 1].mean() > 0.87
