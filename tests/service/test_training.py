import gzip

import pytest


def test_a_gzipped_table_and_a_target_are_enough_for_a_served_model(server, iris):
    response = server.post_train(gzip.compress(iris.to_csv(index=False).encode()), target="species")
    assert response.status_code == 202
    job = server.http.get(server.url + response.headers["location"], params={"wait": 100}).json()
    assert (job["status"], job["progress"], job["scenario"]) == ("succeeded", 1, "classification")
    predictions = server.predict(job["model"], iris.to_dict("records")).json()["predictions"]
    assert (iris.species == predictions).mean() > 0.93


def test_a_stored_data_set_trains_with_roles_and_can_then_be_deleted(server, iris, refused):
    dataset = server.http.post("/datasets", content=iris.to_csv(index=False, sep=";")).json()
    assert (dataset["rows"], dataset["reading"]["delimiter"]) == (150, ";")
    assert server.http.get(f"/datasets/{dataset['id']}").json() == dataset

    spec = {
        "dataset": dataset["id"],
        "target": "petal_width",
        "ignore": ["sepal_width"],
        "config": {"folds": 3, "n_jobs": 10**30},
    }
    job = server.http.post("/jobs?wait=100", json=spec).json()
    assert server.http.delete(f"/datasets/{dataset['id']}").status_code == 204
    refused(server.http.post("/jobs", json=spec), 404, dataset["id"])

    model = server.http.get(f"/models/{job['model']}").json()
    assert [column["name"] for column in model["inputs"]] == ["sepal_length", "petal_length", "species"]
    predictions = server.predict(job["model"], iris.to_dict("records")).json()["predictions"]
    assert (iris.petal_width - predictions).abs().mean() < 0.2


def test_reading_options_reach_the_reader_from_a_query_and_a_form(server):
    table = b"1,2\n3,4\n5,6\n"
    with_header = server.http.post("/datasets?header=true", files={"file": table}).json()
    assert [column["name"] for column in with_header["columns"]] == ["1", "2"]
    job = server.post_train(table, {"scenario": "regression"}, wait=100, target="c2", header="false").json()
    assert server.http.get(f"/datasets/{job['dataset']}").json()["rows"] == 3


@pytest.mark.parametrize(
    ("fields", "config", "words"),
    [
        ({"target": "specie"}, None, ["specie", "species"]),
        ({}, None, ["target"]),
        ({"target": "species", "name": "../up"}, None, ["name", "letters"]),
        ({"target": "species", "name": "12"}, None, ["name", "digits"]),
        ({"target": "species", "folds": "3"}, None, ["folds", "config"]),
        ({"target": "species"}, "{folds", ["config", "JSON"]),
        ({"target": "species"}, {"fold": 3}, ["no such option", "nearest is folds"]),
        ({"target": "species"}, {"gamma": -1}, ["gamma", "greater than 0"]),
        ({"target": "species"}, {"epsilon": 0.1}, ["epsilon", "classification"]),
    ],
)
def test_a_request_that_cannot_work_is_refused_and_leaves_nothing(
    server, iris, refused, fields, config, words
):
    def newest():
        return [server.http.get(f"/{kind}?limit=1").json()["next"] for kind in ("jobs", "datasets")]

    server.train(iris, target="species")  # so that both lists have a second page
    before = newest()
    refused(server.post_train(iris, config, **fields), 422, *words)
    assert newest() == before


def test_an_option_that_takes_one_value_is_refused_twice(server, iris, iris_model, refused, cellsvm):
    refused(server.post_train(iris, target=["species", "petal_width"]), 422, "target", "2 times")
    refused(server.http.get("/jobs?limit=1&limit=2"), 422, "limit", "2 times")
    predict, row = f"/models/{iris_model}/predict?outputs=scores&outputs=sets", {"rows": [[5, 3, 1, 0]]}
    assert server.http.post(predict, json=row).json().keys() >= {"scores", "sets"}
    refused(server.http.post(predict + "&coverage=0.5&coverage=0.9", json=row), 422, "coverage")
    refused(server.http.post("/models?name=a", data={"name": "b"}, files={"file": b"x"}), 422, "name")
    refused(server.post_train(iris, '{"C": 1, "C": 2}', target="species"), 422, "C:", "2 times")
    twice = {"content": '{"target": "a", "target": "b"}', "headers": {"content-type": "application/json"}}
    refused(server.http.post("/jobs", **twice), 422, "target", "2 times")
    ended = cellsvm("train", "rows.csv", "--ignore", "a", "--ignore", "b", "--target", "y", "--target", "z")
    assert ended.returncode == 2 and "--target: it was given twice" in ended.stderr


