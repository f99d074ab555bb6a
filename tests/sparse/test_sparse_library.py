import io
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

import cellsvm
from cellsvm import Classifier, Regressor, load
from cellsvm.errors import DataError
from cellsvm.table import read_table
from cellsvm.training import train
from cellsvm_schema.config import Config
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.roles import Roles


def as_text(X, y, zero_based, is_told=False):
    file = io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based)
    return read_table(file.getvalue(), ReadOptions(zero_based=zero_based if is_told else None))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "folds": 10, "metric": "auc"},
        {"kernel": "linear", "multiclass": "ava", "refit": "full"},
        {"kernel": "linear", "loss": "squared", "scaling": "standard"},
        {"kernel": "polynomial", "search": "grid", "grid_size": 2, "refit": "per_fold"},
        {"kernel": "polynomial", "degree": 3, "multiclass": "dag"},
        {"kernel": "polynomial", "cell_size": 300, "polish": True},
        {"kernel": "gaussian"},
        {"kernel": "laplace", "loss": "hinge", "cell_size": 400},
        {"kernel": "matern", "cells": "overlap", "cell_size": 400},
        {"kernel": "linear", "cells": "bootstrap", "cell_size": 400},
        {"kernel": "linear", "time_limit": 60},
        {"kernel": lambda left, right: rbf_kernel(left, right, gamma=0.05)},
    ],
    ids=lambda options: "-".join(getattr(value, "__name__", str(value)) for value in options.values()),
)
def test_every_kernel_learns_from_sparse_rows_and_survives_its_file(words, options, tmp_path):
    X, y = words(1000, classes=3)
    model = Classifier(**options).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.65
    assert sum(model.report_.importances.values()) == pytest.approx(1, abs=0.3)
    model.save(tmp_path / "model")
    again = load(tmp_path / "model", options["kernel"] if callable(options.get("kernel")) else None)
    scores = model.decision_function(X[700:])
    np.testing.assert_allclose(again.decision_function(X[700:]), scores, atol=1e-9)
    np.testing.assert_allclose(again.decision_function(X[700]), scores[:1], atol=1e-5)
    assert again.predict_proba(X[:0]).shape == (0, 3) and again.n_features_in_ == 600


@pytest.mark.parametrize("kernel", ["auto", "linear", "polynomial"])
@pytest.mark.parametrize("name", ["Regressor", "QuantileRegressor", "ExpectileRegressor"])
def test_every_regression_takes_sparse_rows(words, name, kernel):
    X, _ = words(600)
    y = X[:, :20] @ np.sin(np.arange(20)) + 50
    options = {} if name == "Regressor" else {"levels": [0.5]}
    model = getattr(cellsvm, name)(kernel=kernel, **options).fit(X[:450], y[:450])
    assert np.std(model.predict(X[450:]) - y[450:]) < 0.45 * y.std()


@pytest.mark.parametrize("name", ["NeymanPearsonClassifier", "RocClassifier", "FeatureLineClassifier"])
def test_the_other_classifiers_take_sparse_rows(words, name):
    X, y = words(800, 100)
    assert getattr(cellsvm, name)().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.65


def test_novelty_and_clusters_are_found_in_sparse_rows(words):
    X, _ = words(500)
    model = cellsvm.OneClass().fit(X[:400])
    assert (model.predict(X[400:]) == 1).mean() > 0.85
    assert (model.predict(3 * X[400:, ::-1]) == -1).mean() > 0.9
    apart = sp.block_diag([np.random.default_rng(0).normal(5, 0.1, (40, 2))] * 2)
    assert len(set(cellsvm.Clustering().fit(apart).labels_)) == 2
    with pytest.raises(DataError, match="needs dense rows"):
        cellsvm.Clustering().fit(words(2000, 9000)[0])


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial", "linear"])
def test_sparse_and_dense_rows_give_the_same_model(words, kernel):
    X, y = words(300)
    options = {"kernel": kernel, "C": 1, "folds": 1, "tol": 1e-6, "scaling": "none"}
    options |= {} if kernel == "linear" else {"gamma": 0.1}
    sparse, dense = Classifier(**options).fit(X, y), Classifier(**options).fit(X.toarray(), y)
    expected = dense.decision_function(X.toarray())
    for scores in (
        sparse.decision_function(X),
        sparse.decision_function(X.toarray()),
        dense.decision_function(X),
    ):
        np.testing.assert_allclose(scores, expected, atol=0.02)


