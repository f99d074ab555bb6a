from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import binom

from cellsvm.analysis import evaluate, select
from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm_schema.analysis import Selection


def choose(model, **selection):
    return Model.from_bytes(select(model, Selection(**selection)).to_bytes())


@pytest.mark.parametrize("name", ["binary", "unvalidated", "roc", "neyman_pearson", "lines"])
@pytest.mark.parametrize("threshold", [-0.4, 0, 0.3])
def test_a_threshold_is_on_the_scores_that_the_model_reports(trained, fresh, name, threshold):
    model = trained(name)
    chosen = choose(model, threshold=threshold, positive_class="fraud")
    scores = model.predict(fresh, ["scores"]).scores[:, 0]
    assert np.array_equal(chosen.predict(fresh).predictions == 0, scores > threshold)


@pytest.mark.parametrize("positive", ["fraud", "honest"])
def test_a_threshold_allows_for_the_shift_of_calibration(trained, fresh, positive):
    model = trained("binary")
    link = replace(model.outputs.link, shifts=np.array([0.9, -0.4]))
    model, column = replace(model, outputs=replace(model.outputs, link=link)), model.classes.index(positive)
    before = model.predict(fresh, ["scores", "probabilities"])
    by_score = choose(model, threshold=0.3, positive_class=positive).predict(fresh)
    by_probability = choose(model, probability=0.2, positive_class=positive).predict(fresh, ["probabilities"])
    assert np.array_equal(by_score.predictions == column, before.scores[:, column] > 0.3)
    assert np.array_equal(by_probability.predictions == column, before.probabilities[:, column] > 0.2)
    assert np.array_equal(by_probability.probabilities, before.probabilities)


def test_a_one_class_threshold_flags_the_rows_below_it(trained, fresh):
    scores = trained("one_class").predict(fresh, ["scores"]).scores
    chosen = choose(trained("one_class"), threshold=np.median(scores))
    assert np.array_equal(chosen.predict(fresh).predictions < 0, scores < np.median(scores))
    assert chosen.report.validation.estimate == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["multiclass", "dag", "nearest"])
def test_costs_choose_the_class_of_least_expected_cost(trained, fresh, name):
    model, matrix = trained(name), [[0, 1, 1], [9, 0, 9], [1, 1, 0]]
    expected = (model.predict(fresh, ["probabilities"]).probabilities @ matrix).argmin(axis=1)
    for costs in (matrix, {"b": {"a": 9, "c": 9}}):
        chosen = choose(model, costs=costs)
        assert np.array_equal(chosen.predict(fresh).predictions, expected)
    assert chosen.report.validation.estimate != model.report.validation.estimate
    assert chosen.report.validation.estimate == pytest.approx(
        evaluate(chosen, fresh).metrics["error"], abs=0.06
    )


@pytest.mark.parametrize(
    ("first", "second"), [*permutations([{"costs": [[0, 9], [1, 0]]}, {"probability": 0.6}])]
)
def test_a_later_selection_replaces_an_earlier_one(trained, first, second):
    twice = choose(choose(trained("binary"), **first), **second)
    assert twice.to_bytes() == choose(trained("binary"), **second).to_bytes()
    assert [choice.value for choice in twice.report.choices if choice.name == "decision"] == list(second)


@pytest.mark.parametrize(
    ("name", "same"),
    [
        ("neyman_pearson", {"false_alarm_rate": 0.05}),
        ("guaranteed", {"confidence": 0.9}),
        ("one_class", {"false_alarm_rate": 0.05}),
        ("roc", {"operating_point": 4}),
    ],
)
def test_selecting_what_training_chose_gives_the_same_summary(trained, name, same):
    assert choose(trained(name), **same).report.summary == trained(name).report.summary


def test_each_operating_point_gives_the_rates_in_the_report(trained, fresh):
    model = trained("roc")
    for index, point in enumerate(model.report.operating_points):
        chosen = choose(model, operating_point=index)
        alarms, found = chosen.report.summary.alarms, evaluate(chosen, fresh).metrics
        assert [k for k, own in enumerate(chosen.report.operating_points) if own.selected] == [index]
        assert (alarms.false_alarm_rate, alarms.detection_rate) == (
            point.false_alarm_rate,
            point.detection_rate,
        )
        assert found["false_alarm_rate"] == pytest.approx(point.false_alarm_rate, abs=0.07)
        assert found["log_loss"] < 0.35


