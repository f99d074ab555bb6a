import json

import numpy as np
import pytest
from sklearn import metrics

from cellsvm.analysis import evaluate, select
from cellsvm.errors import DataError
from cellsvm_schema.analysis import Selection


def answers(model, frame, *outputs):
    return {name: np.array(value) for name, value in model.predict(frame, outputs).as_json().items()}


@pytest.mark.parametrize("name", ["binary", "roc", "neyman_pearson", "lines"])
def test_two_class_metrics_are_those_of_scikit_learn(trained, fresh, name):
    found, own = evaluate(trained(name), fresh), answers(trained(name), fresh, "probabilities", "scores")
    truth, guess = fresh.fraud, own["predictions"]
    sets = trained(name).predict(fresh, ["sets"]).as_json()["sets"]
    assert found.positive_class == "fraud"
    assert found.confusion_matrix == metrics.confusion_matrix(truth, guess).tolist()
    assert found.metrics == pytest.approx(
        {
            "error": 1 - metrics.accuracy_score(truth, guess),
            "balanced_error": 1 - metrics.balanced_accuracy_score(truth, guess),
            "f1": metrics.f1_score(truth, guess, pos_label="fraud"),
            "auc": metrics.roc_auc_score(truth == "fraud", own["scores"][:, 0]),
            "average_precision": metrics.average_precision_score(truth == "fraud", own["scores"][:, 0]),
            "log_loss": metrics.log_loss(truth, own["probabilities"]),
            "set_coverage": np.mean([label in members for label, members in zip(truth, sets, strict=True)]),
            "set_size": np.mean([len(members) for members in sets]),
            "false_alarm_rate": 1 - metrics.recall_score(truth, guess, pos_label="honest"),
            "detection_rate": metrics.recall_score(truth, guess, pos_label="fraud"),
        }
    )


def test_f1_stays_with_the_positive_class_where_that_is_the_commoner(trained, fresh):
    rows = fresh[fresh["size"] > 0.5]
    guess = answers(trained("binary"), rows)["predictions"]
    assert (rows.fraud == "fraud").mean() > 0.5
    expected = metrics.f1_score(rows.fraud, guess, pos_label="fraud")
    assert evaluate(trained("binary"), rows).metrics["f1"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["multiclass", "dag", "nearest"])
def test_multiclass_metrics_are_those_of_scikit_learn(trained, fresh, name):
    found, own = evaluate(trained(name), fresh), answers(trained(name), fresh, "probabilities")
    truth, guess = fresh.grade, own["predictions"]
    expected = {
        "error": 1 - metrics.accuracy_score(truth, guess),
        "balanced_error": 1 - metrics.balanced_accuracy_score(truth, guess),
        "f1": metrics.f1_score(truth, guess, average="macro"),
        "auc": metrics.roc_auc_score(truth, own["probabilities"], multi_class="ovr"),
        "log_loss": metrics.log_loss(truth, own["probabilities"]),
    }
    assert {name: found.metrics[name] for name in expected} == pytest.approx(expected)
    assert found.confusion_matrix == metrics.confusion_matrix(truth, guess).tolist()
    assert "false_alarm_rate" not in found.metrics


def test_regression_metrics_are_those_of_scikit_learn(trained, fresh):
    own = trained("regression").predict(fresh, ["intervals"], coverage=0.8)
    assert evaluate(trained("regression"), fresh, coverage=0.8).metrics == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(fresh.price, own.predictions),
            "mae": metrics.mean_absolute_error(fresh.price, own.predictions),
            "r2": metrics.r2_score(fresh.price, own.predictions),
            "interval_coverage": fresh.price.between(*own.intervals.T).mean(),
            "interval_width": np.ptp(own.intervals, axis=1).mean(),
        }
    )


def test_each_quantile_has_its_pinball_loss_and_coverage(trained, fresh):
    model = trained("quantile")
    found, columns = evaluate(model, fresh), model.predict(fresh).predictions.T
    losses = [
        metrics.mean_pinball_loss(fresh.price, column, alpha=level)
        for level, column in zip(model.levels, columns, strict=True)
    ]
    assert found.level_metrics["loss"] == pytest.approx(losses)
    assert found.metrics["pinball"] == pytest.approx(np.mean(losses))
    assert found.level_metrics["coverage"] == pytest.approx(model.levels, abs=0.07)


def test_an_expectile_loss_weighs_squares_by_their_side(trained, fresh):
    residual = fresh.price - trained("expectile").predict(fresh).predictions[:, 0]
    expected = (np.where(residual > 0, 0.2, 0.8) * residual**2).mean()
    assert evaluate(trained("expectile"), fresh).level_metrics["loss"][0] == pytest.approx(expected)


