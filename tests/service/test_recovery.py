"""What was acknowledged survives the death of any process."""

import asyncio
import shutil
import signal

import httpx
import psutil
import pytest

from cellsvm_service.app import create_app
from cellsvm_worker.settings import Settings

NEARLY_DONE = "model-files/"


@pytest.fixture(scope="module")
def own_server(start_server):
    return start_server(CELLSVM_MAX_ATTEMPTS="2")


@pytest.fixture
def victim(own_server, eventually):
    """Whatever the last test killed is back."""
    eventually(lambda: own_server.http.get(own_server.url + "/readyz").status_code == 200)
    return own_server


def test_a_killed_workers_job_runs_again_and_publishes_once(victim, iris):
    with victim.holding(NEARLY_DONE) as held:
        job = victim.post_train(iris, target="species", name="again").json()
        held().kill()
    assert victim.job(job["id"], wait=100)["status"] == "succeeded"
    assert victim.attempts(job["id"]) == {"start.1", "start.2"}
    assert victim.http.get("/models/again").json()["version"] == 1


def test_a_job_that_keeps_losing_its_worker_fails_and_the_others_go_on(victim, iris):
    doomed = victim.start_long_job()
    other = victim.post_train(iris, target="species").json()
    for attempt in (1, 2):
        victim.wait_for_attempts(doomed["id"], attempt)
        victim.child("cellsvm_worker").kill()
    doomed = victim.job(doomed["id"], wait=100)
    assert doomed["status"] == "failed"
    assert "memory" in doomed["error"]
    assert victim.job(other["id"], wait=100)["status"] == "succeeded"


def test_a_job_survives_the_death_of_redis_and_the_api(victim, iris):
    with victim.holding(NEARLY_DONE) as held:
        job = victim.post_train(iris, target="species").json()
        held()
        for process in (victim.child("(redis|valkey)-server"), victim.child("cellsvm_service")):
            process.kill()
    victim.wait_for_line("The API stopped")
    assert victim.job(job["id"], wait=100)["status"] == "succeeded"


def test_while_redis_is_down_prediction_works_and_training_is_refused(victim, iris, refused, eventually):
    model = victim.train(iris, target="species")["model"]
    victim.process.send_signal(signal.SIGSTOP)  # or it would bring Redis back at once
    try:
        victim.child("(redis|valkey)-server").kill()
        eventually(lambda: victim.http.get(victim.url + "/readyz").status_code == 503)
        assert victim.predict(model, [[5, 3, 1, 0]]).json()["predictions"] == ["setosa"]
        refused(victim.post_train(iris, target="species"), 503, "queue")
    finally:
        victim.process.send_signal(signal.SIGCONT)
    eventually(lambda: victim.http.get(victim.url + "/readyz").status_code == 200)


def test_the_api_starts_and_predicts_without_redis(victim, iris, tmp_path):
    model = victim.train(iris, target="species")["model"]
    settings = Settings(data_dir=victim.data_dir, redis_url=f"unix://{tmp_path}/none.sock")
    app = create_app(settings)

    async def start_and_predict():
        http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost/api/v1")
        async with app.router.lifespan_context(app), http:
            return await http.post(f"/models/{model}/predict", json={"rows": [[5, 3, 1, 0]]})

    assert asyncio.run(start_and_predict()).json()["predictions"] == ["setosa"]


def test_an_orderly_stop_costs_a_job_no_attempt(victim, eventually):
    job = victim.start_long_job()
    (worker := victim.child("cellsvm_worker")).terminate()
    eventually(lambda: victim.pid_in(job["id"], "start.1") not in (None, worker.pid))
    assert victim.attempts(job["id"]) == {"start.1"}
    assert victim.http.post(f"/jobs/{job['id']}/cancel").json()["status"] == "cancelled"


def test_the_store_alone_brings_back_models_and_unfinished_jobs(victim, iris):
    rows = iris.to_dict("records")
    trained = victim.train(iris, target="species", name="kept")
    before = victim.predict("kept", rows, outputs="scores").json()
    victim.http.delete(f"/datasets/{trained['dataset']}")
    unpublished = victim.train(iris, target="species", name="half-done")
    with victim.holding(NEARLY_DONE) as held:
        unfinished = [victim.post_train(iris, target="species").json() for _ in range(2)]
        held().kill()
        victim.stop()
    shutil.rmtree(victim.data_dir / "redis")
    # As a worker leaves things when it dies between deciding a job and publishing its model.
    store = victim.data_dir / "store"
    (store / "jobs" / unpublished["id"]).rename(store / "open-jobs" / unpublished["id"])
    (store / "models" / unpublished["model"]).unlink()
    victim.start()

    assert victim.predict("kept", rows, outputs="scores").json() == before
    for job in (*unfinished, unpublished):
        assert victim.job(job["id"], wait=100)["status"] == "succeeded"
    assert victim.http.get("/models/half-done@1").json()["id"] == unpublished["model"]


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_a_job_that_meets_a_full_disk_fails_and_says_so(start_server, iris):
    server = start_server()
    worker = server.child("cellsvm_worker")
    unlimited = worker.rlimit(psutil.RLIMIT_FSIZE)
    worker.rlimit(psutil.RLIMIT_FSIZE, (0, unlimited[1]))  # it can no longer write a single byte
    job = server.post_train(iris, target="species", wait=100).json()
    assert job["status"] == "failed"
    assert "disk is full" in job["error"]
    worker.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    server.train(iris, target="species")


def test_on_a_full_disk_the_service_starts_predicts_cancels_and_deletes(victim, iris, refused):
    trained = victim.train(iris, target="species", name="full")
    victim.http.put("/models/full/aliases/live", json={"version": 1})
    job = victim.start_long_job()
    victim.stop()
    victim.start("--workers", "0", is_disk_full=True)
    try:
        refused(victim.post_train(iris, target="species"), 507, "disk is full")
        assert victim.predict("full@live", [[5, 3, 1, 0]]).json()["predictions"] == ["setosa"]
        cancelled = victim.http.post(f"/jobs/{job['id']}/cancel").json()
        assert (cancelled["status"], cancelled["finished"]) == ("cancelled", job["created"])
        for path in ("models/full/aliases/live", "models/full", f"jobs/{job['id']}"):
            assert victim.http.delete(f"/{path}").status_code == 204
        assert victim.http.delete(f"/datasets/{trained['dataset']}").status_code == 204
        assert "stopped" not in victim.log
    finally:
        victim.stop()
        victim.start()


def test_a_frozen_worker_is_not_ready_and_is_replaced(victim, iris, eventually):
    with victim.holding(NEARLY_DONE) as held:
        job = victim.post_train(iris, target="species").json()
        frozen = held()
        frozen.suspend()
    eventually(lambda: victim.http.get(victim.url + "/readyz").status_code == 503)
    assert victim.job(job["id"], wait=100)["status"] == "succeeded"
    assert not frozen.is_running()


def test_a_trained_model_that_cannot_be_published_waits_and_says_why(victim, iris, eventually):
    obstacle = victim.data_dir / "store" / "names" / "blocked"
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.touch()
    job = victim.post_train(iris, target="species", name="blocked").json()
    eventually(lambda: "The store cannot be used" in (victim.job(job["id"])["stage"] or ""))
    obstacle.unlink()
    assert victim.job(job["id"], wait=100)["status"] == "succeeded"