def test_a_rate_picks_the_operating_point_that_detects_most_within_it(trained):
    points = trained("roc").report.operating_points
    alarms = choose(trained("roc"), false_alarm_rate=0.1).report.summary.alarms
    assert alarms.detection_rate == max(own.detection_rate for own in points if own.false_alarm_rate <= 0.1)
    assert alarms.guarantee is None


def test_no_operating_point_is_selected_under_a_threshold_of_ones_own(trained):
    assert not any(own.selected for own in choose(trained("roc"), threshold=0.2).report.operating_points)


def test_any_two_class_model_takes_a_rate_without_a_guarantee(trained, fresh):
    chosen = choose(trained("binary"), false_alarm_rate=0.2)
    assert evaluate(chosen, fresh).metrics["false_alarm_rate"] == pytest.approx(0.2, abs=0.06)
    assert chosen.report.summary.alarms.guarantee is None


def test_training_states_the_guarantee_and_the_held_out_rates(trained):
    alarms = trained("neyman_pearson").report.summary.alarms
    assert (alarms.guarantee.false_alarm_rate, alarms.guarantee.confidence) == (0.05, 0.95)
    assert alarms.guarantee.reserved_rows >= 59
    assert alarms.positive_class == "fraud" and alarms.false_alarm_rate < 0.1 < alarms.detection_rate
    assert trained("guaranteed").report.summary.alarms.guarantee.confidence == 0.9
    assert trained("one_class").report.summary.alarms.guarantee is None
    assert trained("binary").report.summary.alarms is None


def test_a_new_guarantee_flags_as_many_reserved_rows_as_the_binomial_allows(trained):
    chosen = choose(trained("neyman_pearson"), false_alarm_rate=0.2, confidence=0.99)
    guarantee, outputs = chosen.report.summary.alarms.guarantee, chosen.outputs
    flagged, rows = np.sum(outputs.reserved.scores > outputs.threshold.value), guarantee.reserved_rows
    assert (guarantee.false_alarm_rate, guarantee.confidence) == (0.2, 0.99)
    assert binom.cdf(flagged, rows, 0.2) <= 0.01 < binom.cdf(flagged + 1, rows, 0.2)


@pytest.mark.parametrize(
    ("name", "by_hand"),
    [
        ("neyman_pearson", {"threshold": -0.1}),
        ("neyman_pearson", {"costs": [[0, 5], [1, 0]]}),
        ("guaranteed", {"threshold": 0.1}),
    ],
)
def test_a_decision_by_hand_drops_the_guarantee_until_it_is_computed_again(trained, name, by_hand):
    dropped = choose(trained(name), **by_hand)
    assert dropped.report.summary.alarms.guarantee is None
    assert "not guaranteed" in dropped.report.warnings[-1]
    confidence = trained(name).report.summary.alarms.guarantee.confidence
    restored = choose(dropped, false_alarm_rate=0.05, confidence=confidence)
    assert restored.report.summary == trained(name).report.summary
    assert restored.report.warnings == trained(name).report.warnings


@pytest.mark.parametrize(
    ("name", "selection", "cause"),
    [
        ("regression", {"threshold": 1}, "regression model has no threshold"),
        ("multiclass", {"threshold": 1}, "needs two classes. It offers costs"),
        ("unvalidated", {"costs": [[0, 1], [2, 0]]}, "folds above 1"),
        ("binary", {"operating_point": 1}, "needs scenario 'roc'"),
        ("binary", {"false_alarm_rate": 0.1, "confidence": 0.9}, "a guarantee needs"),
        ("one_class", {"confidence": 0.9}, "a guarantee needs"),
        ("binary", {"costs": [[0, 1, 2], [1, 0]]}, "2 rows of 2"),
        ("binary", {"costs": {"fraud": {"fine": 2}}}, "'fine', which is not a class"),
        ("binary", {"costs": [[1, 1], [0, 0]]}, "every prediction costs the same"),
        ("roc", {"operating_point": 9}, "0 to 8"),
        ("neyman_pearson", {"false_alarm_rate": 0.001}, "needs 2,995 reserved normal rows"),
        ("neyman_pearson", {"threshold": 0, "positive_class": "honest"}, "trained to detect 'fraud'"),
    ],
)
def test_a_selection_that_cannot_hold_is_refused_with_the_cause(trained, name, selection, cause):
    with pytest.raises(DataError, match=cause):
        choose(trained(name), **selection)


@pytest.mark.parametrize("selection", [{}, {"threshold": 0, "false_alarm_rate": 0.1}])
def test_a_selection_sets_exactly_one_decision(selection):
    with pytest.raises(ValidationError, match="sets one decision"):
        Selection(**selection)