def test_one_class_gives_the_share_of_novel_rows(trained, fresh):
    assert evaluate(trained("one_class"), fresh).metrics["novel_share"] == pytest.approx(0.05, abs=0.03)
    assert evaluate(trained("one_class"), fresh.assign(size=50.0)).metrics["novel_share"] == 1


def test_a_clustering_gives_its_sizes_and_how_far_the_rows_are_from_it(trained, seen, fresh):
    model = trained("clustering")
    found, labels = evaluate(model, fresh), model.predict(fresh).predictions
    assert found.cluster_sizes == [np.sum(labels == cluster) for cluster in range(labels.max() + 1)]
    assert evaluate(model, seen).metrics["mean_distance"] < 1e-3 < found.metrics["mean_distance"]


def test_a_model_with_costs_gives_its_mean_cost(trained, fresh):
    found = evaluate(select(trained("binary"), Selection(costs=[[0, 7], [1, 0]])), fresh)
    (_, missed), (false_alarms, _) = found.confusion_matrix
    assert found.metrics["cost"] == pytest.approx((7 * missed + false_alarms) / len(fresh))


def test_rows_without_a_target_are_counted_and_left_out(trained, fresh):
    gaps = fresh.assign(price=fresh.price.where(fresh.index >= 40))
    found = evaluate(trained("regression"), gaps)
    assert (found.rows, found.rows_without_target) == (2960, 40)
    assert found.metrics == pytest.approx(evaluate(trained("regression"), fresh[40:]).metrics)


def test_an_undefined_metric_is_null_in_valid_json(trained, fresh):
    plain = evaluate(trained("binary"), fresh[fresh["size"] < -1.5])
    written = json.loads(plain.model_dump_json())["metrics"]
    assert {name for name, value in written.items() if value is None} == {
        "auc",
        "average_precision",
        "f1",
        "detection_rate",
    }
    assert evaluate(trained("regression"), fresh[:1]).metrics["r2"] is None
    assert evaluate(trained("regression"), fresh[:2].assign(price=[1e300, -1e300])).metrics["rmse"] is None


def test_a_coverage_out_of_reach_leaves_the_other_metrics(trained, fresh):
    found = evaluate(trained("binary"), fresh, coverage=0.999)
    assert found.metrics["set_coverage"] is None and found.metrics["log_loss"] > 0
    assert "999 held-out rows" in found.warnings[0]


def test_a_model_without_folds_has_no_metric_of_probabilities(trained, fresh):
    found = evaluate(trained("unvalidated"), fresh)
    assert found.metrics["auc"] > 0.9 and "log_loss" not in found.metrics and found.coverage is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.drop(columns="fraud"), "'fraud'"),
        (lambda rows: rows.drop(columns="age"), "no column 'age'"),
        (lambda rows: rows.assign(fraud=""), "None of the 3,000 rows"),
        (lambda rows: rows.assign(fraud="maybe"), "row 1, column 'fraud', 'maybe' is not a class"),
        (lambda rows: rows[:0], "no rows"),
    ],
)
def test_unusable_rows_are_refused_with_the_cause(trained, fresh, change, cause):
    with pytest.raises(DataError, match=cause):
        evaluate(trained("binary"), change(fresh))


@pytest.mark.parametrize(("name", "target"), [("binary", "fraud"), ("multiclass", "grade")])
def test_a_class_that_training_lacked_counts_as_errors_and_is_named(trained, fresh, name, target):
    truth = np.array(["rare", "new", "new", *fresh[target][3:].astype(str)], object)
    found = evaluate(trained(name), fresh.assign(**{target: [*truth[:2], " NEW", *truth[3:]]}))
    rest, guess = evaluate(trained(name), fresh[3:]), answers(trained(name), fresh)["predictions"].astype(str)
    assert (found.rows, found.unseen_classes, rest.unseen_classes) == (
        len(fresh),
        {"new": 2, "rare": 1},
        None,
    )
    assert "3 of the rows, so they count as errors: 'new', 'rare'" in found.warnings[0]
    assert found.confusion_matrix == rest.confusion_matrix
    sought = ["fraud"] if name == "binary" else None
    expected = {
        "error": 1 - metrics.accuracy_score(truth, guess),
        "balanced_error": 1 - metrics.balanced_accuracy_score(truth, guess),
        "f1": metrics.f1_score(truth, guess, labels=sought, average="macro"),
        "set_coverage": rest.metrics["set_coverage"] * rest.rows / found.rows,
        "auc": rest.metrics["auc"],
        "log_loss": rest.metrics["log_loss"],
    }
    assert {key: found.metrics[key] for key in expected} == pytest.approx(expected, rel=1e-4)
