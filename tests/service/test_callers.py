"""Callers as they really are: slow, impatient, many at once, offering HTTP/2, or behind a proxy."""

import asyncio
import json
import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import uvicorn
from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from cellsvm_service.app import create_app
from cellsvm_service.edge import connections, limits
from cellsvm_worker.settings import Settings

MIB = 2**20
KEY = "k" * 24
PREDICT = "/models/iris/predict"
ROW = b'{"rows": [[5.1, 3.5, 1.4, 0.2]]}'


@pytest.fixture(scope="module")
def keyed(start_server, iris):
    server = start_server("--max-batch-size", "4MiB", CELLSVM_API_KEY=KEY)
    server.http.headers["Authorization"] = f"Bearer {KEY}"
    server.train(iris, {"C": 1, "gamma": 1}, target="species", name="iris")
    yield server
    assert "Traceback" not in server.log


def connect(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60)


def head(method, path, *lines):
    own = (f"{method} /api/v1{path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {KEY}")
    return "\r\n".join([*own, *lines, "", ""]).encode()


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_offer_of_http2_is_ignored_and_the_body_is_read(keyed, is_chunked):
    offer = (
        "Connection: Upgrade, HTTP2-Settings",
        "Upgrade: h2c",
        "HTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA",
    )
    length = "Transfer-Encoding: chunked" if is_chunked else f"Content-Length: {len(ROW)}"
    start = head("POST", PREDICT, *offer, length)
    body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(ROW), ROW) if is_chunked else ROW
    with connect(keyed) as connection:
        for parts in ([start + body], [start, body], [start[:70], start[70:] + body[:5], body[5:]]):
            for part in parts:
                connection.sendall(part)
                time.sleep(0.02)
            assert b'["setosa"]' in connection.recv(4096)
        connection.sendall((start + body) * 2 + head("GET", "/jobs", "Connection: close, Upgrade", offer[1]))
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 3


def test_senders_that_stall_with_all_the_room_hold_up_no_other_batch(keyed):
    body = ROW[:-2] + b" " * 3 * MIB + b"]}"
    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(keyed)) for _ in range(3)]
        for connection in stalled:
            connection.settimeout(10)
            connection.sendall(head("POST", PREDICT, f"Content-Length: {len(body)}") + body[:-1])
        assert keyed.http.post(PREDICT, content=body, timeout=10).json()["predictions"] == ["setosa"]
        for connection in stalled:
            connection.sendall(body[-1:])
            assert b'["setosa"]' in connection.recv(4096)


@pytest.mark.parametrize(("bytes_a_second", "is_refused"), [(0, True), (2**12, True), (2**14, False)])
def test_a_body_must_come_at_the_least_rate(monkeypatch, bytes_a_second, is_refused):
    seconds = [0]

    async def receive():
        await asyncio.sleep(0 if bytes_a_second else 60)
        seconds[0] += 1
        return {"body": bytes(bytes_a_second), "more_body": seconds[0] < 100}

    async def read():
        body = limits.MeteredBody(limits.BodyLimits(Settings()), "rows", receive)
        with suppress(HTTPException):
            while (await body())["more_body"]:
                pass

    monkeypatch.setattr(limits, "monotonic", lambda: seconds[0])
    monkeypatch.setattr(limits, "MOST_SECONDS_BEHIND", 30 if bytes_a_second else 0.01)
    asyncio.run(read())
    assert (seconds[0] < 100) == is_refused


def test_a_caller_that_reads_nothing_of_its_answer_is_dropped(monkeypatch):
    async def ask():
        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})
            for _ in range(64):
                await send({"type": "http.response.body", "body": bytes(MIB), "more_body": True})
            ended.set_result(await receive() and await receive())
            server.should_exit = True

        ended = asyncio.get_running_loop().create_future()
        config = uvicorn.Config(app, http=connections.BoundedProtocol, lifespan="off", log_config=None)
        server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
        with listener, socket.create_connection(listener.getsockname()) as connection:
            connection.sendall(head("GET", "/"))
            await asyncio.wait_for(server.serve([listener]), 60)
        return ended.result()

    monkeypatch.setattr(connections, "UNREAD_SECONDS", 0.01)
    assert asyncio.run(ask()) == {"type": "http.disconnect"}


def test_an_abandoned_download_leaves_nothing_behind(keyed, eventually):
    rows = b"sepal_length,sepal_width,petal_length,petal_width\n" + b"5.1,3.5,1.4,0.2\n" * 200_000
    spec = {"kind": "predict", "model": "iris", "outputs": ["probabilities", "scores"]}
    spec["dataset"] = keyed.http.post("/datasets", content=rows).json()["id"]
    job = keyed.http.post("/jobs?wait=100", json=spec).json()

    def pipes():
        with suppress(FileNotFoundError):
            return sum("pipe" in str(link.readlink()) for link in Path(f"/proc/{api.pid}/fd").iterdir())

    api = keyed.child("cellsvm_service")
    before = eventually(pipes) if Path("/proc").exists() else pytest.skip("It counts pipes in /proc.")
    for accept in ("text/csv", "application/json") * 2:
        with connect(keyed) as connection:
            connection.sendall(head("GET", f"/jobs/{job['id']}/result", f"Accept: {accept}"))
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
    eventually(lambda: pipes() == before, seconds=10)


