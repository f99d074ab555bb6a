import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

ROW = [[5, 3, 1, 0]]


@pytest.fixture(scope="module")
def model_file(server, iris_model):
    return server.http.get(f"/models/{iris_model}/file").content


def upload(server, model_file, name):
    response = server.http.post("/models", content=model_file, params={"name": name})
    assert response.status_code == 201, response.text
    return response.json()["id"]


def test_an_alias_is_set_moved_listed_and_deleted(server, model_file, refused):
    first, second = (upload(server, model_file, "Aliased") for _ in range(2))
    for version, model in ((1, first), (2, second), (1, first)):
        moved = server.http.put("/models/Aliased/aliases/Live", json={"version": version}).json()
        assert moved["model"] == server.predict("Aliased@Live", ROW).json()["model"] == model
    assert server.http.get("/models/Aliased/aliases").json()["items"] == [moved]
    listed = {"name": "Aliased", "version": 2, "model": second, "aliases": {"Live": 1}}
    assert listed in server.http.get("/names").json()["items"]
    refused(server.predict("Aliased@live", ROW), 404, "name@alias")

    refused(server.http.delete(f"/models/{first}"), 409, "Aliased@Live")
    assert server.http.delete("/models/Aliased/aliases/Live").status_code == 204
    refused(server.http.delete("/models/Aliased/aliases/Live"), 404)
    refused(server.predict("Aliased@Live", ROW), 404)
    assert server.http.get("/models/Aliased/aliases").json()["items"] == []
    assert server.http.delete(f"/models/{first}").status_code == 204


@pytest.mark.parametrize(
    ("path", "version", "status", "word"),
    [
        ("iris/aliases/live", 99, 404, "iris@99"),
        ("nobody/aliases/live", 1, 404, "nobody"),
        ("iris@1/aliases/live", 1, 404, "not an id or a version"),
        ("iris/aliases/7", 1, 422, "digits alone"),
        ("iris/aliases/a.b", 1, 422, "an alias"),
        ("iris/aliases/live", 0, 422, "version"),
    ],
)
def test_a_bad_alias_is_refused_with_its_cause(server, iris_model, refused, path, version, status, word):
    refused(server.http.put(f"/models/{path}", json={"version": version}), status, word)


def test_names_and_versions_come_in_pages_without_what_was_deleted(server, model_file):
    def walk(path):
        page = {"next": ""}
        while page["next"] is not None:
            page = server.http.get(path, params={"limit": 1, "after": page["next"]}).json()
            yield from page["items"]

    for name in ("paged", "paged", "paged", "paged-gone"):
        upload(server, model_file, name)
    for ref in ("paged@2", "paged-gone"):
        server.http.delete(f"/models/{ref}")
    assert [model["version"] for model in walk("/models/paged/versions")] == [3, 1]
    names = [item["name"] for item in walk("/names")]
    assert names == sorted(set(names))
    assert "paged" in names
    assert "paged-gone" not in names


def test_the_input_schema_says_what_to_send_and_nothing_about_the_training_rows(server, iris, iris_model):
    assert server.http.get("/models/iris/schema").json() == {
        "model": iris_model,
        "scenario": "classification",
        "inputs": [{"name": name, "kind": "number", "used": True} for name in iris.columns[:4]],
        "classes": ["setosa", "versicolor", "virginica"],
        "levels": None,
        "outputs": ["probabilities", "scores", "sets"],
    }


def test_another_process_follows_an_alias_with_no_failed_request_while_redis_is_down(
    start_server, model_file, tmp_path, eventually
):
    flags = "--workers", "0", "--model-cache-size", "1KiB"  # so the models' cells stay in the store
    mover, follower = (start_server(*flags, CELLSVM_STORE_URL=tmp_path.as_uri()) for _ in range(2))
    models = [upload(mover, model_file, "moving") for _ in range(4)]
    mover.http.put("/models/moving/aliases/live", json={"version": 1})
    answers, stopped = [], threading.Event()

    def keep_asking():
        with httpx.Client(base_url=follower.http.base_url, timeout=60) as http:
            while not stopped.is_set():
                asked, response = (
                    time.monotonic(),
                    http.post("/models/moving@live/predict", json={"rows": ROW}),
                )
                answers.append((asked, response.raise_for_status().json()["model"]))

    brokers, moves = [each.child("(redis|valkey)-server") for each in (mover, follower)], []
    with ThreadPoolExecutor() as threads:
        askers = [threads.submit(keep_asking) for _ in range(2)]
        try:
            for broker in brokers:
                broker.suspend()
            for version, model in enumerate(models[1:], 2):
                assert mover.http.put("/models/moving/aliases/live", json={"version": version}).is_success
                moves.append(time.monotonic())
                assert mover.http.delete(f"/models/moving@{version - 1}").status_code == 204
                eventually(lambda model=model: answers and answers[-1][1] == model)
        finally:
            stopped.set()
            for broker in brokers:
                broker.resume()
    assert [asker.result() for asker in askers] == [None, None]
    for asked, model in answers:
        assert models.index(model) >= sum(asked > moved + 1 for moved in moves)
