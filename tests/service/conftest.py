"""Real services for the tests: `cellsvm serve`, with its own Redis and worker, reached over HTTP."""

import glob
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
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
PATIENT = {"CELLSVM_LEASE_SECONDS": "60"}  # where no worker dies, a slow one must not be taken for dead


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def command_line(process):
    """Empty, once it is dead."""
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def comparable_file(model):
    """Two runs' files may differ only in the origin, which names the job, and in the members' seconds."""
    members = [member.model_copy(update={"seconds": 0.0}) for member in model.report.members]
    return replace(model, origin=None, report=model.report.model_copy(update={"members": members})).to_bytes()


class Server:
    def __init__(self, folder, *flags, **environment):
        self.data_dir = folder / "data"
        self._log = folder / "serve.log"
        self._gate = folder / "gate"
        self._command = [COMMAND, "serve", "--port", "0", "--data-dir", self.data_dir, *flags]
        gated = {"PYTHONPATH": str(Path(__file__).with_name("gate")), "TEST_GATE": str(self._gate)}
        brisk = {"CELLSVM_LEASE_SECONDS": "2", "CELLSVM_DRAIN_SECONDS": "1"}
        self._environment = ENVIRONMENT | gated | brisk | environment

    def start(self, *flags, is_disk_full=False):
        """On a full disk, no process can write a byte to any file. Its log then goes through a pipe."""
        command = [*self._command, *flags]
        if is_disk_full:
            command = ["bash", "-c", 'exec &> >(cat); ulimit -f 0; exec "$@"', "-", *command]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._environment)
        self.url = self.wait_for_line(r"serving at (\S+)")[1]
        self.http = httpx.Client(base_url=self.url + "/api/v1", timeout=120)
        wait_until(lambda: not self.living("cellsvm_worker.compiling"), seconds=280)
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

    def living(self, word):
        return [child for child in self.children() if re.search(word, command_line(child))]

    def child(self, word):
        """It waits for one that is being started again."""
        return wait_until(lambda: self.living(word))[0]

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

    def start_long_job(self, **fields):
        """Returns once it has begun. It would take hours."""
        random = np.random.default_rng(0)
        noise = pd.DataFrame(random.normal(size=(4000, 6))).add_prefix("x")
        noise["y"] = random.choice(["a", "b"], len(noise))
        config = {"search": "grid", "cells": "none", "loss": "hinge", "kernel": "gaussian"}
        config |= {"grid_size": 30, "folds": 50, "tol": 1e-9}
        job = self.post_train(noise, config, target="y", **fields).json()
        wait_until(lambda: self.attempts(job["id"]) or self.stored(f"outcomes/{job['id']}"))
        return job

    def workers(self):
        return self.living("cellsvm_worker$")

    @contextmanager
    def holding(self, pattern):
        """Whoever is about to store a matching key waits for the block's end. Yields a wait for the first."""

        def marks():
            return list(self._gate.parent.glob("held-*"))

        for mark in marks():
            mark.unlink()
        (draft := self._gate.with_suffix(".new")).write_text(pattern)
        draft.rename(self._gate)
        try:
            yield lambda: psutil.Process(int(wait_until(marks, 200)[0].name.removeprefix("held-")))
        finally:
            self._gate.unlink()

    def follow(self, submit, held_at, **awaited):
        """A new job's events. It is held at those keys until an event has the `awaited` fields."""
        with ExitStack() as gate:
            gate.enter_context(self.holding(held_at))
            with self.http.stream("GET", f"/jobs/{submit().json()['id']}/events") as response:
                assert response.headers["content-type"].startswith("text/event-stream")
                events = []
                for line in filter(lambda line: line.startswith("data:"), response.iter_lines()):
                    events.append(json.loads(line[5:]))
                    if awaited.items() <= events[-1].items():
                        gate.close()
        return events

    @contextmanager
    def paused_worker(self):
        """So that jobs stay queued. The launcher pauses too, or it would in time replace the worker."""
        paused = [psutil.Process(self.process.pid), *wait_until(self.workers)]
        for process in paused:
            process.suspend()
        try:
            yield
        finally:
            for process in reversed(paused):
                process.resume()

    def stored(self, pattern):
        """Path.glob would fail on a folder that is being removed."""
        return list(map(Path, glob.glob(f"{self.data_dir}/store/{pattern}")))  # noqa: PTH207

    def attempts(self, job_id):
        """Names such as fit_3.1, for the first attempt at that task."""
        return {path.name for path in self.stored(f"attempts/{job_id}/*")}

    def pid_in(self, job_id, attempt):
        """Of the worker that made the attempt, if there is one."""
        with suppress(FileNotFoundError):
            return json.loads((self.data_dir / "store/attempts" / job_id / attempt).read_text())["record"][
                "pid"
            ]
        return None

    def leftovers(self):
        return self.stored("work/*") + self.stored("drafts/*")

    def pieces(self, model_id):
        return self.stored(f"model-pieces/{model_id}/*")

    def wait_for_attempts(self, job_id, count):
        wait_until(lambda: len(self.attempts(job_id)) == count)

    def file_without_origin(self, ref):
        return comparable_file(Model.from_bytes(self.http.get(f"/models/{ref}/file").content))

    def predict(self, ref, rows, **query):
        return self.http.post(f"/models/{ref}/predict", json={"rows": rows}, params=query)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by every test that does it no harm."""
    server = Server(tmp_path_factory.mktemp("shared"), "--demo", "--max-body-size", "2MiB", **PATIENT).start()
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
    server = Server(
        tmp_path_factory.mktemp("fleet"), *flags, "--model-cache-size", "900kB", **PATIENT
    ).start()
    try:
        wait_until(lambda: len(server.http.get("/workers").json()["items"]) == 2)
        yield server
    finally:
        server.stop()
