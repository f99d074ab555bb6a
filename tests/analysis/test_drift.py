from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellsvm import Classifier, OneClass, Regressor
from cellsvm.errors import DataError

QUICK = {"kernel": "gaussian", "gamma": 0.1, "C": 1.0}
NUMBERS = {"income", "rate", "gains", "flag", "claims"}


def people(count, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": random.lognormal(10, 0.6, count),
            "rate": random.integers(20, 150, count) / 10,
            "gains": random.lognormal(8, 1, count) * (random.random(count) < 0.1),
            "flag": 1 * (random.random(count) < 0.2),
            "claims": random.geometric(0.85, count)
            - 1
            + (random.random(count) < 0.01) * random.integers(50, size=count),
            "town": [f"town {number}" for number in random.zipf(1.5, count) % 200],
            "owns": random.choice(["yes", "no"], count),
            "day": (pd.Timestamp(2020, 1, 1) + pd.to_timedelta(random.integers(300, size=count), "D")),
        }
    )


@pytest.fixture(scope="module")
def model():
    frame = people(1000, 0)
    return Classifier(**QUICK).fit(frame, frame.rate > 10)


def drifted(model, rows):
    return {each.column for each in model.drift(rows).columns if each.drifted}


def test_a_wrong_unit_or_lost_values_are_flagged_in_their_column_alone(model):
    rows = people(500, 1)
    for name in NUMBERS:
        assert drifted(model, rows.assign(**{name: rows[name] / 1000})) == {name}
    assert drifted(model, rows.assign(town="elsewhere", day=None)) == {"town", "day"}
    assert not drifted(model, rows.assign(day="2031-01-01"))
    assert model.drift(rows.assign(rate=rows.rate / 100)).predictions.drifted
    empty = model.drift(rows.assign(**dict.fromkeys(NUMBERS)).to_dict("records"))
    assert {each.column for each in empty.columns if each.drifted and each.gaps == 1} == NUMBERS


def test_rows_like_the_training_rows_are_not_flagged_however_few_or_however_spelt(model):
    for seed, count in enumerate([1, 3, 10, 30, 100, 300, 3000] * 5, 1):
        found = model.drift(people(count, seed))
        assert found.rows == count and not any(each.drifted for each in [*found.columns, found.predictions])
    rows = people(500, 1)
    respelt = rows.assign(
        owns=rows.owns == "yes", town=rows.town.str.upper(), rate=rows.rate.astype("float32")
    )
    assert model.drift(respelt).columns == model.drift(rows).columns


def test_numbers_with_units_are_watched_as_numbers():
    def weights(seed, scale):
        return pd.DataFrame({"weight": [f"{value * scale:.2f} kg" for value in people(300, seed).income]})

    model = Classifier(**QUICK).fit(weights(0, 1), np.arange(300) % 2)
    assert [drifted(model, weights(1, scale)) for scale in (1, 0.001)] == [set(), {"weight"}]


def test_a_category_that_the_model_knows_in_another_spelling_has_not_drifted():
    frame = people(400, 0).assign(code=["01", "02", "03", "04"] * 100)
    model = Classifier(**QUICK).fit(frame, frame.rate > 10, types={"code": "category"})
    assert drifted(model, frame.astype({"code": float})) == set()


def test_the_distance_is_hellingers(model):
    then, (owns,) = (
        (people(1000, 0).owns == "yes").mean(),
        (each for each in model.drift(people(50, 1).assign(owns="yes")).columns if each.column == "owns"),
    )
    assert owns.distance == pytest.approx(np.sqrt(1 - np.sqrt(then)))


def test_the_predictions_of_every_kind_of_model_are_watched(model):
    frame, rows = people(600, 0)[["income", "rate"]], people(500, 1)
    for other in (
        Regressor(**QUICK).fit(frame, frame.rate.to_numpy()),
        OneClass().fit(frame),
        model.select(probability=0.01),
    ):
        assert not other.drift(rows).predictions.drifted
        assert other.drift(
            rows.assign(rate=0.01, income=rows.income * (50 if isinstance(other, OneClass) else 1))
        ).predictions.drifted
    assert Regressor(**QUICK, folds=1).fit(frame, frame.rate.to_numpy()).drift(rows).predictions is None


def test_a_model_without_a_summary_says_so(model):
    old = Classifier()
    old.model_ = replace(model.model_, encoder=replace(model.model_.encoder, histograms=[]))
    with pytest.raises(DataError, match=r"no summary.*0\.1\.0"):
        old.drift(people(5, 1))
    X = sparse.random(60, 9, 0.5, "csr", random_state=0)
    with pytest.raises(DataError, match="sparse rows"):
        Classifier(**QUICK).fit(X, np.arange(60) % 2).drift(X)


@pytest.mark.parametrize("options", [QUICK, {}])
def test_intervals_for_a_target_that_is_never_negative_stay_above_zero(options):
    random = np.random.default_rng(0)
    X = random.uniform(size=(200, 1))
    y = np.abs(3 * X[:, 0] + random.normal(0, 0.6, 200))
    assert Regressor(**options).fit(X, y).predict_interval(X).min() == 0
    assert Regressor(**options).fit(X, y - 0.5).predict_interval(X).min() < -0.5
