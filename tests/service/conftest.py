"""Real services for the tests: `cellsvm serve`, with its own Redis and worker, reached over HTTP."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.datasets import load_iris

from cellsvm.model import Model
from cellsvm.table import read_table
from cellsvm.training import train
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

COMMAND = str(Path(sys.executable).parent / "cellsvm")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("CELLSVM_", "AWS_"))}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def comparable_file(model):
    """Two runs' files may differ only in the origin, which names the job, and in the members' seconds."""
    members = [member.model_copy(update={"seconds": 0.0}) for member in model.report.members]
    return replace(model, origin=None, report=model.report.model_copy(update={"members": members})).to_bytes()


class Server:
    def __init__(self, folder, *flags, **environment):
        self.data_dir = folder / "data"
        self._log = folder / "serve.log"
        self._command = [COMMAND, "serve", "--port", "0", "--data-dir", self.data_dir, *flags]
        self._environment = (
            ENVIRONMENT | {"CELLSVM_LEASE_SECONDS": "2", "CELLSVM_DRAIN_SECONDS": "1"} | environment
        )

    def start(self, *flags, is_disk_full=False):
        """On a full disk, no process can write a byte to any file. Its log then goes through a pipe."""
        command = [*self._command, *flags]
        if is_disk_full:
            command = ["bash", "-c", 'exec &> >(cat); ulimit -f 0; exec "$@"', "-", *command]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._environment)
        self.url = self.wait_for_line(r"serving at (\S+)")[1]
        self.http = httpx.Client(base_url=self.url + "/api/v1", timeout=120)
        wait_until(lambda: not self.has_child("cellsvm_worker.compiling"), seconds=280)
        return self

    def stop(self, number=signal.SIGTERM):
        self.http.close()
        self.process.send_signal(number)
        return self.process.wait(30)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_line(self, pattern):
        wait_until(lambda: re.search(pattern, self.log) or self.process.poll() is not None, seconds=280)
        assert self.process.poll() is None, self.log
        return re.search(pattern, self.log)

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, word):
        living = [child for child in self.children() if child.status() != psutil.STATUS_ZOMBIE]
        return next(child for child in living if re.search(word, " ".join(child.cmdline())))

    def has_child(self, word):
        with suppress(StopIteration, psutil.NoSuchProcess):
            return self.child(word)
        return None

    def post_train(self, table, config=None, wait=0, **fields):
        data = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
        form = fields | {"config": config if isinstance(config, str) else json.dumps(config or {})}
        return self.http.post("/train", files={"file": data}, data=form, params={"wait": wait})

    def train(self, table, config=None, **fields):
        job = self.post_train(table, config, wait=100, **fields).json()
        assert job["status"] == "succeeded", job
        return job

    def job(self, job_id, wait=0):
        return self.http.get(f"/jobs/{job_id}", params={"wait": wait}).json()

    def start_long_job(self, *, is_endless=True, **fields):
        """Returns once it is training. The endless job would take hours, the other a few seconds."""
        random = np.random.default_rng(0)
        noise = pd.DataFrame(random.normal(size=(4000 if is_endless else 1200, 6))).add_prefix("x")
        noise["y"] = random.choice(["a", "b"], len(noise))
        config = {"search": "grid", "cells": "none", "loss": "hinge", "kernel": "gaussian"}
        config |= {"grid_size": 30, "folds": 50, "tol": 1e-9} if is_endless else {}
        job = self.post_train(noise, config, target="y", **fields).json()
        self.wait_for_attempts(job["id"], 1)
        return job

    def workers(self):
        living = [child for child in self.children() if child.status() != psutil.STATUS_ZOMBIE]
        return [child for child in living if "cellsvm_worker" in child.cmdline()]

    @contextmanager
    def paused_worker(self):
        """So that jobs stay queued."""
        (worker,) = wait_until(self.workers)
        worker.suspend()
        try:
            yield
        finally:
            worker.resume()

    def attempts(self, job_id):
        """Names such as fit_3.1, for the first attempt at that task."""
        return {path.name for path in self.data_dir.glob(f"store/attempts/{job_id}/*")}

    def leftovers(self):
        return [*self.data_dir.glob("store/work/*"), *self.data_dir.glob("store/drafts/*")]

    def pieces(self, model_id):
        return list(self.data_dir.glob(f"store/model-pieces/{model_id}/*"))

    def wait_for_attempts(self, job_id, count):
        wait_until(lambda: len(list(self.data_dir.glob(f"store/attempts/{job_id}/*"))) == count)

    def file_without_origin(self, ref):
        return comparable_file(Model.from_bytes(self.http.get(f"/models/{ref}/file").content))

    def predict(self, ref, rows, **query):
        return self.http.post(f"/models/{ref}/predict", json={"rows": rows}, params=query)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by every test that does it no harm."""
    server = Server(tmp_path_factory.mktemp("shared"), "--demo", "--max-body-size", "2MiB").start()
    try:
        server.wait_for_line("curl")
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def start_server(tmp_path_factory):
    servers = []

    def start(*flags, **environment):
        servers.append(Server(tmp_path_factory.mktemp("own"), *flags, **environment))
        return servers[-1].start()

    yield start
    for server in servers:
        server.process.terminate()
        server.process.wait(30)


