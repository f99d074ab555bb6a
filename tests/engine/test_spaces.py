import numpy as np
import pandas as pd
import pytest

from cellsvm import Classifier, OneClass, Regressor
from cellsvm.core.pool import Pool
from cellsvm.features.scaling import Scalings, Space
from cellsvm.features.weights import loss_gradient
from cellsvm.problems.target import log_scale


def choices(model):
    return {choice.name: choice.value for choice in model.report_.choices}


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("in_pieces", [False, True])
def test_plain_scalings_follow_their_formulas_outside_the_data_too(in_pieces):
    rng = np.random.default_rng(0)
    X, weight = np.float32(rng.normal(5, 3, (400, 3))), rng.uniform(0.5, 2, 400)
    scalings, queries = Scalings(X, weight, np.zeros(3, bool)), np.float32(rng.normal(5, 30, (50, 3)))
    mean = np.average(X, 0, weight)
    expected = {
        "standard": (queries - mean) / np.sqrt(np.average((X - mean) ** 2, 0, weight)),
        "minmax": (queries - X.min(axis=0)) / np.ptp(X, axis=0),
        "none": queries,
    }
    for name, placed in expected.items():
        np.testing.assert_allclose(scalings.space(name, in_pieces).place(queries), placed, atol=1e-4)


def test_the_leave_one_out_gradient_matches_finite_differences(witness):
    rng = np.random.default_rng(0)
    points, y, weight = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.uniform(0.5, 2, 40)

    def loss(points, ridge):
        inverse = np.linalg.inv(witness.kernel("laplace", 1, points, points) + np.diag(ridge / weight))
        return weight @ ((inverse @ y / inverse.diagonal()[:, None]) ** 2).sum(axis=1) / 2

    by_points, by_ridge = loss_gradient(np.float32(points), np.float32(y), weight, 0.2)
    step = 1e-5 * rng.normal(size=points.shape)
    assert 2 * (by_points * step).sum() == pytest.approx(
        loss(points + step, 0.2) - loss(points - step, 0.2), rel=2e-3
    )
    assert by_ridge * 2e-5 == pytest.approx(
        loss(points, 0.2 * np.exp(1e-5)) - loss(points, 0.2 * np.exp(-1e-5)), rel=2e-3
    )


def test_learned_weights_find_the_two_features_that_matter(wavy):
    (X, y), test = wavy(1500, features=20), wavy(2000, features=20, seed=1)
    learned, plain = (Regressor(kernel="laplace", feature_weights=how).fit(X, y) for how in ("auto", "none"))
    assert choices(learned)["feature_weights"] == "learned"
    assert rmse(learned, *test) < 0.5 * rmse(plain, *test)
    assert set(list(learned.report_.importances)[:2]) == {"c1", "c2"}


def test_a_multiplicative_target_is_fitted_as_a_logarithm(wavy):
    (X, y), (queries, truth) = wavy(1100, seed=2, noise=0.1), wavy(2000, seed=1, noise=0.1)
    model = Regressor().fit(X, np.exp(y))
    assert choices(model)["target"] == "a logarithm"
    assert np.mean(model.predict(queries)) == pytest.approx(np.exp(truth).mean(), rel=0.04)


def test_learning_from_pure_noise_does_not_flatter_the_estimate():
    estimates = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model = Classifier(feature_weights="learned", random_state=seed).fit(
            rng.normal(size=(700, 12)), rng.integers(2, size=700)
        )
        estimates.append(model.report_.validation.estimate)
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.035)


def test_one_class_notices_a_change_in_what_never_varied():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=400), "volts": 230.0, "mode": rng.choice(["on", "off"], 400), "site": "a"}
    )
    usual = {"x": 0.0, "volts": 230.0, "mode": "on", "site": "a"}
    queries = pd.DataFrame(
        [usual, {**usual, "volts": 250.0}, {**usual, "mode": "fault"}, {**usual, "site": "b"}]
    )
    assert OneClass().fit(rows).predict(queries).tolist() == [1, -1, -1, -1]


def test_a_stray_score_is_not_blown_up_by_the_logarithm():
    target = np.exp(np.random.default_rng(0).normal(5, 1, 500))
    for side in (1, -1):
        scale = log_scale(side * target)
        np.testing.assert_allclose(scale.outward(scale.inward(side * target)), side * target)
        assert np.abs(scale.outward(np.array([-50.0, 50.0]))).max() < 1.6 * target.max()


@pytest.mark.parametrize("seed", range(6))
def test_placing_matches_numpy_and_does_not_depend_on_the_batch(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(1, [4000, 100])
    rows, slopes = rng.standard_normal((count, width), np.float32), rng.random((3, width), np.float32)
    edges = np.sort(rng.standard_normal((4, width), np.float32), axis=0)
    edges[0], edges[-1] = -np.inf, np.inf
    space = Space(edges, slopes, rows[0], rng.standard_normal((width, width), np.float32))
    lengths = np.clip(rows[:, None], edges[:-1], edges[1:]) - np.clip(rows[0], edges[:-1], edges[1:])
    placed = space.place(rows, Pool(2))
    np.testing.assert_allclose(placed, np.float64(lengths * slopes).sum(axis=1) @ space.mixing, atol=1e-4)
    np.testing.assert_array_equal(space.place(rows[-1:]), placed[-1:])


def test_a_formula_with_no_noise_is_learned_without_kinks():
    def error(seed):
        X = np.random.default_rng(seed).normal([75, 1.72, 0], [12, 0.09, 1], (2000, 3))
        index = X[:, 0] / X[:, 1] ** 2
        return np.std(Regressor().fit(X[:600], index[:600]).predict(X[600:]) - index[600:]) / index.std()

    assert np.exp(np.mean(np.log([error(seed) for seed in range(8)]))) < 0.018  # half of a bent space's


def test_rows_in_a_long_tail_differ_but_a_wild_value_is_not_far():
    X = np.random.default_rng(0).lognormal(size=(5000, 2)).astype(np.float32)
    X[-1, 1] = 1e9
    space = Scalings(X, np.ones(len(X)), np.zeros(2, bool)).space("tempered")
    high, highest = space.place(np.quantile(X, [0.99, 1], axis=0).astype(np.float32))
    assert (highest - high > 2).all() and (highest - high < 3.5).all()
