import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from cellsvm import Classifier, OneClass, Regressor
from cellsvm.errors import DataError

QUICK = {"kernel": "gaussian", "gamma": 0.3, "C": 1.0}


def twins(count, seed, rare=0.0):
    """`a` and `b` tell equally much about `y` and `size`."""
    random = np.random.default_rng(seed)
    hidden = random.normal(size=count)
    frame = pd.DataFrame({name: hidden + random.normal(0, 0.7, count) for name in "ab"})
    return frame.assign(y=np.where(hidden > rare, "yes", "no"), size=np.exp(hidden))


def mirrored(kind, target, **rows):
    """The same machine on `a` and on `b`, which makes two models that are exactly as good."""
    frame = twins(400, 0, **rows)
    return [kind(**QUICK).fit(frame[["a"]].set_axis([name], axis=1), frame[target]) for name in "ab"]


@pytest.mark.parametrize(
    ("metric", "count", "rare"), [("error", 40, 0), ("average_precision", 200, 1.3), ("rmse", 100, 0)]
)
def test_equal_models_are_seldom_called_better(metric, count, rare):
    first, second = mirrored(*((Regressor, "size") if metric == "rmse" else (Classifier, "y")), rare=rare)
    verdicts = [
        first.compare(second, twins(count, seed, rare), metric=metric).verdict for seed in range(1, 61)
    ]
    assert verdicts.count("better") + verdicts.count("worse") <= 2 * 0.05 * len(verdicts)


def test_the_metrics_and_the_interval_agree_with_other_libraries():
    (first, second), rows = mirrored(Classifier, "y", rare=0.8), twins(50, 1, 0.8)
    is_yes, scores = rows.y == "yes", [model.decision_function(rows) for model in (first, second)]
    for metric, witness in {"auc": roc_auc_score, "average_precision": average_precision_score}.items():
        found = first.compare(second, rows, metric=metric)
        assert found.difference.estimate == pytest.approx(
            witness(is_yes, scores[0]) - witness(is_yes, scores[1])
        )
    paired = stats.ttest_rel(*(1.0 * (model.predict(rows) != rows.y) for model in (first, second)))
    gap = first.compare(second, rows).difference
    assert (gap.low, gap.high) == pytest.approx(tuple(paired.confidence_interval()))


def test_a_better_model_wins_by_every_metric_and_costs_choose_their_own():
    frame, rows = twins(400, 0), twins(1500, 1)
    both, one = (Classifier(**QUICK).fit(frame[list(names)], frame.y) for names in ("ab", "a"))
    for metric in ("error", "balanced_error", "f1", "auc", "average_precision", "log_loss"):
        assert both.compare(one, rows, metric=metric).verdict == "better"
        assert one.compare(both, rows, metric=metric).verdict == "worse"
    costs = {"yes": {"no": 20}}
    found = both.select(costs=costs).compare(both, rows)
    assert (found.metric, found.verdict) == ("cost", "better")
    assert found.other_metrics["cost"] == both.evaluate(rows, costs=costs).metrics["cost"]


def test_rows_of_one_group_count_as_one():
    frame, rows = twins(400, 0), twins(30, 1).assign(groups=range(30))
    first, second = (
        Classifier(**QUICK).fit(frame[[name]], frame.y, groups=frame.index // 2) for name in "ab"
    )
    rows = rows.rename(columns={"groups": first.origin_.roles.group})
    once, often = (first.compare(second, pd.concat([rows] * times)).difference for times in (1, 20))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_what_cannot_be_compared_is_refused_with_the_cause():
    (first, second), rows = mirrored(Classifier, "y"), twins(100, 1)
    three = Classifier(**QUICK).fit(rows[["a"]], rows.y.where(rows.index > 9, "maybe"))
    assert first.compare(three, rows).rows == 100
    for other, some, options, words in [
        (mirrored(Regressor, "size")[0], rows, {}, "same question"),
        (OneClass(gamma=1).fit(rows[["a"]]), rows, {}, "no target"),
        (three, rows, {"metric": "auc"}, "different classes"),
        (second, rows, {"metric": "rmse"}, "no 'rmse'"),
        (second, rows, {"metric": "cost"}, "give costs"),
        (second, rows[:9], {}, "needs 10"),
    ]:
        with pytest.raises(DataError, match=words):
            first.compare(other, some, **options)
