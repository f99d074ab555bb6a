"""What becomes of a large job's tasks when something dies, stops or fills up."""

import os
from contextlib import ExitStack
from datetime import timedelta

import psutil
import pytest
from redis import Redis

from cellsvm_schema.names import model_id_of, new_id
from cellsvm_worker import sweeping
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.state import State

ROLES = {"target": "kind", "ignore": "size"}
CONFIG = {"cell_size": 400}


@pytest.fixture(scope="module")
def victim(start_server):
    flags = ["--threads", "1", "--large-job-rows", "2000", "--max-attempts", "2", "--drain-seconds", "30"]
    return start_server(*flags)


@pytest.fixture(scope="module")
def witness(shops, in_one_process):
    return in_one_process(shops, CONFIG, **ROLES)


@pytest.fixture
def halted(victim, shops):
    """A job whose worker is about to store its fourth part; that worker; and a way to let it go on."""
    with ExitStack() as gate:
        held = gate.enter_context(victim.holding("/fit_3$"))
        yield victim.post_train(shops, CONFIG, **ROLES).json(), held(), gate.close


def repeated(victim, job):
    return {name for name in victim.attempts(job["id"]) if not name.endswith(".1")}


def file_of(victim, job):
    job = victim.job(job["id"], wait=100)
    assert job["status"] == "succeeded", job
    return victim.file_without_origin(job["model"])


def test_a_dead_workers_part_runs_again_and_no_other(victim, witness, halted):
    job, worker, go_on = halted
    worker.kill()
    go_on()
    assert file_of(victim, job) == witness
    assert repeated(victim, job) == {"fit_3.2"}
    model = victim.http.get(f"/models/{victim.job(job['id'])['model']}").json()
    assert sum(piece.stat().st_size for piece in victim.pieces(model["id"])) == model["file_bytes"]


def test_when_redis_loses_everything_the_job_goes_on_from_its_finished_parts(victim, witness, halted):
    job, worker, go_on = halted
    with Redis.from_url(worker.environ()["CELLSVM_REDIS_URL"]) as redis:
        redis.flushall()
    go_on()
    assert file_of(victim, job) == witness
    assert not repeated(victim, job)


def test_sigterm_lets_the_part_end_and_takes_no_other(victim, witness, halted):
    job, worker, go_on = halted
    worker.terminate()
    go_on()
    assert file_of(victim, job) == witness
    assert victim.pid_in(job["id"], "fit_3.1") == worker.pid != victim.pid_in(job["id"], "fit_4.1")
    assert not repeated(victim, job)


def test_files_that_a_power_cut_damaged_are_made_again(victim, witness, halted):
    job, _, go_on = halted
    work = victim.data_dir / "store/work" / job["id"]
    (work / "route_1").write_bytes(b"")
    (work / "fit_1").write_bytes((work / "fit_1").read_bytes()[:-100] + bytes(100))
    go_on()
    assert file_of(victim, job) == witness
    assert repeated(victim, job) == {"route_1.2", "fit_1.2"}


def test_cells_that_are_found_damaged_before_the_job_ends_are_made_again(victim, witness, halted):
    job, _, go_on = halted
    lost, cut, *others = victim.pieces(model_id_of(job["id"]))
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:-1])
    for piece in others:
        piece.write_bytes(bytes(piece.stat().st_size))
    go_on()
    assert file_of(victim, job) == witness
    assert repeated(victim, job) == {f"fit_{number}.2" for number in range(4)}


def test_a_job_that_another_release_began_starts_over(victim, witness, halted):
    job, worker, go_on = halted
    for path in (victim.data_dir / "store/work" / job["id"]).iterdir():
        if path.name.startswith("release"):
            path.rename(path.with_name("release-0.0.1"))
        else:
            path.write_bytes(b"of another layout")
    worker.kill()
    go_on()
    assert file_of(victim, job) == witness


def test_a_command_that_redis_refuses_fails_the_job_rather_than_hanging(victim, halted, eventually):
    job, worker, go_on = halted
    with Redis.from_url(worker.environ()["CELLSVM_REDIS_URL"]) as redis:
        redis.set(f"cellsvm:progress:{job['id']}", "a string")  # so ZADD fails, as with GT before 6.2
    go_on()
    assert "Redis refused" in victim.job(job["id"], wait=100)["error"]
    eventually(lambda: not victim.pieces(model_id_of(job["id"])))


def test_a_damaged_table_fails_its_job_by_name_and_leaves_nothing(victim, shops, eventually):
    with victim.holding("/plan$"):
        job = victim.post_train(shops, CONFIG, **ROLES).json()
        table = victim.data_dir / "store/dataset-tables" / f"{job['dataset']}.parquet"
        with table.open("r+b") as file:
            file.seek(5000)
            file.write(bytes(100))
    error = victim.job(job["id"], wait=100)["error"]
    assert job["dataset"] in error and "damaged" in error
    eventually(lambda: not victim.leftovers())


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_fails_the_job_or_the_upload_that_meets_it_and_nothing_else(
    victim, halted, shops, refused, eventually
):
    job, worker, go_on = halted
    api, unlimited = victim.child("cellsvm_service"), worker.rlimit(psutil.RLIMIT_FSIZE)
    before = victim.http.get("/datasets").json()
    worker.rlimit(psutil.RLIMIT_FSIZE, (0, unlimited[1]))
    go_on()
    assert "disk is full" in victim.job(job["id"], wait=100)["error"]
    worker.rlimit(psutil.RLIMIT_FSIZE, unlimited)

    api.rlimit(psutil.RLIMIT_FSIZE, (30_000, unlimited[1]))
    for table in (shops, shops + shops.partition(b"\n")[2] * 20):  # read in memory, and from a draft
        refused(victim.http.post("/datasets", content=table), 507, "disk is full")
        refused(victim.post_train(table, **ROLES), 507, "disk is full")
    api.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    assert victim.http.get("/datasets").json() == before
    eventually(lambda: not victim.leftovers())
    victim.train(shops, {"cell_size": 1000}, **ROLES)


def test_what_killed_processes_left_is_swept_and_nothing_else(victim, shops, monkeypatch):
    trained = victim.train(shops, {"cell_size": 1000}, **ROLES)
    spec = {"kind": "predict", "dataset": trained["dataset"], "model": trained["model"]}
    victim.http.post("/jobs?wait=100", json=spec, headers={"Idempotency-Key": "recent"})
    state = State(WorkerSettings(data_dir=victim.data_dir, redis_url=f"unix://{victim.data_dir}/none.sock"))
    sweeping.sweep_work(state)

    def stored():
        return {path for depth in (2, 3) for path in victim.stored("/".join("*" * depth)) if path.is_file()}

    before = stored()
    for key in (
        f"work/{trained['id']}/fit_1",
        f"results/{new_id('job')}/score_0",
        f"dataset-tables/{new_id('dataset')}.parquet",
        f"model-files/{new_id('model')}.cellsvm",
        f"model-files/{new_id('model')}.pieces",
        f"model-pieces/{new_id('model')}/0123",
        f"dataset-tables/{new_id('dataset')}.checksums",
        "idempotency-keys/old",
    ):
        state.store.create(key, b"left")
    os.utime(victim.data_dir / "store/idempotency-keys/old", (0, 0))
    monkeypatch.setattr(sweeping, "ABANDONED_AFTER", timedelta(0))
    sweeping.sweep_work(state)
    sweeping.sweep_orphans(state)
    assert stored() == before
