"""What `fit` takes, and what comes back, also after a file or a pickle."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cellsvm
from cellsvm import Classifier, Regressor, load
from cellsvm.errors import DataError

FIXED = {"gamma": 1.0, "C": 10.0}


def reopened(estimator, folder, **options):
    estimator.save(folder / "model.cellsvm")
    return load(folder / "model.cellsvm", **options)


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [1.0, -1.0],
        [10.5, 2.5, 0.5],
        [10, 9, -3],
        ["10", "9", "1"],
        ["true", "false"],
        [" b", "a"],
    ],
    ids=str,
)
@pytest.mark.parametrize("container", [np.array, list, pd.Series, pl.Series, pd.Categorical])
def test_labels_come_back_as_given(tmp_path, labels, container):
    X, y = np.arange(len(labels) * 10)[:, None] / 10, [label for label in labels for _ in range(10)]
    model = Classifier(**FIXED, class_weight={labels[0]: 1.1}).fit(X, container(y))
    middles = X[5::10]
    for own in model, reopened(model, tmp_path), pickle.loads(pickle.dumps(model)):
        assert repr(own.classes_.tolist()) == repr(sorted(labels))
        assert repr(own.predict(middles).tolist()) == repr(labels)
        assert own.classes_[own.predict_proba(middles).argmax(axis=1)].tolist() == labels
        assert own.predict_set(middles, 0.8)[range(len(labels)), np.searchsorted(own.classes_, labels)].all()


@pytest.mark.parametrize(
    "convert", [lambda X: X, pl.from_pandas, lambda X: X.to_numpy(), lambda X: X.to_dict("records")]
)
def test_every_kind_of_table_gives_the_same_model(shop, convert):
    X, y = shop
    model = Classifier().fit(convert(X), y)
    assert model.score(convert(X), y) > 0.95
    assert model.predict_proba(convert(X)) == pytest.approx(Classifier().fit(X, y).predict_proba(X), abs=1e-4)


def test_column_names_are_kept_and_may_clash_with_the_arguments(shop):
    X, y = shop
    X = X.set_axis(["y", "Sample_Weight", "groups"], axis=1)
    model = Classifier().fit(X, y.to_numpy(), np.ones(len(y)), groups=np.arange(len(y)) // 2)
    assert model.feature_names_in_.tolist() == list(X.columns)
    assert model.score(X, y) > 0.95
    assert not hasattr(model.fit(X.to_numpy(), y), "feature_names_in_")


def test_groups_stay_in_one_fold():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    X, y = (
        rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(300, 4)),
        rng.integers(2, size=60)[groups],
    )
    assert Classifier().fit(X, y).report_.validation.estimate < 0.1
    assert Classifier().fit(X, y, groups=groups.astype(str)).report_.validation.estimate > 0.3


def test_with_time_the_future_does_not_help_the_past():
    rng = np.random.default_rng(0)
    day = rng.permutation(300)
    X, y = day[:, None] / 300, np.cumsum(rng.normal(size=300))[day]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    forward, shuffled = (Regressor().fit(X, y, time=time).report_.validation for time in (dates, None))
    assert forward.estimate > 2 * shuffled.estimate


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X, y[1:]), r"y has shape \(359,\), but X has 360 rows"),
        (lambda X, y: (X, X[:, 0]), "continuous.*Use Regressor"),
        (lambda X, y: (X, np.array(["a", "a "])[y]), "differ only in padding"),
        (lambda X, y: (X, y, -np.ones(len(y))), "is not a weight"),
    ],
)
def test_unusable_arguments_are_refused_with_the_cause(train, change, message):
    with pytest.raises(DataError, match=message):
        Classifier().fit(*change(train.X, train.two))


@pytest.mark.parametrize("name", sorted(set(cellsvm.__all__) - {"load"}))
def test_a_file_opens_as_the_estimator_that_saved_it(tmp_path, train, fresh, name):
    Estimator = getattr(cellsvm, name)
    model = Estimator().fit(train.X, train.y if "Regressor" in name else train.two)
    loaded = reopened(model, tmp_path)
    assert type(loaded) is Estimator
    assert (loaded.predict(fresh.X[:200]) == model.predict(fresh.X[:200])).all()
    assert loaded.report_ == model.report_


def test_a_callable_kernel_has_to_be_given_again(tmp_path, train):
    def cubic(left, right):
        return (left @ right.T / 3 + 1) ** 3

    model = Regressor(kernel=cubic).fit(train.X, train.y)
    with pytest.raises(DataError, match="Pass it again"):
        reopened(model, tmp_path)
    assert (reopened(model, tmp_path, kernel=cubic).predict(train.X) == model.predict(train.X)).all()


def test_one_fold_offers_no_probabilities_even_from_a_file(tmp_path, train):
    model = Classifier(folds=1, **FIXED)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(reopened(model.fit(train.X, train.two), tmp_path), "predict_proba")
    with pytest.raises(DataError, match="folds above 1"):
        model.predict_set(train.X)
