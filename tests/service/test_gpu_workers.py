"""A service with a CPU worker, joined by a worker whose GPU is numba's simulator."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda is installed only on Linux")

ON_GPU = {"device": "cuda", "loss": "hinge", "kernel": "gaussian", "gamma": 0.5, "C": 1.0, "folds": 2}
# Enough work for `auto` to want a GPU. It is cancelled as soon as a worker has it.
HEAVY = {"search": "grid", "loss": "hinge", "kernel": "gaussian", "grid_size": 30, "folds": 50, "tol": 1e-9}
WORKER_WHOSE_GPU_FAILS = """
from cellsvm.solvers.cuda.access import gpu_lanes
from cellsvm_worker import worker
from cellsvm_worker.settings import WorkerSettings

devices = worker._checked_gpus(settings := WorkerSettings())
gpu_lanes().failure, worker._checked_gpus = "it fell off the bus", lambda _: devices
worker.work(settings)
"""


def table(rows):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(y=np.where(frame.a > 0, "high", "low"))


@pytest.mark.timeout(600)
def test_jobs_go_to_the_workers_that_suit_them(start_server, cellsvm, refused, eventually):
    server = start_server(CELLSVM_DEVICE="cpu", CELLSVM_LARGE_JOB_ROWS="1100", CELLSVM_LEASE_SECONDS="5")

    def workers(kind):
        listed = server.http.get("/workers").json()["items"]
        return [worker for worker in listed if worker["devices"][-1]["kind"] == kind]

    eventually(lambda: workers("cpu"), seconds=280)
    refused(server.post_train(table(12), ON_GPU, target="y"), 409, "a worker with a GPU", "none is connected")
    assert not server.http.get("/datasets").json()["items"]

    settings = server.child("cellsvm_worker").environ()
    settings = {name: value for name, value in settings.items() if name.startswith("CELLSVM_")}
    stubborn = cellsvm("worker", **settings | {"CELLSVM_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""})
    assert stubborn.returncode
    assert "must have a GPU" in stubborn.stderr

    settings |= {"CELLSVM_DEVICE": "auto", "NUMBA_ENABLE_CUDASIM": "1"}
    gpu = cellsvm("worker", background=True, **settings)
    try:
        (listed,) = eventually(lambda: workers("cuda"), seconds=280)
        assert listed["devices"][-1]["name"] == "numba's simulator"
        # A large job, all of whose tasks need the GPU. Its copies of a row merge, so it stays cheap.
        in_cells = ON_GPU | {"loss": "squared", "cell_size": 10}
        model = server.train(pd.concat([table(18)] * 70), in_cells, target="y")["model"]
        assert server.predict(model, [[1.5, 0], [-1.5, 0]]).json()["predictions"] == ["high", "low"]

        eventually(lambda: not workers("cuda")[0]["job"])
        heavy = server.post_train(table(1000), HEAVY, target="y").json()
        eventually(lambda: workers("cuda")[0]["job"] == heavy["id"])

        # The idle CPU worker passes over a job that needs the busy GPU, and takes a later one.
        long = HEAVY | {"device": "cuda"}
        doomed, waiting = (server.post_train(table(200), long, target="y").json() for _ in range(2))
        server.train(table(12), target="y")
        assert server.job(waiting["id"])["status"] == "queued"
    finally:
        gpu.kill()
        gpu.wait()

    # The `auto` job goes on without a GPU; the others wait for one.
    eventually(lambda: workers("cpu")[0]["job"] == heavy["id"])
    assert server.http.post(f"/jobs/{heavy['id']}/cancel").json()["status"] == "cancelled"
    eventually(lambda: server.job(waiting["id"])["stage"] == "waiting for a worker with a GPU")
    assert server.job(waiting["id"])["status"] == "queued"

    # A GPU's fault fails one job, and its worker leaves the next to another.
    faulty = subprocess.Popen([sys.executable, "-c", WORKER_WHOSE_GPU_FAILS], env=os.environ | settings)
    try:
        eventually(lambda: server.job(doomed["id"])["error"], seconds=280)
        assert "fell off the bus" in server.job(doomed["id"])["error"]
        eventually(lambda: not workers("cuda"))
        server.train(table(12), target="y")
        assert server.job(waiting["id"])["status"] == "queued"
    finally:
        faulty.kill()
        faulty.wait()
