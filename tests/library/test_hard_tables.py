"""Tables that have broken other kernel machines."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cellsvm import Classifier, OneClass, QuantileRegressor, Regressor
from cellsvm.errors import DataError, LimitError
from cellsvm.training import budget, check_job
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}])
def test_classes_of_five_four_and_one_rows_train(options):
    y = np.repeat(["five", "four", "one"], [5, 4, 1])
    X = np.repeat([0, 5, 10], [5, 4, 1])[:, None] + np.linspace(0, 1, 10)[:, None]
    model = Classifier(folds=5, **options).fit(X, y)
    assert (model.predict(X) == y)[:9].all()
    assert any("too small to validate" in text and "'one'" in text for text in model.report_.warnings)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_pair_of_classes_that_are_both_too_small_to_validate_trains(loss):
    X, y = np.array([0, 0.1, 0.2, 0.3, 0.4, 5, 10])[:, None], [0, 0, 0, 0, 0, 1, 2]
    assert Classifier(loss=loss, multiclass="ava", folds=3).fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"search": "grid"}])
def test_two_rows_each_get_their_own_class(options):
    model = Classifier(**options).fit([[0.0], [1.0]], ["a", "b"])
    assert (model.predict_proba([[0.0], [1.0]]).diagonal() > 0.5).all()


@pytest.mark.parametrize(
    ("columns", "target", "cause"),
    [
        ({"x": [1.5, 2.5], "label": ["a", "a"]}, "label", "only one class"),
        ({"x": [], "label": []}, "label", "no rows"),
        ({"x": [1, 1], "label": ["a", "b"]}, "label", "no usable feature"),
        ({"x": [1.5, 2.5], "label": ["a", "b"]}, "lable", "'lable'.*'label'"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused_before_training(columns, target, cause):
    with pytest.raises(DataError, match=cause):
        check_job(pa.table(columns), Roles(target=target), Config())


@pytest.mark.parametrize("options", [{}, {"loss": "hinge", "cell_size": 100}])
@pytest.mark.parametrize(
    "reorder", [np.argsort, lambda y: np.arange(len(y))[::-1]], ids=["sorted", "reversed"]
)
def test_the_order_of_the_rows_changes_nothing(train, fresh, options, reorder):
    y = np.array(["low", "mid", "high"])[train.three]
    shuffled, ordered = (
        Classifier(**options).fit(train.X[rows], y[rows]) for rows in (slice(None), reorder(y))
    )
    assert ordered.classes_.tolist() == ["high", "low", "mid"]
    assert ordered.predict_proba(fresh.X) == pytest.approx(shuffled.predict_proba(fresh.X), abs=1e-3)


@pytest.mark.parametrize("multiclass", ["ava", "ova", "dag"])
@pytest.mark.parametrize("cells", ["tree", "voronoi", "overlap"])
def test_cells_that_lack_classes_still_answer_for_all(cells, multiclass):
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = rng.normal(size=(600, 2)) + 10 * y[:, None]
    model = Classifier(cells=cells, cell_size=30, multiclass=multiclass).fit(X[:300], y[:300])
    probabilities = model.predict_proba(X[300:])
    assert model.score(X[300:], y[300:]) > 0.98
    assert probabilities.shape == (300, 3)
    assert probabilities[range(300), y[300:]].mean() > 0.9


@pytest.mark.parametrize("cells", ["tree", "voronoi", "overlap"])
@pytest.mark.parametrize("groups", [None, np.arange(3001)], ids=["merged", "kept apart"])
def test_three_thousand_identical_rows_end(cells, groups):
    X, y = np.vstack([np.ones((3000, 2)), [[2, 3]]]), np.arange(3001) % 4 == 0
    model = Classifier(cells=cells, cell_size=500).fit(X, y, groups=groups)
    assert not model.predict(X[:1])[0]
    assert model.report_.summary.cells <= 7


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"cells": "random", "cell_size": 50}])
def test_copies_do_not_flatter_the_validation(options):
    rng = np.random.default_rng(0)
    X, noise = np.tile(rng.normal(size=(150, 4)), (5, 1)), np.tile(rng.integers(2, size=150), 5)
    assert Classifier(**options).fit(X, noise).report_.validation.estimate > 0.35


def test_constants_ids_and_free_text_are_left_out_and_reported(shop):
    X, y = shop
    notes = [f"customer {k} wrote a long note about order {k * 7} today" for k in range(len(X))]
    model = Classifier().fit(X.assign(shop=1, order_id=range(len(X)), note=notes), y)
    treatments = {column.name: column.treatment for column in model.report_.columns if not column.used}
    assert treatments.keys() == {"shop", "order_id", "note"}
    assert len(set(treatments.values())) == 3
    assert model.predict_proba(X) == pytest.approx(Classifier().fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    "distort",
    [lambda x: x * 1e-60, lambda x: x * 1e60, lambda x: x + 1.7e9, lambda x: np.exp(5 * x)],
    ids=["tiny", "huge", "offset", "heavy tail"],
)
def test_the_units_of_a_column_do_not_cost_accuracy(train, fresh, distort):
    def accuracy(change):
        seen, unseen = (np.column_stack([change(X[:, 0]), X[:, 1:]]) for X in (train.X, fresh.X))
        return Classifier().fit(seen, train.two).score(unseen, fresh.two)

    assert accuracy(distort) > accuracy(lambda x: x) - 0.03


def test_odd_labels_come_back_as_written():
    labels = ["2", "2.10", "007", "NA", "anger"]
    model = Classifier().fit(np.arange(50)[:, None] / 7, np.repeat(labels, 10))
    assert model.predict(np.arange(5, 50, 10)[:, None] / 7).tolist() == labels


def test_every_spelling_of_a_gap_is_imputed(shop):
    X, y = shop
    X = X.astype({"age": object}).fillna("?")
    model = Classifier().fit(X, y)
    gaps = [["red", 1.0, gap] for gap in ("", "?", None, np.nan)] + [[None, None, 3.0]]
    probabilities = model.predict_proba(gaps)
    assert (probabilities[:4] == probabilities[0]).all()
    assert probabilities[0, 1] > 0.5
    assert np.isfinite(probabilities).all()


@pytest.mark.parametrize("Estimator", [Classifier, Regressor])
def test_rows_without_a_target_are_left_out_and_counted(train, Estimator):
    y = np.where(np.arange(360) < 25, np.nan, train.two)
    model, without = Estimator().fit(train.X, y), Estimator().fit(train.X[25:], y[25:])
    assert model.report_.rows_without_target == 25
    assert (model.predict(train.X) == without.predict(train.X)).all()


@pytest.mark.parametrize("cell", [np.inf, "large"])
def test_a_bad_cell_is_refused_with_its_place(shop, cell):
    X, y = shop
    with pytest.raises(DataError, match="row 2, column 'size'"):
        Classifier().fit(X, y).predict(X[:2].assign(size=[1.0, cell]))


def test_columns_are_found_by_name(shop):
    X, y = shop
    model = Classifier().fit(X, y)
    shuffled = pd.concat([y, X.iloc[:, ::-1]], axis=1).assign(extra=1)
    assert (model.predict_proba(shuffled) == model.predict_proba(X)).all()
    with pytest.raises(DataError, match="no column 'size'"):
        model.predict(X.drop(columns="size"))


def test_an_unseen_category_is_predicted(shop):
    X, y = shop
    assert Classifier().fit(X, y).predict([["mauve", -2.0, 3.0]]).tolist() == ["no"]


@pytest.mark.parametrize("options", [{}, {"loss": "epsilon"}, {"cell_size": 100}, {"polish": True}])
def test_a_constant_target_is_predicted(train, fresh, options):
    assert (Regressor(**options).fit(train.X, np.full(360, 7.5)).predict(fresh.X) == 7.5).all()


def test_targets_inside_the_tube_give_a_constant(train, fresh):
    predictions = Regressor(epsilon=1).fit(train.X, 7.5 + train.y / 10).predict(fresh.X)
    assert np.ptp(predictions) == 0
    assert predictions[0] == pytest.approx(7.5, abs=0.3)


def test_close_quantiles_on_few_rows_never_cross(train, fresh):
    model = QuantileRegressor(levels=[0.45, 0.5, 0.55]).fit(train.X[:32], train.y[:32])
    assert (np.diff(model.predict(5 * fresh.X)) >= 0).all()


def test_one_class_accepts_its_three_near_identical_rows():
    X = [[1, 2], [1, 2.0001], [1.0001, 2]]
    assert OneClass().fit(X).predict([*X, [5, 5]]).tolist() == [1, 1, 1, -1]


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_one_cell_too_large_for_its_matrix_gives_the_same_model(monkeypatch, waves, fresh, loss):
    many, model = waves(1500, 2), Classifier(cells="none", loss=loss, gamma=1, C=1, folds=3, tol=1e-5)
    roomy = model.fit(many.X, many.two).decision_function(fresh.X)
    monkeypatch.setattr(budget, "free_memory", lambda: 30e6)
    assert model.fit(many.X, many.two).decision_function(fresh.X) == pytest.approx(roomy, abs=0.05)


def test_rows_that_cannot_fit_are_refused_with_the_estimate(monkeypatch, waves):
    many = waves(20_000, 2)
    monkeypatch.setattr(budget, "free_memory", lambda: 30e6)
    with pytest.raises(LimitError, match=r"needs about \d+ MB, but 30 MB is free"):
        Classifier(cells="none").fit(many.X, many.two)


def test_a_value_that_one_row_had_does_not_throw_later_rows():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 2)), 5.0 * (np.arange(600) == 0)])
    model = Regressor(n_jobs=1).fit(X, 3 * X[:, 0] * X[:, 1] + rng.normal(size=600) / 4)
    assert np.abs(model.predict(X + np.array([0, 0, 5]))[1:] - model.predict(X)[1:]).mean() < 0.25
