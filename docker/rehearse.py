"""`./run rehearse` builds the image, and then does what an operator would, by the steps in the manual.

It works on a copy of the checkout, as a Compose project of its own, and leaves only the images behind.
"""

import argparse
import io
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import compose as engines
import httpx
import numpy as np

ROOT = Path(__file__).parents[1]
PROJECT = "cellsvm-rehearsal"
EARLIER_COMMIT = "bb518f8"  # release 0.1.0
EARLIER_IMAGE = f"localhost/{PROJECT}-{EARLIER_COMMIT}"
STAND_INS = {
    "PYTHON_IMAGE": "localhost/cellsvm-stand-in-python",
    "VALKEY_IMAGE": "localhost/cellsvm-stand-in-valkey",
}
LARGE_ROWS = 60_000
IN_CELLS = {"kernel": "gaussian", "cells": "tree", "search": "grid", "grid_size": 3}
KILLED = 128 + 9
WORKER_MEMORY = 600 * 2**20


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def say(text):
    print(f"ok  {text}", flush=True)


def eventually(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.HTTPError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)


def table(rows, columns=6):
    """As an npy file, whose last column is the target."""
    X = np.random.default_rng(0).normal(size=(rows, columns)).astype(np.float32)
    np.save(file := io.BytesIO(), np.column_stack([X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]]))
    return file.getvalue()


class Operator:
    def __init__(self, engine, checkout):
        self.engine, self.checkout, self.folder = engine, checkout, checkout / "docker"
        self.program = engines.compose_program()
        self.by_the_manual("> .env")
        key = re.search("CELLSVM_API_KEY=(.*)", (self.folder / ".env").read_text())[1]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            os.environ["PUBLISH_AT"] = f"127.0.0.1:{listener.getsockname()[1]}"
        url, headers = f"http://{os.environ['PUBLISH_AT']}", {"Authorization": f"Bearer {key}"}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)

    def compose(self, *arguments, **variables):
        command = [*self.program, "--progress=quiet", *arguments]
        return output(*command, cwd=self.folder, env=os.environ | variables, stdin=subprocess.DEVNULL)

    def by_the_manual(self, words):
        """Runs the manual's command that has these words."""
        manual = (self.checkout / "docs" / "containers.md").read_text()
        line = next(line for line in manual.splitlines() if words in line and "`" not in line)
        line = line.replace("docker compose", " ".join([*self.program, "--progress=quiet"]))
        line = line.replace("~/", f"{self.checkout}/")
        output("sh", "-ec", line, cwd=self.folder, stdin=subprocess.DEVNULL)

    def inspect(self, service):
        containers = self.compose("ps", "--all", "--quiet", service).split()
        return json.loads(output(self.engine, "inspect", *containers))

    def up(self, *options, workers=2, **variables):
        """Returns the seconds until it was ready."""
        started = time.monotonic()
        self.compose(*options, "up", "--detach", "--no-build", f"--scale=worker={workers}", **variables)
        eventually(
            lambda: self.http.get("/readyz").is_success and len(self.get("/workers")["items"]) >= workers
        )
        return time.monotonic() - started

    def get(self, path):
        return self.http.get(f"/api/v1{path}").raise_for_status().json()

    def submit(self, name, content, config):
        upload = self.http.post("/api/v1/datasets", content=content).raise_for_status().json()
        job = {
            "dataset": upload["id"],
            "target": upload["columns"][-1]["name"],
            "name": name,
            "config": config,
        }
        return self.http.post("/api/v1/jobs", json=job).raise_for_status().json()["id"]

    def ended(self, job, status="succeeded"):
        record = eventually(lambda: (now := self.get(f"/jobs/{job}"))["finished"] and now)
        assert record["status"] == status, record
        return record

    def is_under_way(self, job, progress):
        record = self.get(f"/jobs/{job}")
        assert not record["finished"], f"The job ended before it could be disturbed: {record}"
        return (record["progress"] or 0) >= progress

    def predict(self, name):
        rows = [[0.8, 1, 1, 0, 0, 0], [-0.8, 1, -1, 0, 0, 0]]
        answer = self.http.post(f"/api/v1/models/{name}/predict", json={"rows": rows}).raise_for_status()
        assert np.allclose(answer.json()["predictions"], [2, -2], atol=0.5), answer.text
        return answer.json()["predictions"]

    def crash(self, service):
        """From within, since an engine does not restart what it was told to kill."""
        container = self.inspect(service)[0]
        kill = "kill -9 $(cat /proc/1/task/1/children)"
        subprocess.run([self.engine, "exec", container["Id"], "sh", "-c", kill], capture_output=True)
        return container

    def has_restarted(self, container):
        (now,) = json.loads(output(self.engine, "inspect", container["Id"]))
        return now["State"]["Running"] and now["State"]["StartedAt"] != container["State"]["StartedAt"]


