"""The store on S3: moto's server on loopback, with dummy keys."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from moto.server import ThreadedMotoServer

from cellsvm.errors import Cancelled
from cellsvm_worker.errors import StartError, StoreError
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage import store as store_module
from cellsvm_worker.storage.store import Store

ROLES = {"target": "kind", "ignore": "size"}


@pytest.fixture(scope="module")
def s3():
    """Sets the variables that lead to it, and no others of their kind."""
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    httpx.put(f"{endpoint}/bucket", trust_env=False).raise_for_status()
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables
    moto.stop()


def store_at(prefix, folder):
    return Store(WorkerSettings(store_url=f"s3://bucket/{prefix}", data_dir=folder))


def test_of_racing_writers_exactly_one_wins(s3, tmp_path):
    store = store_at("race", tmp_path)
    with ThreadPoolExecutor(4) as pool:
        wins = list(pool.map(lambda writer: store.create("key", bytes([writer]) * 100), range(8)))
    assert store.read("key") == bytes([wins.index(True)]) * 100 and sum(wins) == 1


def test_a_large_object_goes_up_in_parts_and_appears_only_whole(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "UPLOAD_BYTES", 5 * 2**20)  # the least that S3 allows
    store, chunks = store_at("parts", tmp_path), [bytes([number]) * 2**20 for number in range(12)]

    def interrupted():
        yield from chunks
        raise Cancelled

    with pytest.raises(Cancelled):
        store.create("key", interrupted())
    assert store.size("key") is None
    assert store.create("key", chunks) and not store.create("key", chunks[::-1])
    assert store.read("key") == b"".join(chunks)
    assert list(map(bytes, store.source("key", "It").read([(0, 1), (11 * 2**20 - 1, 11 * 2**20 + 1)]))) == [
        b"\0",
        b"\x0a\x0b",
    ]


@pytest.fixture
def quirky(s3, monkeypatch):
    """A server on loopback that speaks just enough S3, with faults that a test can switch on."""

    class Quirky(BaseHTTPRequestHandler):
        conflicts, pause, is_conditional = 0, 0, True

        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(4 * self.pause)
            Quirky.conflicts -= 1
            status = 409 if self.conflicts >= 0 else 412 if self.is_conditional and self.path in held else 200
            if status == 200:
                held[self.path] = body
            self.begin(status)

        def do_HEAD(self):
            self.begin(200 if self.path in held else 404, len(held.get(self.path, b"")))

        def do_GET(self):
            self.do_HEAD()
            body = held.get(self.path, b"")
            for start in range(0, len(body), 2**16):
                time.sleep(self.pause)
                self.wfile.write(body[start : start + 2**16])

        def do_POST(self):
            key = re.search("<Key>(.*)</Key>", self.rfile.read(int(self.headers["Content-Length"])).decode())
            del held[f"/bucket/{key[1]}"]
            self.begin(200, len(body := f"<DeleteResult><Deleted>{key[0]}</Deleted></DeleteResult>".encode()))
            self.wfile.write(body)

        def begin(self, status, size=0):
            self.send_response(status)
            self.send_header("Content-Length", size)
            self.send_header("ETag", '"1"')
            self.send_header("Last-Modified", self.date_time_string(0))
            self.end_headers()

    held = {}
    with ThreadingHTTPServer(("127.0.0.1", 0), Quirky) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield Quirky
        server.shutdown()


def test_a_conflict_is_tried_again_and_never_loses_what_is_moved(quirky, tmp_path):
    store = store_at("conflicts", tmp_path)
    store.create("first", b"record")
    quirky.conflicts = 2
    assert store.move("first", "second") and store.read("second") == b"record"
    quirky.conflicts = 100
    with pytest.raises(StoreError, match="conflict"):
        store.move("second", "third")
    assert store.read("second") == b"record"


def test_a_server_that_ignores_conditions_is_refused(quirky, tmp_path):
    store_at("probe", tmp_path).require_conditional_writes()
    quirky.is_conditional = False
    with pytest.raises(StartError, match="If-None-Match"):
        store_at("probe", tmp_path).require_conditional_writes()


def test_a_slow_transfer_may_outlast_the_limit_on_silence(quirky, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "STALL_SECONDS", 1)
    monkeypatch.setattr(store_module, "RETRIES", 0)
    store, content, quirky.pause = store_at("slow", tmp_path), bytes(2**18), 0.3
    assert store.create("key", content) and b"".join(store.stream("key")) == content
    quirky.pause = 1.5
    with pytest.raises(StoreError):
        store.read("key")


def test_the_whole_service_runs_on_s3(s3, start_server, shops, in_one_process, eventually, tmp_path):
    flags = ["--store-url", "s3://bucket/service", "--large-job-rows", "2000", "--model-cache-size", "900kB"]
    server, config = start_server(*flags, **s3), {"cell_size": 600}
    job = server.train(shops, config, name="kinds", **ROLES)
    assert server.file_without_origin("kinds") == in_one_process(shops, config, **ROLES)

    spec = {"kind": "predict", "dataset": job["dataset"], "model": "kinds@1"}
    scored = server.http.post("/jobs?wait=100", json=spec).json()
    online = server.http.post("/models/kinds/predict", content=shops).json()
    assert server.http.get(f"/jobs/{scored['id']}/result").json() == online

    server.http.put("/models/kinds/aliases/live", json={"version": 1})
    again = server.http.post(
        "/models/kinds/retrain?wait=100", content=shops[: shops.index(b"\n", 5000)]
    ).json()
    assert again["status"] == "succeeded" and again["rows"] > job["rows"]
    server.http.put("/models/kinds/aliases/live", json={"version": 2})
    assert server.http.post("/models/kinds/aliases/live/rollback").json()["version"] == 1
    assert server.http.get(f"/datasets/{again['dataset']}/file").content.startswith(b"PAR1")
    for path in ("/models/kinds/aliases/live", "/models/kinds@2", f"/datasets/{again['dataset']}"):
        assert server.http.delete(path).status_code == 204
    for path in (f"/jobs/{scored['id']}", f"/datasets/{job['dataset']}", "/models/kinds"):
        assert server.http.delete(path).status_code == 204
    store, emptied = (
        store_at("service", tmp_path),
        ("work", "results", "dataset-tables", "model-files", "model-pieces", "open-jobs"),
    )
    eventually(lambda: not any(map(store.list_folder, emptied)))
    assert not (server.data_dir / "store").exists()