def test_an_answer_that_would_be_too_large_is_refused_and_a_long_one_is_whole(keyed, refused):
    def infer(count, *outputs):
        tensor = {"name": "x", "shape": [count, 4], "datatype": "FP64", "data": [5, 3, 1, 0] * count}
        body = {"inputs": [tensor], "outputs": [{"name": name} for name in outputs]}
        return keyed.http.post(keyed.url + "/v2/models/iris/infer", json=body)

    rows = b"5,3,1,0\n" * 100_000
    refused(
        keyed.http.post(PREDICT + "?outputs=probabilities,scores", content=rows), 413, "at most 72,315 rows"
    )
    refused(infer(100_000), 413, "fewer outputs")
    answer = keyed.http.post(PREDICT + "?outputs=probabilities", content=rows).json()
    labels, shares = (
        output["data"] for output in infer(100_000, "predictions", "probabilities").json()["outputs"]
    )
    assert labels == answer["predictions"] == ["setosa"] * 100_000
    assert shares[-3:] == pytest.approx(answer["probabilities"][-1]) and len(shares) == 300_000


def test_a_prediction_waits_neither_for_uploads_nor_for_another_models_load(keyed, iris, tmp_path):
    slow, may_load = keyed.train(iris, {"C": 2, "gamma": 1}, target="species")["model"], threading.Event()
    app = create_app(Settings(data_dir=keyed.data_dir, redis_url=f"unix://{tmp_path}/none.sock"))

    async def ask():
        http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost/api/v1")
        async with app.router.lifespan_context(app), http:
            models, load = app.state.service.models, app.state.service.models.load
            models.load = lambda model, *rest: (model != slow or may_load.wait(60)) and load(model, *rest)
            # As many uploads would, these take every thread that the routes share.
            others = [asyncio.create_task(run_in_threadpool(may_load.wait, 60)) for _ in range(50)]
            others.append(asyncio.create_task(http.post(f"/models/{slow}/predict", content=ROW)))
            await asyncio.sleep(0.1)
            try:
                for body in (ROW, b"5.1,3.5,1.4,0.2\n"):
                    answer = await asyncio.wait_for(http.post(PREDICT, content=body), 30)
                    assert answer.json()["predictions"] == ["setosa"]
            finally:
                may_load.set()
            assert (await asyncio.gather(*others))[-1].status_code == 200

    asyncio.run(ask())


@pytest.fixture(scope="module")
def nginx(keyed, tmp_path_factory, eventually):
    """The manual's set-up, with ports and a certificate of the test's own."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or pytest.skip("It needs nginx.")
    folder = tmp_path_factory.mktemp("nginx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    site = re.search(r"```nginx\n(.*?)```", manual, re.S)[1].replace("/etc/ssl/cellsvm", str(folder))
    site = site.replace("listen 8443", f"listen 127.0.0.1:{port}").replace("http://127.0.0.1:8000", keyed.url)
    places = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f"http {{ access_log off; {places} {site} }}"
    )
    certify = (
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out certificate.pem -subj /CN=localhost"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    process = subprocess.Popen([program, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"])
    try:
        eventually((folder / "pid").exists, seconds=20)
        url, trust = (
            f"https://localhost:{port}",
            ssl.create_default_context(cafile=folder / "certificate.pem"),
        )
        headers = {"Authorization": f"Bearer {KEY}", "Origin": url}
        with httpx.Client(base_url=url + "/api/v1", headers=headers, verify=trust, timeout=60) as http:
            yield http
    finally:
        process.terminate()
        process.wait(10)


def test_behind_nginx_the_console_posts_and_other_sites_do_not(nginx, refused):
    for headers in ({}, {"Sec-Fetch-Site": "same-origin"}):
        assert nginx.post(PREDICT, content=ROW, headers=headers).json()["predictions"] == ["setosa"]
    refused(nginx.post(PREDICT, content=ROW, headers={"Origin": "https://pages.example"}), 403)
    other_port = {"Origin": "https://localhost:1", "Sec-Fetch-Site": "same-site"}
    refused(nginx.post(PREDICT, content=ROW, headers=other_port), 403)


def test_behind_nginx_large_uploads_pass_and_events_come_as_they_happen(keyed, nginx):
    rows = (b"1.5," + b"x" * 59 + b"\n") * 2**14
    for content in (b"a,b\n" + rows * 20, iter([b"a,b\n", *[rows] * 20])):
        assert nginx.post("/datasets", content=content).json()["rows"] == 20 * 2**14
    job = keyed.start_long_job()["id"]
    with nginx.stream("GET", f"/jobs/{job}/events") as events:
        statuses = (
            json.loads(line[5:])["status"] for line in events.iter_lines() if line.startswith("data:")
        )
        assert next(statuses) in ("queued", "running")
        nginx.post(f"/jobs/{job}/cancel").raise_for_status()
        assert list(statuses)[-1] == "cancelled"