def start(operator):
    say(f"ready {operator.up():.1f} s after `up`, with two workers")
    operator.compose("up", "--detach", "--no-recreate", "--scale=worker=2", "--wait")
    say("every container is healthy")
    assert operator.http.get("/api/v1/models", headers={"Authorization": ""}).status_code == 401
    for service in ("valkey", "worker"):
        assert not any(any(each["NetworkSettings"]["Ports"].values()) for each in operator.inspect(service))
    refusal = operator.compose("exec", "-T", "valkey", "env", "-u", "REDISCLI_AUTH", "valkey-cli", "ping")
    assert "NOAUTH" in refusal, refusal
    for service in ("api", "worker", "valkey"):
        status = operator.compose("exec", "-T", service, "cat", "/proc/self/status", "/proc/mounts")
        assert re.search(r"Uid:\t[1-9].*CapBnd:\t0+\n.*NoNewPrivs:\t1.* / \w+ ro,", status, re.S), status
    say("a call with no key is refused; only the API is published; none has root or can write its image")


def train_on_both_workers(operator):
    job = operator.submit("calm", table(LARGE_ROWS), IN_CELLS)
    eventually(lambda: [worker["job"] for worker in operator.get("/workers")["items"]] == [job, job])
    operator.ended(job)
    operator.ended(operator.submit("default", table(1000), {}))
    operator.predict("default")
    logs = operator.compose("logs")
    assert "compiling" not in logs and "Traceback" not in logs, logs
    assert not any(secret in logs for secret in re.findall("=(.+)", (operator.folder / ".env").read_text()))
    say("both workers trained one job, the published port predicts, and nothing was compiled")


def crash_during_jobs(operator):
    for service in ("worker", "api", "valkey"):
        job = operator.submit(service, table(LARGE_ROWS), IN_CELLS)
        eventually(lambda job=job: operator.is_under_way(job, 0.25))
        container = operator.crash(service)
        eventually(lambda container=container: operator.has_restarted(container))
        operator.ended(job)
        assert operator.predict(service) == operator.predict("calm")
        assert len(operator.get(f"/models/{service}/versions")["items"]) == 1
        say(f"{service} was killed during a job and came back, and the job gave the same model")


def down_and_up(operator):
    before = operator.predict("calm")
    operator.compose("stop", "valkey")  # the others must stop in good order even so
    operator.compose("stop")
    codes = [each["State"]["ExitCode"] for service in ("api", "worker") for each in operator.inspect(service)]
    assert KILLED not in codes, codes
    operator.compose("down")
    seconds = operator.up()
    assert operator.predict("calm") == before
    say(f"the same predictions after `down` and `up`; ready in {seconds:.1f} s")


def back_up_and_restore(operator):
    before = operator.predict("calm"), operator.get("/datasets")
    operator.by_the_manual("compose stop")
    operator.by_the_manual("tar -C /data -cz")
    operator.by_the_manual("compose start")
    eventually(lambda: operator.predict("calm"))
    operator.compose("down", "--volumes")
    operator.by_the_manual("tar -C /data -xz")
    operator.up()
    assert (operator.predict("calm"), operator.get("/datasets")) == before
    operator.ended(operator.submit("restored", table(300), {}))
    say("a backup was restored into new volumes, which predict the same and train")


def train_within_limits(operator):
    operator.compose("down")
    operator.up(workers=1, WORKER_CPUS="1", WORKER_MEMORY=str(WORKER_MEMORY))
    (worker,) = eventually(lambda: len(listed := operator.get("/workers")["items"]) == 1 and listed)
    assert worker["threads"] == 1 and worker["devices"][0]["memory_bytes"] < WORKER_MEMORY, worker
    (container,) = operator.inspect("worker")
    # With room, 8000 rows are one cell, whose kernel matrices alone would pass the limit.
    for name, rows, config in [
        ("radial", 8000, {"kernel": "gaussian"}),
        ("small", 8000, {}),
        ("large", LARGE_ROWS, {}),
    ]:
        operator.ended(operator.submit(name, table(rows), config))
        operator.predict(name)
    for rows, columns in [(20_000, 1500), (LARGE_ROWS, 600)]:
        refused = operator.ended(operator.submit("huge", table(rows, columns), {}), "failed")
        assert "MB is free" in refused["error"], refused
    assert not operator.has_restarted(container), "The worker was killed for its memory."
    say(f"with 1 CPU and {WORKER_MEMORY >> 20} MiB, what fits trains, and else: {refused['error']}")


