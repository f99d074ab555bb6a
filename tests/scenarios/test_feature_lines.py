import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs

from cellsvm.core.control import Control
from cellsvm.errors import Cancelled, LimitError
from cellsvm.model import Model
from cellsvm.table import as_table
from cellsvm.training import check_job, train
from cellsvm.training.feature_lines import MOST_ROWS, leave_one_out
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

RULES = ["nearest", "nfl", "rnfls"]


def job(X, y, columns=None, **options):
    """`columns` are further roles, such as weight, with their values."""
    columns = {"target": y, **(columns or {})}
    table = as_table(pd.DataFrame(X).add_prefix("x").assign(**columns))
    return table, Roles(**{role: role for role in columns}), Config(scenario="feature_line", **options)


def to_line(queries, start, end, is_segment):
    share = (queries - start) @ (end - start) / (np.square(end - start).sum() or 1)
    share = np.clip(share, 0, 1) if is_segment else share
    return np.linalg.norm(queries - start - share[:, None] * (end - start), axis=1)


def plain_scores(X, y, queries, rule, classes=3):
    """Lists every line, as the papers do. [queries, classes]"""
    deviation = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    X, queries = X / deviation, queries / deviation
    radii = np.array(
        [np.linalg.norm(X[y != label] - row, axis=1).min() for row, label in zip(X, y, strict=True)]
    )
    distances = np.full((len(queries), classes), np.inf)
    pairs = [] if rule == "nearest" else [(j, k) for j, k in combinations(range(len(X)), 2) if y[j] == y[k]]
    for j, k in pairs + [(j, j) for j in range(len(X))]:
        if rule != "rnfls" or not (to_line(X, X[j], X[k], True) < radii - 1e-9)[y != y[j]].any():
            distances[:, y[j]] = np.minimum(distances[:, y[j]], to_line(queries, X[j], X[k], rule == "rnfls"))
    rivals = np.column_stack([np.delete(distances, c, axis=1).min(axis=1) for c in range(classes)])
    return (rivals - distances) / (rivals + distances)


def awkward_rows(seed, count=27):
    """Mixed units, an outlier, a constant, a feature that one row alone has, and a near copy."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(count) % 3
    X = rng.normal(size=(count, 3 + seed % 3)) + y[:, None] * 0.7
    X[0, 0], X[2] = 40, X[3] + 1e-3
    X = np.column_stack(
        [X * 10.0 ** rng.integers(-3, 4, X.shape[1]), np.full(count, 5), 3 * (np.arange(count) == 1)]
    )
    return X.astype(np.float32).astype(float), y


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rule", RULES)
def test_scores_are_those_of_listing_every_line(rule, seed):
    X, y = awkward_rows(seed)
    queries = X + np.random.default_rng(seed).normal(size=X.shape) * X.std(axis=0)
    scores = train(*job(X, y, rule=rule)).predict(queries, ["scores"]).scores
    assert scores == pytest.approx(plain_scores(X, y, queries, rule), abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rule", RULES)
def test_leave_one_out_is_that_of_starting_again_on_each_split(rule, seed):
    X, y = awkward_rows(seed)
    plain = np.vstack(
        [plain_scores(np.delete(X, i, 0), np.delete(y, i), X[[i]], rule) for i in range(len(y))]
    )
    assert (leave_one_out(*job(X, y, rule=rule)) == plain.argmax(axis=1)).all()
    held = train(*job(X, y, rule=rule)).outputs.held_out.scores
    assert np.sort(held, axis=1) == pytest.approx(np.sort(plain.T, axis=1), abs=2e-3)


@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
def test_a_group_is_predicted_by_a_model_of_the_other_groups(scaling):
    X, y = awkward_rows(5, count=60)
    group = np.arange(60) % 4
    held = leave_one_out(*job(X, y, {"group": group}, scaling=scaling))
    for own in group == np.arange(4)[:, None]:
        assert (held[own] == train(*job(X[~own], y[~own], scaling=scaling)).predict(X[own]).predictions).all()


@pytest.mark.parametrize(("load", "errors"), [(load_wine, [8, 7, 5]), (load_breast_cancer, [28, 26, 17])])
def test_known_leave_one_out_errors(load, errors):
    X, y = load(return_X_y=True)
    assert [(leave_one_out(*job(X, y, rule=rule)) != y).sum() for rule in RULES] == errors


def test_threads_and_row_order_change_nothing():
    X, y = awkward_rows(1, count=150)
    alone = leave_one_out(*job(X, y, n_jobs=1))
    assert (leave_one_out(*job(X[::-1], y[::-1], n_jobs=4))[::-1] == alone).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_agree_with_labels_and_sets_cover(classes):
    X, y = make_blobs(3500, 4, centers=classes, cluster_std=5, random_state=0)
    model = Model.from_bytes(train(*job(X[:1500], y[:1500])).to_bytes())
    answers, truth = model.predict(X[1500:], ["probabilities", "scores", "sets"]), y[1500:]
    assert (answers.probabilities.argmax(axis=1) == answers.predictions).all()
    assert (answers.scores.argmax(axis=1) == answers.predictions).all()
    accuracy = np.mean(answers.predictions == truth)
    assert answers.probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert answers.sets[np.arange(2000), truth].mean() == pytest.approx(0.9, abs=0.04)
    assert model.report.validation.estimate == pytest.approx(1 - accuracy, abs=0.04)


def test_copies_do_not_flatter_the_report():
    X, y = make_blobs(90, 3, cluster_std=6, random_state=0)
    once, thrice = train(*job(X, y)), train(*job(np.tile(X, (3, 1)), np.tile(y, 3)))
    assert thrice.report.validation.estimate == pytest.approx(once.report.validation.estimate)
    assert once.report.validation.estimate > 0.1


def test_weight_two_is_a_repeated_row_and_weight_zero_a_removed_one():
    X, y = make_blobs(60, 3, cluster_std=4, random_state=1)
    weight = np.arange(60) % 3 * (y != 2)
    weighted = train(*job(X, y, {"weight": weight})).predict(X + 1, ["scores", "probabilities"])
    repeated = train(*job(X.repeat(weight, axis=0), y.repeat(weight))).predict(X + 1, ["scores"])
    assert weighted.scores[:, :2] == pytest.approx(repeated.scores, abs=1e-4)
    assert weighted.probabilities.shape == (60, 3)


@pytest.mark.parametrize("rule", RULES)
def test_two_rows_train_and_far_queries_get_probabilities(rule):
    X = np.array([[0.0, 1], [1, 0]])
    model = train(*job(X, ["a", "b"], rule=rule))
    probabilities = model.predict([*X.tolist(), [1e30, -1e30]], ["probabilities"]).probabilities
    assert probabilities[0, 0] > 0.5 and probabilities[1, 1] > 0.5
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert model.report.validation is None and "'a', 'b'" in model.report.warnings[0]


@pytest.mark.parametrize("entry", [check_job, train, leave_one_out])
def test_too_many_rows_are_refused(entry):
    with pytest.raises(LimitError, match=f"allows {MOST_ROWS:,} rows.*{MOST_ROWS + 1:,}.*classification"):
        entry(*job(*make_blobs(MOST_ROWS + 1, random_state=0)))


def test_cancelling_stops_the_leave_one_out():
    cancelled = threading.Event()
    control = Control(lambda _, stage: stage == "leaving rows out" and cancelled.set(), cancelled)
    with pytest.raises(Cancelled):
        train(*job(*make_blobs(200, random_state=0)), control)
