"""Unseen categories, and rows far from the training data."""

import numpy as np
import pandas as pd
import pytest

from cellsvm import Classifier, Clustering, FeatureLineClassifier, OneClass, Regressor, load


def draw(seed, rows=400):
    random = np.random.default_rng(seed)
    height = random.normal(170, 10, rows)
    shops = np.where(random.random(rows) < 0.97, random.integers(4, size=rows), random.integers(4, 60, rows))
    return pd.DataFrame(
        {
            "height": height,
            "span": height + random.normal(0, 1, rows),
            "shop": [f"shop {number}" for number in shops],
            "day": (np.datetime64("2024-01-01") + random.integers(300, size=rows)).astype(str),
        }
    )


def found(estimator, rows):
    return {(kind, column): at.tolist() for kind, column, at in estimator.warnings_for(rows)}


@pytest.mark.parametrize("kind", [Classifier, Regressor, OneClass, Clustering, FeatureLineClassifier])
def test_each_odd_row_is_reported_with_its_column_and_still_predicted(kind, tmp_path):
    seen = draw(0)
    kind().fit(seen, (seen.height > 170) * 1).save(tmp_path / "model")
    estimator, usual = load(tmp_path / "model"), seen.iloc[0].to_dict()
    changes = [{}, {"shop": "moon"}, {"height": 1700}, {"height": 140, "span": 200}, {"day": "2099-01-01"}]
    rows = [usual | change for change in [*changes, {"shop": None}, {"shop": " SHOP 1"}]]
    expected = {
        ("unseen_category", "shop"): [1],
        ("far_from_training_data", "height"): [2],
        ("far_from_training_data", None): [3],
        ("far_from_training_data", "day"): [4],
    } | ({("later_than_training", "day"): [4]} if kind in (Classifier, Regressor) else {})
    assert found(estimator, rows) == found(estimator, pd.DataFrame(rows)) == expected
    assert len(estimator.predict(rows)) == len(rows)
    assert found(estimator, seen) == {}  # the rare shops share a feature, but were seen


def test_fresh_rows_of_the_same_kind_are_not_far_and_a_large_table_keeps_its_row_numbers():
    seen, fresh = draw(0), draw(1, 200_000).assign(shop="shop 1")
    fresh.loc[199_999, "shop"] = "moon"
    warned = found(Regressor().fit(seen, seen.height.to_numpy()), fresh)
    assert warned.pop(("unseen_category", "shop")) == [199_999]
    assert sum(map(len, warned.values())) < 0.001 * len(fresh)
