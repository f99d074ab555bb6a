"""The estimators behave as scikit-learn's do."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import cellsvm
from cellsvm.errors import DataError
from cellsvm_schema.config import APPLIES_TO, Config

TUNES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "Tuning and calibration count a repeated row as several observations and a weighted row as one.",
)
RESERVES = dict.fromkeys(
    ["check_sample_weights_shape", "check_sample_weights_not_overwritten", *TUNES],
    "The check's few distinct rows cannot be split into training rows and reserved ones.",
) | {"check_classifiers_train": "The threshold serves the false-alarm rate, not accuracy."}
# The checks expect one number for each row, and have too few rows for the default guarantee.
EXPECTED_FAILURES = [
    (cellsvm.Classifier(), TUNES),
    (cellsvm.Regressor(), TUNES),
    (cellsvm.QuantileRegressor(levels=(0.5,)), TUNES),
    (cellsvm.ExpectileRegressor(levels=(0.5,)), TUNES),
    (cellsvm.RocClassifier(), TUNES),
    (cellsvm.NeymanPearsonClassifier(false_alarm_rate=0.5, confidence=0.5), RESERVES),
    (cellsvm.OneClass(), {}),
    (cellsvm.Clustering(), {}),
    (cellsvm.FeatureLineClassifier(), {}),
]
ESTIMATORS = [type(estimator) for estimator, _ in EXPECTED_FAILURES]


@pytest.mark.parametrize(("estimator", "expected"), EXPECTED_FAILURES, ids=[E.__name__ for E in ESTIMATORS])
def test_check_estimator_fails_only_where_expected(estimator, expected):
    with np.errstate(all="warn", under="ignore"):
        results = check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_every_option_is_a_parameter_of_exactly_the_estimators_that_it_applies_to():
    for name in Config.model_fields.keys() - {"scenario"}:
        takers = {E._scenario for E in ESTIMATORS if name in E().get_params()}
        assert takers == APPLIES_TO.get(name, {E._scenario for E in ESTIMATORS})


@pytest.mark.parametrize(
    ("Estimator", "target", "lowest"),
    [
        (cellsvm.Classifier, "three", 0.6),
        (cellsvm.Regressor, "y", 0.8),
        (cellsvm.QuantileRegressor, "y", -0.1),
        (cellsvm.ExpectileRegressor, "y", -0.06),
        (cellsvm.NeymanPearsonClassifier, "two", 0.6),
        (cellsvm.RocClassifier, "two", 0.75),
        (cellsvm.FeatureLineClassifier, "three", 0.5),
    ],
)
def test_a_cloned_pipeline_is_cross_validated(train, Estimator, target, lowest):
    pipeline = clone(make_pipeline(StandardScaler(), Estimator()))
    assert cross_val_score(pipeline, train.X, getattr(train, target), cv=3).mean() > lowest


def test_grid_search_sets_parameters(train):
    fixed = cellsvm.Classifier(folds=1, C=10)
    search = GridSearchCV(fixed, {"gamma": np.array([1e-6, 1.0])}, cv=2, scoring="roc_auc")
    assert search.fit(train.X, train.two).best_params_ == {"gamma": 1.0}


def test_numpy_values_are_accepted_and_the_search_is_reported(train):
    model = cellsvm.Classifier(
        gamma=np.array([0.5, 2]), C=(np.float32(1), np.int64(10)), folds=np.int64(3), search="grid", n_jobs=-1
    ).fit(train.X, train.two)
    results = model.cv_results_
    assert len({len(column) for column in results.values()}) == 1
    assert set(zip(results["gamma"], results["C"], strict=True)) == {(0.5, 1), (0.5, 10), (2, 1), (2, 10)}
    best = np.argmin(results["loss"])
    assert all(results["converged"])
    assert model.best_params_ == {
        "kernel": "gaussian",
        "loss": "hinge",
        "gamma": results["gamma"][best],
        "C": results["C"][best],
    }


def test_a_random_state_is_consumed_and_threads_change_nothing(train, fresh):
    def predictions(**options):
        return cellsvm.Regressor(fold_kind="random", **options).fit(train.X, train.y).predict(fresh.X)

    state = np.random.RandomState(1)
    first = predictions(random_state=state, n_jobs=1)
    assert (first == predictions(random_state=np.random.RandomState(1), n_jobs=3)).all()
    assert (first != predictions(random_state=state)).any()
    assert np.corrcoef(first, predictions(random_state=None, n_jobs=-2))[0, 1] > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": -1}, "C=-1 is not allowed. It should be 'auto'; or greater than 0"),
        ({"kernel": "rbf"}, "kernel='rbf' is not allowed.*'gaussian'"),
        ({"folds": 1}, "^folds=1 validates nothing"),
        ({"loss": "epsilon"}, "^loss='epsilon' does not apply"),
        ({"class_weight": {7: 2}}, "class_weight names '7', which is not a class"),
    ],
)
def test_a_bad_option_is_refused_by_name_at_fit(train, options, message):
    with pytest.raises(DataError, match=message):
        cellsvm.Classifier(**options).fit(train.X, train.two)


def test_an_unknown_parameter_is_refused_with_the_nearest():
    with pytest.raises(TypeError, match=r"no parameter 'cellsize'\. Did you mean 'cell_size'"):
        cellsvm.Classifier(cellsize=100)


def test_an_unfitted_estimator_says_so(tmp_path):
    with pytest.raises(NotFittedError, match="Call fit"):
        cellsvm.Regressor().save(tmp_path / "model")


def test_heavy_imports_wait_until_they_are_needed():
    script = (
        "import sys, cellsvm.errors; print('numba' in sys.modules);"
        "import cellsvm.model, cellsvm.training; print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]


def test_the_manual_s_example_runs(monkeypatch, tmp_path):
    manual, names = (Path(__file__).parents[2] / "docs" / "library.md").read_text(), {}
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python")[1].split("```")[0], names)
    assert names["model"].report_.validation.estimate < 0.1
