"""No Docker engine is needed: the files are validated, and their commands run as plain processes."""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rattler
from platformdirs import user_cache_path
from redis import AuthenticationError, Redis

from cellsvm.core.lazy_records import ByteSource
from cellsvm.errors import LimitError
from cellsvm_schema.reading import Reading
from cellsvm_schema.roles import Roles
from cellsvm_worker.scheduling import surveying
from cellsvm_worker.storage.stored_table import StoredTable

DOCKER = Path(__file__).parents[2] / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text()
BIN = Path(sys.executable).parent
SECRETS = {"CELLSVM_API_KEY": "key-of-this-test", "VALKEY_PASSWORD": "password0of0this0test"}


@pytest.fixture(scope="module")
def tools():
    """A folder with conda-forge's Compose and Valkey."""
    prefix = user_cache_path("cellsvm") / "deployment-tools"

    async def install():
        wanted, platform = ["docker-compose", "valkey-server>=9,<10"], rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=platform)
        await rattler.install(packages, prefix, show_progress=False)

    if not (prefix / "complete").exists():
        asyncio.run(install())
        (prefix / "complete").touch()
    return prefix / "bin"


@pytest.fixture(scope="module")
def compose_config(tools, tmp_path_factory):
    copy = shutil.copy(DOCKER / "compose.yaml", tmp_path_factory.mktemp("docker"))  # away from any .env
    command = [tools / "docker-compose", "--file", copy, "--profile", "gpu", "config", "--format", "json"]
    return lambda variables: subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(compose_config):
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.replace("$$", "$"))["services"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Stack:
    """Stands in for Docker's network and volumes, with loopback ports and folders."""

    def __init__(self, services, tools, folder):
        self.services, self.folder, self.containers = services, folder, []
        self.valkey_port = free_port()
        self.path = os.pathsep.join(map(str, (DOCKER, BIN, tools, os.defpath)))
        for name in ("data/store", "valkey"):
            (folder / name).mkdir(parents=True, exist_ok=True)

    def start(self, name):
        return self.containers.append(Container(self, name)) or self.containers[-1]

    def stop(self):
        for container in reversed(self.containers):
            container.stop()


class Container:
    def __init__(self, stack, name):
        self.service = stack.services[name]
        self.port = free_port()
        own = stack.folder / f"container-{len(stack.containers)}"
        own.mkdir()
        self.log = own / "log"

        def local(text):
            places = {"/data": stack.folder / "data", "/tmp": own, "0.0.0.0": "127.0.0.1"}
            places["valkey:6379"] = f"127.0.0.1:{stack.valkey_port}"
            return re.sub("|".join(map(re.escape, places)), lambda found: str(places[found[0]]), text)

        image = dict(pair.split("=") for pair in shlex.split(re.findall(r"^ENV (.*)", DOCKERFILE, re.M)[-1]))
        self.environment = {key: local(value) for key, value in (image | self.service["environment"]).items()}
        self.environment |= {"PATH": stack.path, "TMPDIR": str(own), "CELLSVM_PORT": str(self.port)}
        command = [local(word) for word in self.service["command"]]
        self.check = self.service["healthcheck"]["test"][1:]
        if name == "valkey":
            command += ["--bind", "127.0.0.1", "--port", str(stack.valkey_port)]
            self.check = [*self.check, "-p", str(stack.valkey_port)]
        with self.log.open("w") as log:
            folder = stack.folder / "valkey" if name == "valkey" else own
            self.process = subprocess.Popen(command, cwd=folder, env=self.environment, stdout=log, stderr=log)

    def is_healthy(self):
        return subprocess.run(self.check, env=self.environment, capture_output=True).returncode == 0

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.is_healthy()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


@pytest.fixture
def stack(services, tools, tmp_path):
    stack = Stack(services, tools, tmp_path)
    yield stack
    stack.stop()


def test_the_dockerfile_passes_hadolint_and_ends_as_a_user_who_is_not_root():
    result = subprocess.run([BIN / "hadolint", DOCKER / "Dockerfile"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE.rpartition("\nFROM ")[2], re.M)[-1]) > 0


@pytest.mark.parametrize("missing", SECRETS)
def test_there_is_no_default_secret(compose_config, missing):
    result = compose_config(SECRETS | {missing: ""})
    assert result.returncode != 0
    assert missing in result.stderr


def test_only_the_api_is_published_and_all_is_kept_running(services):
    published = {
        name: service["ports"][0]["host_ip"] for name, service in services.items() if "ports" in service
    }
    assert published == {"api": "127.0.0.1"}
    assert all(service["restart"] and service["healthcheck"]["test"] for service in services.values())
    assert not any("container_name" in service for service in services.values())  # it forbids --scale
    assert [name for name, service in services.items() if service.get("profiles") == ["gpu"]] == [
        "gpu-worker"
    ]
    assert services["gpu-worker"]["build"]["args"] == {"EXTRAS": "cuda", "PYTHON_IMAGE": "python:3.14-slim"}
    assert services["valkey"]["image"] == "valkey/valkey:9"


def test_a_container_keeps_what_it_compiled_until_its_image_changes(tmp_path):
    def start(built):
        (tmp_path / "built").write_text(built)
        environment = {"PATH": f"{DOCKER}:{os.defpath}", "TMPDIR": str(tmp_path)}
        command = ["cellsvm-start", tmp_path, "sh", "-c", 'cd "$NUMBA_CACHE_DIR" && ls && touch kernel']
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    assert [start("first"), start("first"), start("second")] == ["", "kernel\n", ""]


def test_a_table_that_would_get_a_worker_killed_is_refused_before_it_is_read(monkeypatch, tmp_path):
    columns = {f"x{number}": np.zeros(400_000) for number in range(5)}  # 16 MB
    pq.write_table(pa.table(columns), tmp_path / "table", row_group_size=10_000)
    table = StoredTable(ByteSource.at(tmp_path / "table"), Reading())
    monkeypatch.setattr(surveying, "free_memory", lambda: 20e6)
    surveying.require_room(table, Roles(), surveying.SAMPLE_ROWS)
    with pytest.raises(
        LimitError, match=r"400,000 rows of 5 columns needs about 2[67] MB, but 20 MB is free"
    ):
        surveying.require_room(table, Roles(), table.rows)


def test_the_compose_files_commands_make_one_service(stack, iris, eventually):
    valkey = stack.start("valkey")
    eventually(valkey.is_up)
    with pytest.raises(AuthenticationError):
        Redis("127.0.0.1", stack.valkey_port).ping()
    apis, workers = [stack.start("api") for _ in range(2)], [stack.start("worker") for _ in range(2)]
    for container in apis + workers:
        eventually(container.is_up, seconds=280)
    key = {"Authorization": f"Bearer {SECRETS['CELLSVM_API_KEY']}"}
    first, second = (
        httpx.Client(base_url=f"http://127.0.0.1:{api.port}", headers=key, timeout=120) for api in apis
    )

    assert first.get("/api/v1/models", headers={"Authorization": ""}).status_code == 401
    eventually(lambda: len(first.get("/api/v1/workers").json()["items"]) == 2)
    form = {"files": {"file": iris.to_csv(index=False)}, "data": {"target": "species", "name": "iris"}}
    assert first.post("/api/v1/train?wait=100", **form).json()["status"] == "succeeded"
    for api in (first, second, second):
        answer = api.post("/api/v1/models/iris/predict", json={"rows": [[5.1, 3.5, 1.4, 0.2]]})
        assert answer.json()["predictions"] == ["setosa"]
    counted = (
        'cellsvm_request_seconds_count{method="POST",route="/api/v1/models/{ref}/predict",status="200"} 3.0'
    )
    eventually(lambda: all(counted in api.get("/metrics").text for api in (first, second)))

    processes = [psutil.Process(container.process.pid) for container in stack.containers]
    seen = " ".join(word for process in processes for word in process.cmdline())
    assert workers[0].stop() == workers[1].stop() == 0
    assert not workers[0].is_healthy()

    # Valkey keeps its data through a crash, and meanwhile the API goes on.
    valkey.process.kill()
    valkey.process.wait()
    assert not valkey.is_healthy()
    assert apis[0].is_healthy()
    assert 'cellsvm_up{part="redis"} 0.0' in first.get("/metrics").text
    eventually(stack.start("valkey").is_up)
    eventually(lambda: counted in first.get("/metrics").text)

    assert apis[0].stop() == 0
    assert not apis[0].is_healthy()
    seen += "".join(container.log.read_text() for container in stack.containers)
    assert [secret for secret in SECRETS.values() if secret in seen] == []
