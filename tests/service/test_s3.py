"""The store on S3: moto's server on loopback, with dummy keys."""

import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from moto.server import ThreadedMotoServer

from cellsvm.errors import Cancelled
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


def test_the_whole_service_runs_on_s3(s3, start_server, shops, in_one_process, eventually, tmp_path):
    flags = ["--store-url", "s3://bucket/service", "--large-job-rows", "2000", "--model-cache-size", "900kB"]
    server, config = start_server(*flags, **s3), {"cell_size": 600}
    job = server.train(shops, config, name="kinds", **ROLES)
    assert server.http.get("/models/kinds/file").content == in_one_process(shops, config, **ROLES)

    spec = {"kind": "predict", "dataset": job["dataset"], "model": "kinds@1"}
    scored = server.http.post("/jobs?wait=100", json=spec).json()
    online = server.http.post("/models/kinds/predict", content=shops).json()
    assert server.http.get(f"/jobs/{scored['id']}/result").json() == online

    for path in (f"/jobs/{scored['id']}", f"/datasets/{job['dataset']}", "/models/kinds"):
        assert server.http.delete(path).status_code == 204
    store, emptied = (
        store_at("service", tmp_path),
        ("work", "results", "dataset-tables", "model-files", "open-jobs"),
    )
    eventually(lambda: not any(map(store.list_folder, emptied)))
    assert not (server.data_dir / "store").exists()
