from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from cellsvm.analysis import explain
from cellsvm.analysis.shapley import Game
from cellsvm.errors import DataError, LimitError
from cellsvm_schema.analysis import ExplainOptions


@pytest.fixture(scope="module")
def wide(fit):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("x")
    return fit(frame.assign(y=3 * frame.x7 + frame.x1 * frame.x2), "y"), frame


def test_contributions_add_up_to_the_score_that_predict_gives(any_model, fresh):
    found, answers = explain(any_model, fresh[:4]), any_model.predict(fresh[:4], ["scores"]).as_json()
    columns = any_model.classes or any_model.levels or [None]
    if any_model.scenario == "clustering":
        columns = range(answers["scores"].shape[1])
    for row, scores in zip(found.explanations, answers["scores"].reshape(4, -1), strict=True):
        assert set(row.contributions) == {"size", "age", "colour", "noise"}
        assert row.base + sum(row.contributions.values()) == pytest.approx(row.score, abs=1e-9)
        assert row.score == pytest.approx(scores[columns.index(found.level or row.label)], abs=1e-4)
        assert all(1 <= influence.row <= 600 for influence in row.influential_rows)


def shapley(background, owner, orders, row, score):
    game = Game(background, owner, lambda rows: score(rows)[:, None], orders)
    return game.contributions(row[None], np.zeros(1, int), score(row[None]))[0]


def test_few_columns_get_the_mean_gain_over_all_orders():
    rng = np.random.default_rng(0)
    background, row, owner = rng.normal(size=(5, 5)), rng.normal(size=5), np.array([0, 1, 2, 2, 3])

    def score(rows):
        return np.tanh(rows[:, 0] * rows[:, 1] * rows[:, 2] + rows[:, 3]) * rows[:, 4]

    gains = np.zeros(4)
    for order in permutations(range(4)):
        values = [score(np.where(np.isin(owner, order[:k]), row, background)).mean() for k in range(5)]
        gains[list(order)] += np.diff(values) / 24
    assert shapley(background, owner, 0, row, score) == pytest.approx(gains)


def test_sampled_orders_are_exact_for_interactions_of_two_columns():
    rng = np.random.default_rng(0)
    background, row, pairs = rng.normal(size=(6, 20)), rng.normal(size=20), rng.normal(size=(20, 20))
    expected = ((row - background) * ((row + background) @ (pairs + pairs.T)) / 2).mean(axis=0)
    found = shapley(background, np.arange(20), 6, row, lambda rows: ((rows @ pairs) * rows).sum(axis=1))
    assert found == pytest.approx(expected)


def test_walks_from_a_few_background_rows_are_exact_for_a_sum_of_effects():
    rng = np.random.default_rng(0)
    background, row = rng.normal(size=(32, 20)), rng.normal(size=20)
    found = shapley(background, np.arange(20), 4, row, lambda rows: np.sin(rows).sum(axis=1))
    assert found == pytest.approx(np.sin(row) - np.sin(background).mean(axis=0))


def test_the_column_that_drives_the_target_contributes_most(wide):
    model, frame = wide
    found = explain(model, frame[:1].assign(x7=2.0))
    row = found.explanations[0]
    assert not found.exact and next(iter(row.contributions)) == "x7"
    assert row.base + sum(row.contributions.values()) == pytest.approx(row.score, abs=1e-9)


def test_an_explanation_follows_neither_the_seed_nor_its_batch(wide):
    model, frame = wide
    alone = explain(model, frame[2:3]).explanations[0]
    reseeded = explain(model, frame[2:3], ExplainOptions(random_state=1)).explanations[0]
    assert explain(model, frame[:4]).explanations[2] == alone == reseeded


def test_an_explanation_does_not_follow_what_was_explained_before(wide, fit, monkeypatch):
    monkeypatch.setattr("cellsvm.analysis.explanation.WORK_PER_ROW", 1)  # too little for all the background
    rows = wide[1]
    model = fit(rows.assign(y=rows.x7 + rows.x1 * rows.x2 > 0), "y")
    for output in ("scores", "probabilities"):
        for label in model.classes:
            asked = rows[:2], ExplainOptions(label=label), 1, output
            assert explain(model, *asked) == explain(replace(model), *asked)
    assert [len(biases) for biases in model.explanation_biases.values()] == [len(model.classes)] * 2


def test_the_other_class_has_the_opposite_explanation(trained, fresh):
    one, other = (
        explain(trained("binary"), fresh[:1], ExplainOptions(label=label)).explanations[0]
        for label in ("fraud", "honest")
    )
    assert one.contributions == pytest.approx({name: -value for name, value in other.contributions.items()})
    assert [own.share for own in one.influential_rows] == [-own.share for own in other.influential_rows]


def test_a_level_can_be_chosen(trained, fresh):
    found = explain(trained("quantile"), fresh[:1], ExplainOptions(level=0.9))
    assert found.level == 0.9 and found.explanations[0].score == found.explanations[0].prediction[2]


def test_influence_is_the_coefficient_times_the_kernel_and_rows_count_from_one(fit):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])
    y = pd.Series(rng.normal(size=40)).where(frame.index >= 3)  # rows without a target keep their numbers
    options = {"kernel": "gaussian", "gamma": 2.0, "C": 0.5, "folds": 1, "scaling": "none"}
    model = fit(frame.assign(y=y), "y", scenario="regression", **options)
    coefficients = np.linalg.solve(rbf_kernel(frame[3:], gamma=2) + np.eye(37), y[3:] - y.mean())
    pulls = coefficients * rbf_kernel([[0.1, 0.2]], frame[3:].to_numpy(), gamma=2)[0]
    top = np.argsort(-np.abs(pulls))[:5]
    found = explain(model, [[0.1, 0.2]]).explanations[0].influential_rows
    assert [own.row for own in found] == list(top + 4)
    assert [own.share for own in found] == pytest.approx(pulls[top] / np.abs(pulls).sum(), abs=1e-3)


@pytest.mark.parametrize("name", ["clustering", "nearest", "lines"])
def test_a_model_of_distances_names_a_training_row_itself_first(trained, seen, name):
    found = explain(trained(name), seen[10:13]).explanations
    assert [row.influential_rows[0].row for row in found] == [11, 12, 13]


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("grade", {"multiclass": "dag"}),
        ("fraud", {"cells": "random", "cell_size": 200}),
        ("fraud", {"scenario": "roc"}),
    ],
)
def test_under_the_hinge_only_rows_of_a_class_raise_its_score(fit, seen, fresh, target, options):
    model = fit(seen[["size", "age", target]], target, loss="hinge", gamma=0.5, C=1.0, **options)
    for row in explain(model, fresh[:5]).explanations:
        raises = [own.share > 0 for own in row.influential_rows]
        assert raises and raises == [seen[target][own.row - 1] == row.label for own in row.influential_rows]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("binary", {"label": "maybe"}, "'maybe', which is not a class"),
        ("regression", {"label": "a"}, "has no classes"),
        ("quantile", {"level": 0.3}, r"Use one of \[0.1, 0.5, 0.9\]"),
        ("binary", {"level": 0.5}, "has none"),
    ],
)
def test_an_option_that_the_model_lacks_is_refused(trained, fresh, name, options, cause):
    with pytest.raises(DataError, match=cause):
        explain(trained(name), fresh[:1], ExplainOptions(**options))


def test_too_many_rows_are_refused_with_the_limit(trained, fresh):
    with pytest.raises(LimitError, match="3,000 rows, but this model explains at most 1,000"):
        explain(trained("binary"), fresh)
