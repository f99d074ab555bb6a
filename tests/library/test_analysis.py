"""evaluate, select and explain, as methods."""

import json

import numpy as np
import pytest

from cellsvm import Classifier, NeymanPearsonClassifier, Regressor
from cellsvm.errors import DataError


def test_evaluate_takes_named_or_unnamed_columns(shop):
    X, y = shop
    flipped = y.where(y.index % 10 > 0, "yes") == "yes"
    for seen in X, X.to_numpy():
        model = Classifier().fit(seen, (y == "yes").rename("sold"))
        for asked in X, X.to_numpy():
            assert model.evaluate(asked, flipped).metrics["error"] == pytest.approx(
                1 - model.score(X, flipped)
            )


def test_evaluate_finds_the_target_among_the_columns(shop):
    X, y = shop
    model = Classifier().fit(X, y)
    assert model.evaluate(X.assign(sold=y)) == model.evaluate(X.assign(sold="no"), y)


def test_an_undefined_metric_is_null_in_valid_json(shop):
    X, y = shop
    evaluation = Classifier().fit(X, y).evaluate(X[y == "no"], y[y == "no"])
    assert json.loads(json.dumps(evaluation.model_dump(), allow_nan=False))["metrics"]["auc"] is None


def test_costs_follow_the_sorted_classes_and_leave_the_original_alone(train, fresh):
    model = Classifier().fit(train.X, np.array([0.5, 2.5, 10.5])[train.three])
    before, costs = model.predict(fresh.X), np.array([[0, 1, 2], [9, 0, 9], [3, 1, 0]])
    cheapest = model.classes_[(model.predict_proba(fresh.X) @ costs).argmin(axis=1)]
    assert (model.select(costs=costs).predict(fresh.X) == cheapest).all()
    assert (model.predict(fresh.X) == before).all()
    y = model.classes_[fresh.three]
    paid = costs[fresh.three, model.classes_.searchsorted(before)].mean()
    assert model.evaluate(fresh.X, y, costs=costs).metrics["cost"] == pytest.approx(paid)
    assert model.compare(model, fresh.X, y, costs=costs).metrics["cost"] == pytest.approx(paid)


def test_a_selected_rate_becomes_the_parameter(train, fresh):
    strict = NeymanPearsonClassifier().fit(train.X, train.two == 1)
    loose = strict.select(false_alarm_rate=np.float64(0.3))
    assert (strict.false_alarm_rate, loose.false_alarm_rate) == (0.05, 0.3)
    assert loose.predict(fresh.X).mean() > strict.predict(fresh.X).mean()
    with pytest.raises(DataError, match="no option 'rate'"):
        strict.select(rate=0.3)


def test_contributions_add_up_to_the_prediction(train, fresh):
    model = Regressor().fit(train.X, train.y)
    rows = model.explain(fresh.X[:3], influential_rows=2).explanations
    assert [row.base + sum(row.contributions.values()) for row in rows] == pytest.approx(
        model.predict(fresh.X[:3]), abs=1e-4
    )
    assert all(len(row.influential_rows) == 2 for row in rows)