@pytest.mark.parametrize("vocabulary", [600, 12], ids=["sparse", "nearly full"])
def test_wider_narrower_and_empty_rows_predict_as_in_libsvm(words, vocabulary):
    X, y = words(200, vocabulary)
    model = Classifier(kernel="gaussian", gamma=0.1, C=1, folds=1).fit(X, y)
    wider = sp.hstack([X, np.full((200, 1), 3), np.full((200, 1), -4)])
    np.testing.assert_allclose(
        model.decision_function(wider), model.decision_function(X) / np.e**2.5, atol=1e-5
    )
    cut = X.multiply(np.arange(vocabulary) < 5)
    np.testing.assert_allclose(model.decision_function(X[:, :5]), model.decision_function(cut))
    assert model.decision_function([{}]) == model.decision_function(sp.csr_matrix((1, 3)))


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "gaussian"])
def test_memory_follows_the_non_zeros_at_a_billion_columns(words, kernel):
    X, y = words(300)
    wide = sp.csr_matrix((X.data, X.indices * 1_666_666, X.indptr), (300, 10**9))
    expected = Classifier(kernel=kernel).fit(X, y).decision_function(X)
    tracemalloc.start()
    model = Classifier(kernel=kernel).fit(wide, y)
    scores, peak = (
        pickle.loads(pickle.dumps(model)).decision_function(wide),
        tracemalloc.get_traced_memory()[1],
    )
    tracemalloc.stop()
    assert peak < 50e6 and scores.tolist() == expected.tolist()


@pytest.mark.parametrize("zero_based", [False, True])
def test_text_matrices_and_objects_name_the_same_features(words, zero_based):
    X, y = words(200)
    model = train(as_text(X, y, zero_based), Roles(), Config(kernel="linear"))
    lacking = X[X[:, 0].toarray().ravel() == 0]  # nothing in these shows where they count from
    expected = model.predict(lacking, ["scores"]).scores
    objects = [
        {str(k + 1 - zero_based): v for k, v in zip(row.indices, row.data, strict=True)} for row in lacking
    ]
    lines = [" ".join(f"{k}:{v}" for k, v in reversed(row.items())) for row in objects]
    for rows in (as_text(lacking, y[: len(objects)], zero_based), objects, lines, lacking.toarray().tolist()):
        np.testing.assert_allclose(model.predict(rows, ["scores"]).scores, expected, atol=1e-9)


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_model_from_a_matrix_reads_text_only_when_told_where_it_counts_from(words, zero_based):
    X, y = words(200)
    model, told = Classifier(kernel="linear").fit(X, y), as_text(X, y, zero_based, is_told=True)
    assert (model.predict(told) == model.predict(X)).all()
    assert model.evaluate(told).metrics == pytest.approx(model.evaluate(X, y).metrics)
    lacks_first = X[:, 0].toarray().ravel() == 0
    for rows in (as_text(X, y, zero_based), as_text(X[lacks_first], y[lacks_first], zero_based), ["3:1"]):
        with pytest.raises(DataError, match=r"zero_based=true .* zero_based=false"):
            model.predict(rows)


def test_a_dense_model_reads_text_that_is_told_or_reaches_its_last_column():
    X = np.random.default_rng(0).standard_normal((60, 3)).round(2)
    model = Regressor(gamma=1, C=1).fit(X, y := X @ [1, 2, 3])
    assert (model.predict(as_text(X, y, zero_based=False)) == model.predict(X)).all()
    middle = X * [0, 1, 0]
    for zero_based in (False, True):
        assert (model.predict(as_text(middle, y, zero_based, is_told=True)) == model.predict(middle)).all()
        with pytest.raises(DataError, match="zero_based"):
            model.predict(as_text(middle, y, zero_based))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (b"1\n", [{}]),
        (b"+1 # none\n\n-1\n", [{}, {}]),
        (b"3:2\n", [{"3": 2}]),
        (b"1,0,2\n", [{"1": 1, "3": 2}]),
    ],
)
def test_a_model_from_text_knows_text_that_looks_like_a_table(words, text, rows):
    model = train(as_text(*words(60), zero_based=False), Roles(), Config(kernel="linear", C=1))
    scores = model.predict(model.encoder.read(text, ReadOptions()), ["scores"]).scores
    assert scores.tolist() == model.predict(rows, ["scores"]).scores.tolist()