def upgrade(operator):
    """Both volumes are the earlier release's, with tasks in Valkey's queues."""
    operator.compose("down", "--volumes")
    images = {service: {"image": EARLIER_IMAGE} for service in ("api", "worker")}
    (operator.folder / "earlier.json").write_text(json.dumps({"services": images}))
    operator.up("--file=compose.yaml", "--file=earlier.json")
    assert {worker["version"] for worker in operator.get("/workers")["items"]} == {"0.1.0"}
    operator.ended(operator.submit("old", table(1000), {}))
    before = operator.predict("old")
    jobs = [operator.submit("interrupted", table(LARGE_ROWS), IN_CELLS)]
    eventually(lambda: operator.is_under_way(jobs[0], 0.25))
    operator.compose("stop", "worker")
    jobs.append(operator.submit("queued", table(1000), {}))
    assert all(operator.is_under_way(job, 0) for job in jobs)

    operator.up()
    assert EARLIER_IMAGE not in operator.inspect("api")[0]["Config"]["Image"]
    assert np.allclose(operator.predict("old"), before, rtol=1e-4)
    for job in jobs:
        operator.predict(operator.ended(job)["model"])
    assert "compiling" not in operator.compose("logs")
    say("on the volumes of release 0.1.0, its model predicts the same and its unfinished jobs finish")


STEPS = [
    start,
    train_on_both_workers,
    crash_during_jobs,
    down_and_up,
    back_up_and_restore,
    train_within_limits,
    upgrade,
]


def operate(engine, checkout):
    with engines.reachable(engine):
        operator = Operator(engine, checkout)
        try:
            for step in STEPS:
                step(operator)
        except BaseException:
            lines = operator.compose("logs", "--tail=300", "api", "worker").splitlines()
            print(*(line for line in lines if '"GET ' not in line), sep="\n", file=sys.stderr)
            raise
        finally:
            operator.compose("down", "--volumes", "--timeout=1")


def build(engine, checkout, with_cuda):
    options = ["--profile=gpu"] if with_cuda else []
    unused = {name: secrets.token_hex() for name in ("CELLSVM_API_KEY", "VALKEY_PASSWORD")}
    command = [sys.executable, checkout / "docker" / "compose.py", *options, "build"]
    subprocess.run(command, check=True, env=os.environ | unused)
    if not engines.succeeds(engine, "image", "inspect", EARLIER_IMAGE):
        (earlier := checkout.with_name("earlier")).mkdir()
        output("sh", "-ec", f'git archive {EARLIER_COMMIT} | tar -C "$0" -x', earlier, cwd=ROOT)
        if base := os.environ.get("PYTHON_IMAGE"):
            recipe = earlier / "docker" / "Dockerfile"
            recipe.write_text(re.sub(r"FROM python:\S+", f"FROM {base}", recipe.read_text()))
        engines.build_image(engine, EARLIER_IMAGE, earlier, {})
    for service in ["worker", "gpu-worker"] if with_cuda else ["worker"]:
        size = int(output(engine, "image", "inspect", "--format={{.Size}}", f"{PROJECT}-{service}"))
        say(f"{output(engine, '--version')} built the image of {service}: {size / 1e6:,.0f} MB")


def copy_checkout(checkout):
    """Without what git ignores, such as a real deployment's secrets and settings."""
    for name in output(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).splitlines():
        if (ROOT / name).exists():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, checkout / name)


def main():
    parser = argparse.ArgumentParser(prog="./run rehearse", description=__doc__)
    parser.add_argument("--stand-ins", action="store_true", help="make base images, and pull none")
    parser.add_argument("--cuda", action="store_true", help="build the CUDA image too")
    parser.add_argument("--built", type=Path, help=argparse.SUPPRESS)
    options, engine = parser.parse_args(), engines.choose_engine()
    if options.built:
        return operate(engine, options.built)

    for name in [
        name for name in os.environ if name.startswith(("CELLSVM_", "COMPOSE_", "WORKER_", "VALKEY_P"))
    ]:
        del os.environ[name]  # they would win over the rehearsal's own
    os.environ["COMPOSE_PROJECT_NAME"] = PROJECT
    if options.stand_ins:
        os.environ |= STAND_INS
        if not engines.succeeds(engine, "image", "inspect", *STAND_INS.values()):
            subprocess.run([ROOT / "docker" / "stand-ins", engine], check=True)
    # Podman as root would add its bridges and firewall rules to the machine's own network.
    own_network = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    is_isolated = engine == "podman" and os.geteuid() == 0
    valkey = os.environ.get("VALKEY_IMAGE", "docker.io/valkey/valkey:9")
    if is_isolated and not engines.succeeds(engine, "image", "inspect", valkey):
        output(engine, "pull", valkey)
    with tempfile.TemporaryDirectory() as scratch:
        copy_checkout(checkout := Path(scratch, "checkout"))
        build(engine, checkout, options.cuda)
        command = [*(own_network if is_isolated else []), sys.executable, __file__, f"--built={checkout}"]
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main())