def test_bodies_of_the_wrong_shape_are_refused(server, refused):
    refused(server.post_train(b"", target="y"), 422)
    refused(server.http.post("/train", data={"target": "y"}), 422, "file=@")
    refused(server.http.post("/train", data={"file": "rows.csv"}), 422, "file=@")
    refused(server.http.post("/datasets", files={"table": b"a,b\n1,2\n"}), 422, "`file`")
    refused(server.http.post("/jobs", data={"dataset": "d"}), 400, "application/json")
    refused(server.http.post("/jobs", content="{", headers={"content-type": "application/json"}), 400, "JSON")
    refused(server.http.get("/nothing"), 404, "/docs")


def test_events_follow_a_job_to_its_end(server, iris, refused):
    events = server.follow(
        lambda: server.post_train(iris, target="species"), "model-files/", status="running"
    )
    assert events[-1]["status"] == "succeeded"
    assert [event["progress"] for event in events] == sorted(event["progress"] for event in events)
    refused(server.http.get("/jobs/job_none/events"), 404, "job_none")


def test_cancel_ends_running_and_queued_jobs_and_frees_the_worker(server, iris, refused):
    running = server.start_long_job(name="never")
    slow = {"search": "grid", "grid_size": 30, "folds": 50}
    queued = server.post_train(iris, slow, target="species", name="never").json()
    assert [server.job(job["id"], wait=0.1)["status"] for job in (running, queued)] == ["running", "queued"]
    refused(server.http.delete(f"/datasets/{running['dataset']}"), 409, running["id"])
    refused(server.http.delete(f"/jobs/{running['id']}"), 409, "Cancel")

    for job in (queued, running, running):
        assert server.http.post(f"/jobs/{job['id']}/cancel").json()["status"] == "cancelled"

    finished = server.train(iris, target="species")
    refused(server.http.post(f"/jobs/{finished['id']}/cancel"), 409, "succeeded")
    refused(server.http.get("/models/never"), 404, "never")
    assert server.http.delete(f"/datasets/{running['dataset']}").status_code == 204


def test_a_job_that_fails_in_the_worker_says_why(server, iris):
    with server.paused_worker():
        job = server.post_train(iris, target="species").json()
        (server.data_dir / "store" / "dataset-tables" / f"{job['dataset']}.parquet").write_bytes(b"torn")
    job = server.job(job["id"], wait=100)
    assert (job["status"], job["model"]) == ("failed", None)
    assert "damaged" in job["error"]


def test_deleting_a_job_keeps_its_model(server, iris, refused):
    job = server.train(iris, target="species")
    assert server.http.delete(f"/jobs/{job['id']}").status_code == 204
    refused(server.http.get(f"/jobs/{job['id']}"), 404)
    assert server.http.get(f"/models/{job['model']}").status_code == 200


@pytest.mark.parametrize("kind", ["datasets", "jobs", "models"])
def test_pages_cover_a_list_once_newest_first(server, iris, kind):
    for _ in range(3):
        server.train(iris, target="species")
    pages = [server.http.get(f"/{kind}?limit=2").json()]
    while pages[-1]["next"]:
        pages.append(server.http.get(f"/{kind}", params={"limit": 2, "after": pages[-1]["next"]}).json())
    items = [item for page in pages for item in page["items"]]
    assert len(pages) > 1
    assert items == server.http.get(f"/{kind}?limit=1000").json()["items"]
    assert items[0]["created"] > items[-1]["created"]


def test_a_jobs_types_override_the_data_sets_and_outlast_retraining(server, refused, iris):
    def kind_after(response):
        inputs = server.http.get(f"/models/{response.json()['model']}").json()["inputs"]
        return inputs[0]["kind"]

    old, new = (rows.to_csv(index=False) for rows in (iris[::2], iris[1::2]))
    dataset = server.http.post("/datasets", content=old, params={"types": '{"sepal_length": "category"}'})
    spec = {"dataset": dataset.json()["id"], "target": "species", "name": "retyped", "config": {"C": 1}}
    refused(server.http.post("/jobs", json=spec | {"types": {"sepal": "number"}}), 422, "'sepal'", "types")
    typed = spec | {"types": {"Sepal Length": "number"}}
    assert kind_after(server.http.post("/jobs?wait=100", json=typed)) == "number"
    assert kind_after(server.http.post("/models/retyped/retrain?wait=100", content=new)) == "number"
    assert kind_after(server.http.post("/jobs?wait=100", json=spec)) == "category"