@pytest.fixture(scope="session")
def eventually():
    return wait_until


@pytest.fixture
def cellsvm(tmp_path):
    """Runs the command in an empty folder, or with `background=True` only starts it."""

    def run(*arguments, background=False, stdin=None, **environment):
        command = [COMMAND, *map(str, arguments)]
        common = {"cwd": tmp_path, "env": ENVIRONMENT | environment, "text": True}
        if background:
            return subprocess.Popen(command, **common)
        return subprocess.run(command, capture_output=True, input=stdin, timeout=280, **common)

    return run


@pytest.fixture(scope="session")
def iris():
    data = load_iris()
    frame = pd.DataFrame(data.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"])
    return frame.assign(species=data.target_names[data.target])


@pytest.fixture(scope="session")
def shops():
    """A table with numbers, words and gaps, as CSV. `kind` is a class and `size` a number."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(6000, 3)).round(4), columns=["a", "b", "c"])
    frame["town"] = random.choice([f"town {number}" for number in range(60)], len(frame))
    frame["size"] = (np.sin(2 * frame.a) + frame.b + 0.2 * random.normal(size=len(frame))).round(3)
    frame["kind"] = np.where(frame["size"] > 0.3, "large", "small")
    frame.loc[::50, "c"] = frame.loc[::333, "kind"] = None
    return pd.concat([frame, frame[:200]]).to_csv(index=False).encode()


@pytest.fixture(scope="session")
def in_one_process():
    """The file that the library makes, which is the witness for every job that is spread over workers."""

    def file_of(csv, config, target, ignore):
        roles = Roles(target=target, ignore=[ignore])
        return comparable_file(train(read_table(csv), roles, Config(**config)))

    return file_of


@pytest.fixture(scope="session")
def iris_model(server, iris):
    return server.train(iris, target="species", name="iris")["model"]


@pytest.fixture(scope="session")
def libsvm_model():
    header = b"svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\nnr_sv 1 1\n"
    return header + b"SV\n1 1:1\n-1 2:1\n"


@pytest.fixture(scope="session")
def refused():
    """Checks that a response is problem details with this status, and that they hold these words."""

    def check(response, status, *words):
        assert response.status_code == status, response.text
        assert response.headers["content-type"] == "application/problem+json"
        problem = response.json()
        assert problem["status"] == status
        assert all(word in problem["detail"] for word in words), problem["detail"]

    return check


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Two workers and two API processes, for which 2000 rows are a large job and 300 kB a large model."""
    flags = ["--workers", "2", "--threads", "1", "--api-processes", "2", "--large-job-rows", "2000"]
    server = Server(tmp_path_factory.mktemp("fleet"), *flags, "--model-cache-size", "900kB").start()
    try:
        wait_until(lambda: len(server.http.get("/workers").json()["items"]) == 2)
        yield server
    finally:
        server.stop()