@pytest.mark.parametrize("from_text", [False, True])
def test_evaluation_takes_the_rows_that_prediction_takes(words, from_text, tmp_path):
    X, y = words(60)
    model = Classifier(kernel="linear", C=1).fit(X, y)
    objects = [{k + from_text: v for k, v in zip(row.indices, row.data, strict=True)} for row in X]
    forms = [objects, X.toarray()]
    if from_text:
        train(as_text(X, y, zero_based=False), Roles(), Config(kernel="linear", C=1)).save(tmp_path / "model")
        model = load(tmp_path / "model")
        forms.append([" ".join(f"{k}:{v}" for k, v in row.items()) for row in objects])
    for rows in forms:
        assert model.evaluate(rows, y).metrics == model.evaluate(X, y).metrics


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"1": 1}, {"a": 1}], "Row 2 is"),
        ([{"1": 1}, {"-3": 1}], "In row 2, feature -3"),
        ([{"1": float("inf")}], "feature 1 is inf"),
        ([{"1": None}], "[Rr]ow 1"),
        ([{"1": 1, "01": 2}], "feature 1 twice"),
        (["3:x"], "'3:x' is not a finite number"),
        (["", "hello"], "Row 2 is 'hello', not index:value pairs"),
    ],
)
def test_a_bad_sparse_row_is_named(words, rows, cause):
    with pytest.raises(DataError, match=cause):
        Classifier(kernel="linear").fit(*words(60)).predict(rows)


def test_rows_with_no_features_each_get_an_answer(words):
    model = Classifier(kernel="linear", C=1).fit(*words(60))
    expected = model.decision_function(sp.csr_array((2, 5))).tolist()
    for rows in ([{}, {}], [[], []], ["", "+1"]):
        assert model.decision_function(rows).tolist() == expected


def test_a_sparse_model_is_selected_and_explained(words):
    X, y = words(300, length=5)
    model = Classifier(kernel="linear", C=1).fit(X, y)
    assert model.select(probability=0.9).predict(X).sum() != model.predict(X).sum()
    (row,) = model.explain(X[0], label=1).explanations
    alone = model.decision_function(sp.diags(X[0].toarray()[0]).tocsr()[X[0].indices]) - row.base
    assert row.contributions == pytest.approx(dict(zip(map(str, X[0].indices), alone, strict=True)))
    for kernel in ("polynomial", "gaussian"):
        rows = Classifier(kernel=kernel).fit(X, y).explain([{}, {"0": 1}, {"3": 1, "9999": 2}]).explanations
        assert [set(row.contributions) for row in rows] == [set(), {"0"}, {"3", "unseen"}]
        assert len(rows[2].influential_rows) == 5


def test_a_feature_in_huge_units_does_not_drown_the_others(words):
    X, y = words(800)
    noisy = sp.hstack([X, np.random.default_rng(0).uniform(0, 1e6, (800, 1))]).tocsr()
    scores = [
        Classifier(kernel="linear").fit(rows[:600], y[:600]).score(rows[600:], y[600:]) for rows in (X, noisy)
    ]
    assert scores[1] > scores[0] - 0.04


def test_auto_tries_a_linear_model_on_wide_rows(words):
    """Dense ones get the blend, which has to do as well."""
    X, y = words(650, 2000, 40)
    sparse, dense = (Classifier().fit(rows[:150], y[:150]) for rows in (X, X.toarray()))
    assert "linear" in sparse.cv_results_["kernel"]
    assert dense.score(X[150:].toarray(), y[150:]) > sparse.score(X[150:], y[150:]) - 0.05


def test_a_dense_polynomial_is_fitted_by_its_kernel():
    X = np.random.default_rng(0).standard_normal((3000, 3))
    y = X[:, 0] * X[:, 1] - X[:, 2] ** 2 + 7
    for rows in (200, 2500):
        assert Regressor(kernel="polynomial").fit(X[:rows], y[:rows]).score(X[2500:], y[2500:]) > 0.999


@pytest.mark.filterwarnings("error", "ignore:.*no better than a constant", "ignore:.*did not converge")
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("estimator", [Classifier, Regressor])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "polynomial", "degree": 30},
        {"kernel": "polynomial", "degree": 30, "gamma": 1e6, "C": 1e9},
        {"kernel": "polynomial", "gamma": 1e6, "C": 1e9},
        {"kernel": "polynomial", "gamma": 1e-30, "coef0": 0},
        {"kernel": "linear", "C": 1e9},
        {"kernel": "gaussian", "gamma": 1e6, "C": 1e9},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_extreme_parameters_give_a_finite_model_or_name_the_cause(words, options, estimator, is_sparse):
    X, y = words(120, 600 if is_sparse else 8, 4)
    X, y = X if is_sparse else X.toarray(), y ^ (np.arange(120) % 7 == 0)
    try:
        model = estimator(**options).fit(X, y)
    except DataError as error:
        assert "or scale the features" in str(error) and ("degree" in options or "coef0" in options)
        return
    for rows in (X, X * 1e30):
        answer = model.model_.predict(rows, model.model_.outputs.extras)
        assert np.isfinite(answer.scores).all()
        assert answer.probabilities is None or np.isfinite(answer.probabilities).all()
