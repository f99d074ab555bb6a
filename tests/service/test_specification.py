"""The OpenAPI document, and a client that a stock generator makes from it."""

import importlib
import io
import json
import subprocess
import sys
from pathlib import Path

import httpx
import jsonschema_rs
import pytest

GENERATOR = "openapi-python-client==0.29.1"  # in an environment of its own, since it pins an older httpx


@pytest.fixture(scope="module")
def document(server):
    return httpx.get(server.url + "/openapi.json", trust_env=False).json()


def followed(document, part):
    if "$ref" not in part:
        return part
    _, _, kind, name = part["$ref"].split("/")
    return document["components"][kind][name]


def operations(document):
    return [(method, path, each) for path, item in document["paths"].items() for method, each in item.items()]


def examples(document, content):
    named = [followed(document, example)["value"] for example in content.get("examples", {}).values()]
    return [content["example"]] if "example" in content else named


def test_every_body_and_answer_has_a_real_schema_and_an_example_that_fits_it(document):
    for method, path, operation in operations(document):
        answers = {status: followed(document, each) for status, each in operation["responses"].items()}
        assert all(("content" in answer) == (status != "204") for status, answer in answers.items()), path
        for part in [operation.get("requestBody", {}), *answers.values()]:
            for media_type, content in part.get("content", {}).items():
                schema, where = content["schema"], (method, path, media_type)
                if "json" in media_type:
                    assert all("$ref" in kind for kind in schema.get("anyOf", [schema])), where
                if "json" in media_type or media_type.startswith("text/"):
                    assert examples(document, content), where
                for example in examples(document, content):
                    jsonschema_rs.validate({**schema, "components": document["components"]}, example)
        assert all(parameter.get("description") for parameter in operation.get("parameters", [])), path
        assert {"403", "500"} <= answers.keys()


def test_the_examples_are_accepted_and_refusals_are_among_the_documented_errors(document, server, iris):
    job = server.train(iris, target="species", name="example")
    real = {"ref": "example", "name": "example", "version": 1, "alias": "live"}
    real |= {"job_id": job["id"], "dataset_id": job["dataset"]}
    statuses = set()
    with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http:
        for method, path, operation in operations(document):
            content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            needs_many_rows = operation["operationId"] in ("compare", "promote")
            for example in examples(document, content) * (not needs_many_rows):
                own = {"dataset": job["dataset"], "name": "example", "model": "example"}
                body = {name: own.get(name, value) for name, value in example.items()}
                assert (answer := http.request(method, path.format(**real), json=body)).is_success, (
                    answer.text
                )
            mistakes = [(dict.fromkeys(real, "nothing"), {}), (real, {"headers": {"Host": "example.org"}})]
            if method != "delete":
                headers = {"Accept": "image/png", "Content-Type": "application/json"}
                mistakes += [(real, {"headers": headers, "content": "{"}), (real, {"params": {"limit": 0}})]
            for names, request in mistakes:
                statuses.add(status := http.request(method, path.format(**names), **request).status_code)
                assert str(status) in operation["responses"], (method, path, request)
    assert statuses >= {400, 403, 404, 406, 409, 422}


def test_a_generated_client_trains_and_predicts(document, server, iris, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "config.yaml").write_text("post_hooks: []")
    command = [Path(sys.executable).with_name("uv"), "tool", "run", "--python", sys.executable, GENERATOR]
    command += ["generate", "--path", "openapi.json", "--meta", "none", "--output-path", "generated"]
    subprocess.run([*command, "--config", "config.yaml"], cwd=tmp_path, check=True)
    assert {path.stem for path in tmp_path.glob("generated/api/*/[!_]*.py")} == {
        operation["operationId"] for _, _, operation in operations(document)
    }
    monkeypatch.syspath_prepend(tmp_path)
    generated, models, types = (
        importlib.import_module(f"generated{part}") for part in ("", ".models", ".types")
    )

    def call(operation, *arguments, **options):
        return importlib.import_module(f"generated.api.{operation}").sync(
            *arguments, client=client, **options
        )

    with generated.Client(server.url, timeout=120, raise_on_unexpected_status=True) as client:
        file = types.File(io.BytesIO(iris.to_csv(index=False).encode()), "iris.csv")
        form = models.TrainForm(file=file, target="species", name="generated", config=models.Config(folds=3))
        job = call("jobs.train", body=form, wait=100)
        assert job.status == "succeeded", job
        rows = models.Rows.from_dict({"rows": iris.to_dict("records")})
        outputs = [models.PredictOutputsItem.PROBABILITIES]
        answer = call("predictions.predict", "generated", body=rows, outputs=outputs)
        assert (iris.species == answer.predictions).mean() > 0.93 and len(answer.probabilities[0]) == 3
        assert call("models.get_report", job.model).summary.rows == 150
        assert "nobody" in call("models.get_model", "nobody").detail
