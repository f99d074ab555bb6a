import json
import logging
import re

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from cellsvm.features.region import fit_region
from cellsvm_client import ApiError, Client
from cellsvm_service.app import create_app
from cellsvm_service.edge.rules import rule_finder
from cellsvm_worker.monitoring.logs import EventFormatter, remember_secrets
from cellsvm_worker.settings import Settings

FULL, PREDICTION, OTHER_PREDICTION, METRICS = (f"{role}-key-of-the-tests" for role in "FPOM")
PRIVATE_WORDS = ("wombat", "quokka", "numbat", "bilby", "dingo", "98765")
ROW = {"size": 1.0, "pet": "cat", "home": "flat"}

FOR_PREDICTION = re.compile(r".*/(predict|infer|schema)|/v2(/models/.*)?")
FOR_ANYONE = re.compile(r"/healthz|/readyz|/v2/health/\w+")


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(start_server):
    server = start_server(
        "--log-level",
        "debug",
        CELLSVM_API_KEY=FULL,
        CELLSVM_PREDICTION_KEYS=f"{PREDICTION}, {OTHER_PREDICTION}",
        CELLSVM_METRICS_KEY=METRICS,
    )
    server.http.headers.update(bearer(FULL))
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "size": np.append(random.normal(size=59), 98765),
            "pet": random.choice(PRIVATE_WORDS[:2], 60),
            "home": random.choice(PRIVATE_WORDS[2:5], 60),
            "y": random.choice(["a", "b"], 60),
        }
    )
    server.train(table, target="y", name="private")
    server.train(table, {"scenario": "feature_line"}, target="y", name="lines")
    return server


def test_each_key_reaches_its_own_routes_and_no_others(keyed):
    with httpx.Client(base_url=keyed.url) as http:
        for template, operations in http.get("/openapi.json").json()["paths"].items():
            path = re.sub(r"\{\w+\}", "1", template)  # nothing has this name, so nothing is deleted
            for method in [*operations, *["head"] * ("get" in operations)]:
                anonymous, prediction, metrics, full = (
                    http.request(method, path, headers=bearer(key) if key else {}).status_code
                    for key in (None, PREDICTION, METRICS, FULL)
                )
                expected = (
                    full if FOR_ANYONE.fullmatch(template) else 401,
                    full if FOR_ANYONE.fullmatch(template) or FOR_PREDICTION.fullmatch(template) else 403,
                    full if FOR_ANYONE.fullmatch(template) or template == "/metrics" else 403,
                )
                assert full not in (401, 403)
                assert (anonymous, prediction, metrics) == expected, (method, template)


@pytest.mark.parametrize("end", ["file/", "file?/schema", "file%3F/schema", "schema/%2E%2E/file", "file%0A"])
def test_another_spelling_of_a_closed_route_is_closed_too(keyed, end):
    assert keyed.http.get(f"/models/private/{end}", headers=bearer(PREDICTION)).status_code in (403, 404)


def test_a_new_route_is_closed_and_static_files_are_open(tmp_path):
    app = create_app(Settings())
    app.get("/api/v1/models/{ref}/new")(lambda ref: ref)
    app.mount("/files", StaticFiles(directory=tmp_path))
    rule_for = rule_finder(app)
    assert rule_for("GET", "/api/v1/models/m/new").role == "full"
    assert rule_for("GET", "/files/page.js").role == "anyone"
    assert rule_for("POST", "/files/page.js").role == "full"


def test_a_prediction_key_is_told_nothing_from_the_training_rows(keyed):
    assert "quokka" in keyed.http.get("/models/private").text
    with httpx.Client(base_url=keyed.url, headers=bearer(OTHER_PREDICTION)) as http:
        schema = http.get("/api/v1/models/private/schema")
        bodies = [[ROW], [ROW | {"size": 1e9}], [ROW | {"size": "big"}], [ROW | {"pet": [1]}], [{}], [[1]]]
        path = "/api/v1/models/private/predict?outputs=probabilities,scores,sets"
        answers = [http.post(path, json={"rows": rows}) for rows in bodies]
        answers += [http.post(path, content="size,pet\n1,cat\n"), http.get("/v2/models/private")]
    assert [column["name"] for column in schema.json()["inputs"]] == list(ROW)
    assert answers[0].json()["predictions"][0] in "ab"
    told = "".join(answer.text for answer in [schema, *answers])
    assert [word for word in PRIVATE_WORDS if word in told] == []


