"""A retried POST with an Idempotency-Key makes nothing twice."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest


@pytest.fixture
def post(fleet):
    """Always with one key, and on a new connection, so that either API process may answer."""
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    return lambda path, **body: httpx.post(f"{fleet.url}/api/v1{path}", headers=headers, timeout=100, **body)


@pytest.fixture(scope="module")
def csv(iris):
    return iris.to_csv(index=False).encode()


def ids(fleet):
    lists = [fleet.http.get(f"/{kind}?limit=1000").json()["items"] for kind in ("datasets", "jobs", "models")]
    return {item["id"] for items in lists for item in items}


def test_racing_retries_of_train_make_one_data_set_one_job_and_one_version(fleet, post, csv):
    before, form = ids(fleet), {"target": "species", "name": "once"}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: post("/train?wait=60", files={"file": csv}, data=form), range(8)))
    assert {(answer.status_code, answer.json()["status"]) for answer in answers} == {(202, "succeeded")}
    job = answers[0].json()
    assert {answer.json()["id"] for answer in answers} == {job["id"]}
    assert ids(fleet) - before == {job["id"], job["dataset"], job["model"]}
    assert fleet.http.get("/models/once").json()["version"] == 1


@pytest.mark.parametrize("route", ["datasets", "jobs", "import", "select"])
def test_every_route_that_creates_takes_a_key(fleet, post, iris, csv, route):
    trained = fleet.train(iris[50:], target="species")
    path, body = {
        "datasets": ("/datasets", {"content": csv}),
        "jobs": ("/jobs?wait=60", {"json": {"dataset": trained["dataset"], "target": "species"}}),
        "import": ("/models", {"content": fleet.http.get(f"/models/{trained['model']}/file").content}),
        "select": (f"/models/{trained['model']}/select", {"json": {"threshold": 0.7}}),
    }[route]
    first = post(path, **body)
    made, again = ids(fleet), post(path, **body)
    assert first.is_success and (again.status_code, again.json()) == (first.status_code, first.json())
    assert ids(fleet) == made


def test_a_key_is_for_one_request_and_a_refusal_leaves_it_free(fleet, post, csv, refused):
    def train(table, target):
        return post("/train?wait=60", files={"file": table}, data={"target": target})

    refused(train(csv, "specie"), 422, "species")
    job = train(csv, "species").json()
    for other in (train(csv, "petal_width"), train(csv.replace(b"5.1", b"5.2"), "species")):
        refused(other, 422, "Idempotency-Key", "different")
    fleet.http.delete(f"/jobs/{job['id']}")
    refused(train(csv, "species"), 409, job["id"], "deleted")


def test_a_retry_completes_a_request_that_died_half_way(fleet, post, csv):
    first = post("/datasets", content=csv).json()
    (fleet.data_dir / "store" / "datasets" / first["id"]).unlink()
    assert post("/datasets", content=csv).json()["id"] == first["id"]
    assert fleet.http.get(f"/datasets/{first['id']}").json()["rows"] == 150
