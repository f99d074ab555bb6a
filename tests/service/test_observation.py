import json
import random

import httpx
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

from cellsvm_worker.monitoring.metrics import Timings

PREDICT = {"method": "POST", "route": "/api/v1/models/{ref}/predict", "status": "200"}


def metric(server, name, **labels):
    families = text_string_to_metric_families(httpx.get(server.url + "/metrics", timeout=60).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def events(server, **fields):
    logged = [json.loads(line) for line in server.log.splitlines(keepends=True) if line.endswith("}\n")]
    return [event for event in logged if fields.items() <= event.items()]


def test_metrics_count_predictions_by_route_and_not_by_model(server, iris_model):
    before = metric(server, "cellsvm_request_seconds_count", **PREDICT)
    for ref in ("iris", iris_model, "iris@1"):
        server.predict(ref, [[1, 2, 3, 4]]).raise_for_status()
    server.http.get("/no-such-route")
    assert metric(server, "cellsvm_request_seconds_count", **PREDICT) == before + 3
    assert metric(server, "cellsvm_request_seconds_bucket", le="+Inf", **PREDICT) == before + 3
    assert metric(server, "cellsvm_request_seconds_count", route="unmatched", status="404") >= 1
    assert metric(server, "cellsvm_up") == 2


def test_timings_from_several_processes_add_up(server):
    redis = Redis.from_url(server.child("cellsvm_service").environ()["CELLSVM_REDIS_URL"])
    processes = [Timings("test_seconds", "", ["kind"], [0.5, 0.9]) for _ in range(3)]
    chance, seen = random.Random(0), []
    for _ in range(200):
        seen.append(chance.choice([0.25, 0.5, 0.75, 2.0]))
        chance.choice(processes).observe(("a",), seen[-1])
        if chance.random() < 0.1:
            chance.choice(processes).share(redis)
    for process in processes:
        process.share(redis)
    expected = [seen.count(0.25) + seen.count(0.5), seen.count(0.75), seen.count(2.0), sum(seen)]
    assert processes[0].totals(redis) == {("a",): expected}


def test_a_job_can_be_followed_from_its_request_to_its_worker(server, iris, eventually):
    files = {"file": iris.to_csv(index=False)}
    answer = server.http.post(
        "/train", files=files, data={"target": "species"}, headers={"X-Request-ID": "r-7"}
    )
    assert answer.headers["X-Request-ID"] == "r-7"
    job_id = answer.json()["id"]
    assert eventually(lambda: events(server, request_id="r-7", job_id=job_id, status=202, process="api"))
    assert eventually(lambda: events(server, job_id=job_id, process="worker"))


def test_every_answer_has_an_id_of_its_own_that_the_log_has_too(server, iris_model, eventually):
    answers = [
        server.predict("iris", [[1, 2, 3, 4]]),
        server.http.get("/models", headers={"Origin": "null"}),
        server.http.get("/models/none", headers={"X-Request-ID": "<not usable>"}),
    ]
    predicted, refused, missing = (answer.headers["X-Request-ID"] for answer in answers)
    assert len({predicted, refused, missing, "<not usable>"}) == 4
    assert eventually(lambda: events(server, request_id=missing, status=404))
    assert events(server, request_id=refused, status=403)
    assert not events(server, request_id=predicted)


def test_workers_are_listed_with_their_devices_and_their_job(server, eventually):
    def worker():
        (only,) = server.http.get("/workers").json()["items"]
        return only

    assert worker()["pid"] == server.child("cellsvm_worker").pid
    assert [device["kind"] for device in worker()["devices"]] == ["cpu"]
    cancelled = metric(server, "cellsvm_job_seconds_count", status="cancelled")
    tasks = metric(server, "cellsvm_task_seconds_count")

    job = server.start_long_job()
    try:
        eventually(lambda: worker()["job"] == job["id"])
        assert metric(server, "cellsvm_workers", state="busy") == 1
        eventually(lambda: metric(server, "cellsvm_unfinished_jobs") == 1)
    finally:
        server.http.post(f"/jobs/{job['id']}/cancel")
    eventually(lambda: worker()["job"] is None)
    eventually(lambda: metric(server, "cellsvm_task_seconds_count") > tasks)
    eventually(lambda: metric(server, "cellsvm_job_seconds_count", status="cancelled") > cancelled)
