"""Later rows and unseen ids, each against fresh rows of that kind."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cellsvm
from cellsvm import Classifier, QuantileRegressor, Regressor
from cellsvm.errors import TrainingWarning
from cellsvm.features.census import take_census
from cellsvm.features.codes import FeatureKind
from cellsvm.features.survey import take_survey
from cellsvm.table import as_table
from cellsvm.training import survey_table
from cellsvm.training.advice import on_table
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

pytestmark = pytest.mark.filterwarnings("ignore::cellsvm.errors.TrainingWarning")


def rmse(predictions, y):
    return float(np.sqrt(np.mean((predictions - y) ** 2)))


def inside(ends, y):
    return float(np.mean((ends[:, 0] <= y) & (y <= ends[:, -1])))


def dated(day, **columns):
    return pd.DataFrame({"date": pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D"), **columns})


@pytest.fixture(scope="module")
def panel():
    """Twenty stores, each with a level that wanders by itself. The last 10 of 60 weeks are the future."""
    rng = np.random.default_rng(0)
    week, store = np.divmod(np.arange(1200), 20)
    level = 3 * rng.normal(size=20) + np.cumsum(0.5 * rng.normal(size=(60, 20)), axis=0)
    X = dated(7 * week, site=[f"s{each}" for each in store], x=rng.normal(size=1200))
    y = level.ravel() + X.x.to_numpy() + 0.2 * rng.normal(size=1200)
    return X[week < 50], y[week < 50], X[week >= 50], y[week >= 50]


@pytest.fixture(scope="module")
def forecaster(panel):
    return Regressor().fit(*panel[:2])


def test_later_rows_get_the_error_and_intervals_of_later_rows(panel, forecaster):
    *_, X, y = panel
    summary, real = forecaster.report_.summary, rmse(forecaster.predict(X), y)
    assert summary.validation_later.column == "date"
    assert summary.validation.estimate < 0.7 * real
    assert 0.7 < summary.validation_later.estimate / real < 1.6
    ends = forecaster.predict_interval(X)
    assert 0.8 < inside(ends, y) < 0.99
    widths = np.diff(ends).ravel()
    assert widths[-1] > 1.2 * widths[0] >= 1.19 * np.diff(forecaster.predict_interval(panel[0][:1]))[0, 0]
    assert [each.ahead for each in summary.validation_later.horizons] == [14, 35, 49, 70]
    assert any("later rows" in text and "'date'" in text for text in forecaster.report_.warnings)


def test_the_picture_shows_the_last_fifth(panel, forecaster):
    X, y = panel[:2]
    picture = forecaster.report_.pictures.forward
    assert pd.to_datetime(picture.times, unit="s").tolist() == X.date.unique()[-10:].tolist()
    assert picture.targets == pytest.approx(y.reshape(50, 20).mean(axis=1)[-10:])
    assert (np.less(picture.low, picture.predictions) & np.less(picture.predictions, picture.high)).all()


def test_beyond_the_tested_horizon_a_row_is_warned_of_and_nothing_runs_away(panel, forecaster):
    rows = dated([343, 350, 413, 500, 9000], site="s1", x=0.0)
    (warning,) = (each for each in forecaster.warnings_for(rows) if each.kind == "later_than_training")
    assert (warning.column, warning.rows.tolist()) == ("date", [3, 4])
    assert np.ptp(forecaster.predict(rows)) < panel[1].std()


def test_a_row_is_answered_alike_alone_in_a_batch_and_from_a_file(panel, forecaster, tmp_path):
    rows = pd.concat([panel[0][:2], panel[2][:2], panel[2][-2:].assign(site="new")])
    forecaster.save(tmp_path / "model")
    alone = [cellsvm.load(tmp_path / "model").predict_interval(rows[at : at + 1]) for at in range(6)]
    assert np.vstack(alone) == pytest.approx(forecaster.predict_interval(rows), abs=1e-4)
    (told,) = forecaster.explain(rows[2:3]).explanations
    assert told.prediction == pytest.approx(forecaster.predict(rows)[2], abs=1e-4)


def test_a_panel_with_both_roles_is_validated_forward(panel):
    past, known, X, y = panel
    model = Regressor().fit(past, known, groups="site", time="date")
    summary = model.report_.summary
    assert (summary.validation_later.column, summary.validation_unseen.column) == ("date", "site")
    assert model.score(X, y) > 0.7
    in_time = Regressor(kernel="laplace").fit(
        past, known, groups=past.site.to_numpy(), time=np.arange(1000) // 20
    )
    assert "time folds" in in_time.report_.validation.method
    assert in_time.feature_names_in_.tolist() == list(past)


def test_quantiles_hold_on_later_rows(panel):
    past, known, X, y = panel
    model = QuantileRegressor(levels=[0.05, 0.5, 0.95]).fit(past, known, time="date")
    assert 0.8 < inside(model.predict(X), y) < 0.99


@pytest.mark.parametrize("slope", [0, 0.05])
def test_a_time_column_alone_is_enough_and_a_steady_trend_is_followed(slope):
    tick = np.arange(460)
    X, y = pd.DataFrame({"tick": tick}), slope * tick + 0.3 * np.random.default_rng(1).normal(size=460)
    assert rmse(Regressor().fit(X[:400], y[:400], time="tick").predict(X[400:]), y[400:]) < 0.5


def test_a_classifier_whose_rule_drifts_knows_it():
    rng = np.random.default_rng(0)
    day, x = np.arange(2400) // 8, rng.normal(size=(2, 2400))
    y = np.cos(day / 60) * x[0] + np.sin(day / 60) * x[1] + 0.1 * rng.normal(size=2400) > 0
    X, is_past = dated(day, a=x[0], b=x[1]), day < 250
    model = Classifier().fit(X[is_past], y[is_past])
    summary, real = model.report_.summary, 1 - model.score(X[~is_past], y[~is_past])
    assert summary.validation.estimate < 0.6 * real
    assert 0.65 < summary.validation_later.estimate / real < 1.5
    assert model.evaluate(X[~is_past], y[~is_past]).metrics["set_coverage"] > 0.83
    assert model.predict_proba(X[~is_past]).max(axis=1).mean() == pytest.approx(1 - real, abs=0.08)


@pytest.mark.parametrize("spell", [lambda number: f"p{number}", lambda number: 1000 + 7 * number])
def test_new_ids_get_the_error_and_intervals_of_new_ids(spell):
    rng = np.random.default_rng(0)
    person, x = np.arange(1500) // 5, rng.normal(size=1500)
    y = x + rng.normal(size=300)[person] + 0.2 * rng.normal(size=1500)
    X, is_known = pd.DataFrame({"customer_id": list(map(spell, person)), "x": x}), person % 3 > 0
    model = Regressor().fit(X[is_known], y[is_known])
    unseen, real = model.report_.summary.validation_unseen, rmse(model.predict(X[~is_known]), y[~is_known])
    assert unseen.column == "customer_id" and 0.75 < unseen.estimate / real < 1.3
    new, old = (model.predict_interval(X[rows]) for rows in (~is_known, is_known))
    assert inside(new, y[~is_known]) > 0.8
    assert np.diff(old).max() < 0.6 * np.diff(new).min()


@pytest.mark.parametrize("rows", [[5] * 100 + [1] * 20, [40] * 31 + [1] * 10, [200] + [3] * 150])
def test_a_new_id_is_told_from_the_known_ones_however_rare_or_common_those_are(rows):
    person = np.repeat(np.arange(len(rows)), rows)
    table = as_table({"buyer": [f"p{each}" for each in person], "y": np.sin(person)})
    survey = survey_table(table, Roles(target="y"), Config())
    features = survey.encoder.features([["p0"], ["p30"], ["p9999"]])
    assert survey.held_back.ids.are_unseen(features).tolist() == [False, False, True]


def test_ids_that_recur_unevenly_need_no_name():
    person = np.repeat(np.arange(150), [25] + [8] * 149)
    table = as_table({"who": [f"p{each}" for each in person], "y": np.sin(person**2)})
    assert survey_table(table, Roles(target="y"), Config()).held_back.ids.column == "who"


def test_no_stray_date_hides_the_later_rows_and_no_plan_or_clock_is_the_time():
    def held_back(X):
        return survey_table(as_table(X.assign(y=np.sin(day))), Roles(target="y"), Config()).held_back

    day = np.arange(200)
    X = dated(np.where(day == 7, 30_000, day), expires=dated(2000 + day % 50).date)
    held = held_back(X)
    assert held.timeline.column == "date" and np.flatnonzero(held.is_later).min() > 150
    assert held.timeline.end - held.timeline.start == 199
    assert held_back(pd.DataFrame({"start": [f"{each % 24}:30" for each in day]})) is None


def test_a_guaranteed_threshold_meets_the_scores_that_it_was_set_for():
    rng = np.random.default_rng(0)
    person, x = np.arange(900) // 3, rng.normal(size=900)
    X, y = pd.DataFrame({"id": person, "x": x}), x + 2 * rng.normal(size=300)[person] > 1
    model, new = cellsvm.NeymanPearsonClassifier().fit(X, y).model_, X.assign(id=person + 0.5)
    assert model.report.summary.validation_unseen.column == "id"
    scores = [each.predict(new, ["scores"]).scores for each in (model, replace(model, unlike=None))]
    assert scores[0] == pytest.approx(scores[1])


def plain(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return X, (20 + X.a + X.b + 0.5 * rng.normal(size=rows)).to_numpy(), rng


@pytest.mark.parametrize(
    ("kind", "spoil", "words"),
    [
        (Regressor, lambda X, y, rng: (X.assign(total=np.exp(y / 3)), y), "'total' alone gives"),
        (Classifier, lambda X, y, rng: (X.assign(code=np.where(y > 20, "u", "v")), y > 20), "'code' alone"),
        (Classifier, lambda X, y, rng: (X.assign(end=X.c.where(y > 21)), y > 21), "'end' alone gives"),
        (Regressor, lambda X, y, rng: (X.assign(bill=np.where(X.c < 1, y, np.nan)), y), "'bill' alone"),
        (Regressor, lambda X, y, rng: (X, rng.permutation(y)), "no better than a constant"),
        (Regressor, lambda X, y, rng: (X, 1e100 * rng.permutation(y)), "no better than a constant"),
        (Classifier, lambda X, y, rng: (X, rng.permutation(y) > 21), "no better than a constant"),
        (Regressor, lambda X, y, rng: (X, np.where(X.index == 7, -9999, y)), "In row 8, 'y' is -9999"),
    ],
)
def test_a_doubtful_table_gets_a_warning(kind, spoil, words):
    with pytest.warns(TrainingWarning) as caught:
        model = kind().fit(*spoil(*plain()))
    assert [str(each.message) for each in caught] == model.report_.warnings
    assert words in model.report_.warnings[0]


def test_a_wild_target_is_found_outside_the_sample():
    X, y, _ = plain(5000)
    table = as_table(X.assign(y=np.where(X.index == 4321, -9999, y)))
    given = lambda: [table[:3000], table[3000:]], Roles(target="y"), Config()
    survey = take_survey(*given, take_census(*given, lambda rows: 100))
    assert survey.sample.target.min() > 0 and "In row 4,322, 'y' is -9999" in on_table(survey)[0]


def test_a_whole_number_with_a_trend_is_no_id_however_rough_it_is():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"height": np.arange(3000) % 300, "x": rng.normal(size=3000)})
    rough = rng.normal(size=300)[X.height] + X.x + 0.2 * rng.normal(size=3000)
    surveys = [
        survey_table(as_table(X.assign(y=y)), Roles(target="y"), Config())
        for y in (rough, rough + X.height / 30)
    ]
    assert all(FeatureKind.CATEGORY_NUMBER in survey.encoder.kinds for survey in surveys)
    assert surveys[0].held_back.ids.column == "height" and surveys[1].held_back is None


def test_a_clean_table_gets_none():
    X, y, _ = plain()
    for model in (Regressor().fit(X, y), Classifier().fit(X, y > 22.5)):
        summary = model.report_.summary
        assert (model.report_.warnings, summary.validation_later, summary.validation_unseen) == (
            [],
            None,
            None,
        )
