import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellsvm_service.serving.model_cache import ModelCache
from cellsvm_worker.errors import StoreError
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage.models import Models
from cellsvm_worker.storage.names import Version
from cellsvm_worker.storage.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(WorkerSettings(store_url=tmp_path.as_uri()))


def test_of_racing_writers_exactly_one_wins(store, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        wins = list(pool.map(lambda writer: store.create("race/key", bytes([writer]) * 10_000), range(32)))
    assert sum(wins) == 1
    assert store.read("race/key") == bytes([wins.index(True)]) * 10_000
    assert list((tmp_path / "drafts").iterdir()) == []


def test_an_object_and_its_folders_are_synced_before_create_returns(store, tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    store.create("a/b/key", b"data")
    assert {(tmp_path / path).stat().st_ino for path in ("a/b/key", "a/b", "a", ".")} <= synced


@pytest.mark.parametrize(("data", "words"), [(b'{"format": 2, "record": {}}', "Upgrade"), (b"", "damaged")])
def test_a_record_that_cannot_be_read_says_why(store, data, words):
    store.create("record", data)
    with pytest.raises(StoreError, match=words):
        store.read_record("record", Version)


def test_drafts_are_swept_unless_they_are_held_or_brand_new(store, tmp_path):
    with store.draft() as held:
        for name in ("old", "new"):
            store.create(f"drafts/{name}", b"")
        for path in (held, tmp_path / "drafts" / "old"):
            os.utime(path, (0, 0))
        store.sweep_drafts()
        assert set(store.list_folder("drafts")) == {"new", held.name}


@pytest.mark.parametrize(("max_bytes", "keeps_both"), [(2**30, True), (1, False)])
def test_the_model_cache_holds_no_more_than_its_bytes(server, iris_model, max_bytes, keeps_both):
    async def fetch_in_turn():
        cache = ModelCache(Models(Store(WorkerSettings(data_dir=server.data_dir))), max_bytes)
        return [(await cache.get(ref)).model for ref in ("iris", "iris", "demo-iris", "iris")]

    first, again, _, last = asyncio.run(fetch_in_turn())
    assert again is first
    assert (last is first) == keeps_both
