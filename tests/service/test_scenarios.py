"""Every scenario, trained by a worker, stored, and served through predict, evaluate, select and explain."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

from cellsvm.model import Model
from cellsvm_client import ApiError, Client

TARGETS = ("alarm", "kind", "amount")
OF_CLASSES, OF_NUMBERS = {"probabilities", "scores", "sets"}, {"scores", "intervals"}
# The target, the configuration, the outputs on offer, and a metric with the range that it must lie in.
SCENARIOS = {
    "quantile": ("amount", {"scenario": "quantile"}, OF_NUMBERS, ("pinball", 0, 0.15)),
    "expectile": ("amount", {"scenario": "expectile"}, OF_NUMBERS, ("expectile", 0, 0.1)),
    "epsilon": ("amount", {"scenario": "regression", "loss": "epsilon"}, OF_NUMBERS, ("r2", 0.95, 1)),
    "dag": ("kind", {"multiclass": "dag"}, OF_CLASSES, ("error", 0, 0.02)),
    "roc": ("alarm", {"scenario": "roc"}, OF_CLASSES, ("auc", 0.9, 1)),
    "neyman_pearson": ("alarm", {"scenario": "neyman_pearson"}, OF_CLASSES, ("false_alarm_rate", 0, 0.07)),
    "one_class": (None, {"scenario": "one_class", "confidence": 0.9}, {"scores"}, ("novel_share", 0, 0.08)),
    "clustering": (None, {"scenario": "clustering"}, {"scores"}, ("largest_share", 0.3, 0.4)),
    "feature_line": ("kind", {"scenario": "feature_line"}, OF_CLASSES, ("error", 0, 0.02)),
}


def three_groups(seed):
    rng = np.random.default_rng(seed)
    kind = np.arange(450) % 3
    x, y = (np.array([[0, 0], [9, 0], [0, 9]])[kind] + rng.normal(size=(450, 2))).T
    alarm = np.where(x + rng.normal(size=450) > 8, "yes", "no")
    return pd.DataFrame({"x": x, "y": y, "alarm": alarm, "kind": kind, "amount": x + rng.normal(0, 0.3, 450)})


SEEN, FRESH = three_groups(0), three_groups(1)
ROWS = FRESH.to_dict("records")


@pytest.fixture(scope="module")
def stored(server):
    @cache
    def train(name):
        target, config, *_ = SCENARIOS[name]
        table = SEEN.drop(columns=[other for other in TARGETS if other != target])
        return server.train(table, config, name=name, **({"target": target} if target else {}))["model"]

    return train


def post(server, ref, action, **query):
    return server.http.post(f"/models/{ref}/{action}", json={"rows": ROWS}, params=query)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_service_answers_as_the_stored_file_does(server, stored, refused, name):
    model_id, offered = stored(name), SCENARIOS[name][2]
    served = server.predict(model_id, ROWS, outputs=",".join(offered)).json()
    here = Model.from_bytes(server.http.get(f"/models/{model_id}/file").content).predict(ROWS, offered)
    assert offered < served.keys()
    for key, value in here.as_json().items():
        assert served[key] == (value.tolist() if isinstance(value, np.ndarray) else value)
    for output in (OF_CLASSES | OF_NUMBERS) - offered:
        refused(server.predict(model_id, ROWS, outputs=output), 422, output)


@pytest.mark.parametrize("name", SCENARIOS)
def test_evaluation_shows_that_the_scenario_was_learned(server, stored, name):
    found, (metric, low, high) = post(server, stored(name), "evaluate").json(), SCENARIOS[name][3]
    assert (found["model"], found["rows"]) == (stored(name), 450)
    assert low <= found["metrics"][metric] <= high
    for covered in {"set_coverage", "interval_coverage"} & found["metrics"].keys():
        assert found["metrics"][covered] > 0.8


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_explanation_adds_up_to_a_served_score(server, stored, name):
    found = server.http.post(f"/models/{stored(name)}/explain", json={"rows": ROWS[:3]}).json()
    scores = server.predict(stored(name), ROWS[:3], outputs="scores").json()["scores"]
    for row, served in zip(found["explanations"], scores, strict=True):
        assert row["contributions"].keys() == {"x", "y"} and len(row["influential_rows"]) == 5
        assert np.abs(np.array(served) - row["base"] - sum(row["contributions"].values())).min() < 1e-4


def test_a_selection_is_the_next_version_and_leaves_the_old_one(server, stored):
    first = stored("neyman_pearson")
    before = post(server, "neyman_pearson", "evaluate").json()
    response = server.http.post("/models/neyman_pearson/select", json={"false_alarm_rate": 0.3})
    info = response.json()
    assert (response.status_code, info["name"], info["version"]) == (201, "neyman_pearson", 2)
    assert response.headers["location"].endswith(info["id"])
    assert info["summary"]["alarms"]["guarantee"]["false_alarm_rate"] == 0.3
    after = post(server, "neyman_pearson", "evaluate").json()
    assert (before["model"], after["model"]) == (first, info["id"])
    assert before["metrics"]["false_alarm_rate"] < 0.1 < after["metrics"]["false_alarm_rate"] < 0.5
    assert post(server, "neyman_pearson@1", "evaluate").json() == before


def test_a_selection_of_an_unnamed_model_outlives_it(server):
    first = server.train(SEEN[["x", "y", "alarm"]], target="alarm")["model"]
    info = server.http.post(f"/models/{first}/select", json={"threshold": -99}).json()
    server.http.delete(f"/models/{first}")
    assert info["name"] is None
    assert set(server.predict(info["id"], ROWS).json()["predictions"]) == {"yes"}


def test_an_undefined_metric_is_null(server, stored):
    found = server.http.post(f"/models/{stored('roc')}/evaluate", content="x,y,alarm\n0,0,no\n1,0,\n").json()
    assert found["metrics"]["auc"] is None and found["rows_without_target"] == 1


def test_the_sdk_evaluates_selects_and_explains(server, stored):
    with Client(server.url) as client:
        model = client.model(stored("roc"))
        chosen = model.select(operating_point=np.int64(0))
        assert chosen.report().operating_points[0].selected
        assert (
            chosen.evaluate(FRESH).metrics["detection_rate"]
            != model.evaluate(FRESH).metrics["detection_rate"]
        )
        row = model.explain([[9.0, 0.0]], label="yes", influential_rows=2).explanations[0]
        assert row.label == "yes" and row.score > row.base and len(row.influential_rows) == 2
        with pytest.raises(ApiError, match="treshold: There is no such option"):
            model.select(treshold=1)


def test_the_command_evaluates_alike_here_and_in_a_service(server, stored, cellsvm, tmp_path):
    (tmp_path / "model").write_bytes(server.http.get(f"/models/{stored('quantile')}/file").content)
    FRESH.to_csv(tmp_path / "rows.csv", index=False)
    here = json.loads(cellsvm("evaluate", "--json", "model", "rows.csv", "--coverage", 0.8).stdout)
    there = json.loads(
        cellsvm("evaluate", "--json", "quantile", "rows.csv", "--coverage", 0.8, "--url", server.url).stdout
    )
    assert there == {**here, "model": stored("quantile")}
    assert here["metrics"]["interval_coverage"] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("name", "action", "body", "status", "words"),
    [
        ("roc", "evaluate", {"rows": [{"x": 1, "y": 2}]}, 422, "'alarm'"),
        ("roc", "evaluate", {"rows": [{"x": 1, "y": 2, "alarm": "maybe"}]}, 422, "not a class"),
        ("roc", "evaluate", {"rows": []}, 422, "no rows"),
        ("roc", "evaluate?coverage=2", {"rows": ROWS}, 422, "coverage"),
        ("roc", "select", {}, 422, "one decision"),
        ("roc", "select", {"threshold": 1e308}, 422, "threshold"),
        ("roc", "select", {"operating_point": 99}, 422, "0 to 8"),
        ("roc", "select", {"costs": [[0, -1], [1, 0]]}, 422, "costs"),
        ("one_class", "select", {"false_alarm_rate": 0.001}, 422, "reserved normal rows"),
        ("clustering", "select", {"threshold": 0}, 422, "no threshold"),
        ("dag", "explain?label=7", {"rows": [[1, 2]]}, 422, "not a class"),
        ("dag", "explain", {"rows": [["one", 2]]}, 422, "row 1, column 'x'"),
        ("dag", "explain", {"rows": [[1, 2]] * 1001}, 413, "at most 1,000"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(server, stored, refused, name, action, body, status, words):
    refused(server.http.post(f"/models/{stored(name)}/{action}", json=body), status, words)


@pytest.mark.parametrize("action", ["evaluate", "select", "explain"])
def test_a_model_that_does_not_exist_is_named(server, refused, action):
    refused(server.http.post(f"/models/nobody/{action}", json={"threshold": 0}), 404, "nobody")