def test_a_prediction_key_gets_no_distance_to_a_training_row(keyed, refused):
    path, key = "/models/lines/predict", bearer(PREDICTION)
    assert keyed.http.post(path, json={"rows": [ROW]}, headers=key).status_code == 200
    assert "scores" in keyed.predict("lines", [ROW], outputs="scores").json()
    assert keyed.http.get("/models/lines/schema", headers=key).json()["outputs"] == []
    for output in ("scores", "probabilities", "sets"):
        refused(keyed.http.post(f"{path}?outputs={output}", json={"rows": [ROW]}, headers=key), 403, output)

    infer = keyed.url + "/v2/models/lines/infer"
    body = {"inputs": [{"name": "x", "shape": [1, 3], "datatype": "BYTES", "data": ["1", "cat", "flat"]}]}
    given = keyed.http.post(infer, json=body, headers=key).json()["outputs"]
    assert [output["name"] for output in given] == ["predictions", "warnings"]
    refused(keyed.http.post(infer, json=body | {"outputs": [{"name": "scores"}]}, headers=key), 403)


def test_the_borders_of_the_warnings_are_not_those_of_the_training_rows():
    rows = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
    ranges = np.array([rows.min(axis=0), rows.max(axis=0)])
    region = fit_region(rows, np.arange(5), ranges, np.ones(5, bool))
    low, high, unit = region.bounds
    guessed_ranges = np.array([2 * low + high, low + 2 * high]) / 3
    assert np.median(np.abs(guessed_ranges - ranges)) > 0.1
    assert np.linalg.norm((region.landmarks / unit)[:, None] - rows, axis=2).min() > 0.1
    assert not len(region.far_rows(rows))


def test_only_the_full_key_is_told_what_is_wrong_with_the_store(keyed, iris, refused):
    model_id = keyed.train(iris, target="species")["model"]
    (record,) = keyed.data_dir.glob(f"store/models/{model_id}")
    intact = record.read_bytes()
    record.write_text("{")
    try:
        refused(keyed.http.get(f"/models/{model_id}/schema"), 500, "damaged")
        refused(keyed.http.get(f"/models/{model_id}/schema", headers=bearer(PREDICTION)), 500, "log says why")
    finally:
        record.write_bytes(intact)
    assert "is damaged" in keyed.log


def test_the_sdk_sends_its_key(keyed):
    assert Client(keyed.url, api_key=PREDICTION).model("private").predict([ROW])[0] in "ab"
    assert Client(keyed.url, api_key=FULL).upload(b"a,b\n1,2\n").rows == 1
    with pytest.raises(ApiError, match="missing or wrong"):
        Client(keyed.url, api_key=FULL + "x").upload(b"a,b\n1,2\n")


def test_with_a_key_the_host_may_have_any_name(keyed):
    assert keyed.http.get("/models", headers={"Host": "models.example"}).status_code == 200


def test_no_key_reaches_the_log_or_a_command_line(keyed):
    keys = (FULL, PREDICTION, OTHER_PREDICTION, METRICS)
    for key in keys:
        keyed.http.get(f"/models/{key}?key={key}", headers=bearer(key) | {"X-Request-ID": key})
    keyed.http.get("/models/last", headers=bearer("a-mistyped-key"))
    keyed.wait_for_line("models/last")
    assert keyed.log.count("models/[hidden]") == len(keys)
    seen = keyed.log + " ".join(word for child in keyed.children() for word in child.cmdline())
    assert [key for key in (*keys, "a-mistyped-key") if key in seen] == []


@pytest.mark.parametrize("as_json", [True, False])
def test_passwords_in_urls_are_hidden_in_messages_and_tracebacks(as_json):
    remember_secrets(Settings(redis_url="redis://user:own%2Fword@127.0.0.1/0"))
    error = ValueError(
        's3://id:an@other/"word@bucket/x unix:///r.sock?db=1&password=third-word \x1b[2J\nforged'
    )
    record = logging.makeLogRecord({"msg": "own/word own%2Fword\nforged", "levelname": "ERROR"})
    record.exc_info = (ValueError, error, None)
    line = EventFormatter("api", as_json=as_json).format(record)
    assert "word" not in line.replace("password", "")
    assert "\nforged" not in line
    assert "\x1b" not in line
    assert "@bucket/x" in (json.loads(line)["exception"] if as_json else line)


@pytest.mark.parametrize(
    "keys", [{"prediction_keys": "secret"}, {"api_key": "secret", "prediction_keys": "other,secret"}]
)
def test_a_limited_key_that_would_limit_nothing_is_refused(keys):
    with pytest.raises(ValidationError, match="CELLSVM_API_KEY") as refusal:
        Settings(**keys)
    assert "secret" not in str(refusal.value)
