"""Kills processes at seeded moments of real jobs. Set CHAOS_SEED to try other moments."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from cellsvm.model import Model
from cellsvm.table import read_table

ROLES = {"target": "kind", "ignore": "size"}
REDIS = "(redis|valkey)-server"
PATIENCE_SECONDS = 500
# One for all: making a client takes 20 ms, so that waiting threads would starve the service of its CPU.
HTTP = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


def kill_worker(server, dice):
    return killed(dice.choice(server.workers() or [server.child("cellsvm_worker$")]))


def kill_api(server, dice):
    return killed(server.child("cellsvm_service"))


def kill_redis(server, dice):
    return killed(server.child(REDIS))


def wipe_redis(server, dice):
    (redis := server.child(REDIS)).suspend()
    (server.data_dir / "redis" / "dump.rdb").unlink(missing_ok=True)
    return killed(redis)


def kill_everything(server, dice):
    children = server.children()
    server.process.kill()
    server.process.wait()
    return children


def killed(process):
    with suppress(psutil.NoSuchProcess):  # a worker that has lost Redis leaves by itself
        process.kill()
    return [process]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def ask(server, method, path, **request):
    """As a patient client would, through restarts and 503s."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            response = HTTP.request(method, f"{server.url}/api/v1{path}", **request)
            if response.status_code != 503:
                assert response.is_success, response.text
                return response
        time.sleep(0.05)
    pytest.fail(f"{path} never answered")


def ended(server, job):
    while not (job := ask(server, "GET", f"/jobs/{job['id']}?wait=20").json())["finished"]:
        pass
    return job


def train_and_score(server, name, csv, seed):
    form = {**ROLES, "name": name, "config": f'{{"cell_size": 200, "random_state": {seed}}}'}
    job = ask(server, "POST", "/train", files={"file": csv}, data=form, headers={"Idempotency-Key": name})
    trained = ended(server, job.json())
    assert trained["status"] == "succeeded", trained
    spec = {"kind": "predict", "dataset": trained["dataset"], "model": name, "outputs": ["scores"]}
    job = ask(server, "POST", "/jobs", json=spec, headers={"Idempotency-Key": f"score {name}"})
    return trained, ended(server, job.json())


@pytest.mark.timeout(2 * PATIENCE_SECONDS)
def test_every_job_ends_once_with_the_right_model(start_server, shops, in_one_process, eventually):
    dice = random.Random(int(os.environ.get("CHAOS_SEED", 0)))
    flags = ["--workers", "2", "--threads", "1", "--large-job-rows", "2000", "--max-attempts", "20"]
    server = start_server(*flags)
    tables = {"large": shops, "small": b"".join(shops.splitlines(keepends=True)[:1500])}
    blows = [kill_worker] * 2 + [kill_api, kill_redis, wipe_redis, kill_everything]
    dice.shuffle(blows)

    def begun():
        return len(server.stored("attempts/*/*"))

    def submit(turn):
        for size, csv in tables.items():
            runs[size, turn] = clients.submit(train_and_score, server, f"{size}-{turn}", csv, turn % 2)

    with ThreadPoolExecutor(2 * len(blows) + 2) as clients:
        runs = {}
        with server.holding(f"/fit_{dice.randrange(10)}$") as held:  # tasks are short, so the others may miss
            submit(0)
            held().kill()
        for turn, blow in enumerate(blows, 1):
            moment = begun() + dice.randrange(1, 25)
            submit(turn)
            eventually(lambda at=moment: begun() >= at or all(run.done() for run in runs.values()), 200)
            time.sleep(dice.uniform(0, 0.05))  # into the task
            dying = blow(server, dice)
            eventually(lambda dying=dying: all(map(is_gone, dying)))
            if blow is kill_everything:
                server.start()

    files = {
        (size, seed): in_one_process(csv, {"cell_size": 200, "random_state": seed}, **ROLES)
        for size, csv in tables.items()
        for seed in (0, 1)
    }
    for (size, turn), run in runs.items():
        trained, scored = run.result()
        assert ask(server, "GET", f"/jobs/{trained['id']}").json() == trained
        assert ask(server, "GET", f"/models/{size}-{turn}").json()["version"] == 1
        file = files[size, turn % 2]
        assert server.file_without_origin(f"{size}-{turn}") == file
        expected = Model.from_bytes(file).predict(read_table(tables[size]), ["scores"]).scores
        assert ask(server, "GET", f"/jobs/{scored['id']}/result").json()["scores"] == expected.tolist()
    counts = [len(ask(server, "GET", f"/{kind}").json()["items"]) for kind in ("datasets", "models", "jobs")]
    assert counts == [len(runs), len(runs), 2 * len(runs)]
    assert server.stored("attempts/*/fit_*.2")
    eventually(lambda: not server.leftovers())
