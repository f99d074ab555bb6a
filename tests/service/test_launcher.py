import json
import re
import shlex
import signal
import stat
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from redis import Redis

from cellsvm_service.launcher.redis_server import redis_command
from cellsvm_worker.errors import StartError
from cellsvm_worker.scheduling.broker import Broker
from cellsvm_worker.settings import WorkerSettings


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_demo_prints_a_curl_line_that_works(server):
    _, url, _, body = shlex.split(server.wait_for_line("curl .*")[0])
    assert httpx.post(url, content=body).json()["predictions"] == ["setosa"]
    assert int(server.wait_for_line(r"right about (\d+) of 30")[1]) >= 27


def test_a_start_logs_no_failed_probes_of_its_own(server):
    assert "/readyz 503" not in server.log.partition("cellsvm is serving")[0]


def test_the_readme_shows_the_answer_that_its_request_gets(server):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    _, url, _, body = shlex.split(re.search(r"^curl .*demo-iris.*", readme, re.M)[0])
    shown = json.loads(re.search(r"```json\n(.*?)```", readme, re.S)[1])
    answer = httpx.post(url.replace("http://127.0.0.1:8000", server.url), content=body).json()
    close = [pytest.approx(row, abs=0.01) for row in shown["probabilities"]]
    assert answer == shown | {"model": answer["model"], "probabilities": close}


def test_data_and_redis_are_private(server):
    for path in (server.data_dir, server.data_dir / "store", server.data_dir / "redis"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert server.child("(redis|valkey)-server").net_connections("inet") == []


def test_a_busy_port_or_data_folder_is_named(server, cellsvm):
    port = httpx.URL(server.url).port
    busy_port = cellsvm("serve", "--port", port, "--data-dir", "data")
    assert (busy_port.returncode, f"Port {port} is already in use" in busy_port.stderr) == (1, True)
    busy_folder = cellsvm("serve", "--port", 0, "--data-dir", server.data_dir)
    assert (busy_folder.returncode, "Another `cellsvm serve`" in busy_folder.stderr) == (1, True)


def test_a_redis_that_does_not_answer_is_named_without_its_password(cellsvm, tmp_path):
    url = f"unix://:hunter2@{tmp_path}/none.sock"
    for command in (["serve", "--port", 0], ["worker"]):
        result = cellsvm(*command, "--data-dir", "data", CELLSVM_REDIS_URL=url)
        assert result.returncode == 1
        assert "Redis does not answer" in result.stderr
        assert "hunter2" not in result.stderr


def test_an_old_redis_is_passed_over_on_the_path_and_refused_at_a_url(tmp_path, monkeypatch):
    versions = ("6.0.16", "6.2.0", "10.0.1")
    for version in versions:
        (tmp_path / version).mkdir()
        (program := tmp_path / version / "redis-server").write_text(
            f"#!/bin/sh\necho Redis server v={version}"
        )
        program.chmod(0o700)
    for path, taken in [(versions, "6.2.0"), (versions[::2], "10.0.1")]:
        monkeypatch.setenv("PATH", ":".join(str(tmp_path / version) for version in path))
        assert redis_command(tmp_path, tmp_path / "socket")[0] == str(tmp_path / taken / "redis-server")
    monkeypatch.setattr(Redis, "info", lambda *_: {"redis_version": "6.0.16"})
    with pytest.raises(StartError, match=r"Redis 6\.0\.16\. Use 6\.2"):
        Broker(WorkerSettings(redis_url=f"unix://{tmp_path}/none.sock")).require_connection()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_no_process_is_left_behind(start_server, eventually, number):
    server = start_server()
    server.start_long_job()
    children = server.children()
    socket_folder = Path(server.child("cellsvm-cleanup").cmdline()[-1])
    assert len(children) == 4

    assert server.stop(number) == (-number if number == signal.SIGKILL else 0)
    eventually(lambda: all(map(is_gone, children)))
    assert not socket_folder.exists()
    assert "Traceback" not in server.log


def test_a_worker_started_by_hand_takes_jobs(start_server, cellsvm, iris):
    server = start_server("--workers", "0")
    redis_url = server.child("cellsvm_service").environ()["CELLSVM_REDIS_URL"]
    worker = cellsvm("worker", "--data-dir", server.data_dir, background=True, CELLSVM_REDIS_URL=redis_url)
    try:
        assert server.train(iris, target="species")["model"]
    finally:
        worker.terminate()
    assert worker.wait(30) == 0


def test_the_committed_specification_is_current(server):
    committed = json.loads((Path(__file__).parents[2] / "openapi" / "openapi.json").read_text())
    assert httpx.get(server.url + "/openapi.json").json() == committed, (
        "Run: .venv/bin/python -m cellsvm_service.specification > openapi/openapi.json"
    )
