import asyncio
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

from cellsvm.table import read_table
from cellsvm_schema.names import new_id
from cellsvm_service.serving.model_cache import ModelCache
from cellsvm_worker.errors import Damaged, StoreError
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage.checksums import sealed
from cellsvm_worker.storage.datasets import Datasets, Upload
from cellsvm_worker.storage.models import Models
from cellsvm_worker.storage.names import Names, Version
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


@pytest.mark.parametrize(
    ("data", "words"), [(sealed(b'{"format": 3, "record": {}}'), "Upgrade"), (b"", "damaged")]
)
def test_a_record_that_cannot_be_read_says_why(store, data, words):
    store.create("record", data)
    with pytest.raises(StoreError, match=words):
        store.read_record("record", Version)


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def test_every_flipped_bit_of_a_record_is_noticed(store, tmp_path):
    store.create_record("record", Version(model="model_1"))
    content = store.read("record")
    for bit in range(8 * len(content)):
        (tmp_path / "record").write_bytes(flipped(content, bit))
        with pytest.raises(Damaged):
            store.read_record("record", Version)


@pytest.mark.parametrize("is_of_format_1", [False, True])
def test_a_flipped_bit_of_a_table_never_reaches_the_parser(store, tmp_path, is_of_format_1):
    random, datasets = np.random.default_rng(0), Datasets(store)
    table = read_table(b"x\n" + b"".join(b"%r\n" % value for value in random.normal(size=20_000).tolist()))
    with datasets.draft(Upload(None, b"", [table])) as draft:
        dataset = datasets.add(new_id("dataset"), draft)
    path = tmp_path / "dataset-tables" / f"{dataset.id}.parquet"
    if is_of_format_1:
        path.with_suffix(".checksums").unlink()
        assert datasets.table(dataset.id, dataset.reading).read().equals(table)
        datasets.sweep(timedelta(0), set())
    assert datasets.table(dataset.id, dataset.reading).read().equals(table)
    content = path.read_bytes()
    anywhere, in_footer = random.integers(8 * len(content), size=100), -random.integers(1, 2000, size=100)
    for bit in (*anywhere, *in_footer):
        path.write_bytes(flipped(content, bit))
        with pytest.raises(Damaged, match=f"{dataset.id}.*checksum"):
            datasets.table(dataset.id, dataset.reading).read()


def test_locks_are_taken_as_nfs_requires(store, tmp_path, monkeypatch):
    allowed = {fcntl.LOCK_SH: (os.O_RDONLY, os.O_RDWR), fcntl.LOCK_EX: (os.O_WRONLY, os.O_RDWR)}
    granted = []

    def flock(file, kind):
        granted.append(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE in allowed[kind & ~fcntl.LOCK_NB])

    monkeypatch.setattr(fcntl, "flock", flock)
    with store.draft() as held:
        os.utime(held, (0, 0))
        store.sweep_drafts()
    assert granted == [True] * 2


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


def test_a_name_passes_over_its_deleted_versions_without_reading_them_again(server, iris_model, tmp_path):
    store = Store(WorkerSettings(data_dir=tmp_path))
    models, names = Models(store), Names(store)
    model, _ = Models(Store(WorkerSettings(data_dir=server.data_dir))).load(iris_model, 2**30)
    for model_id in (oldest := new_id("model"), late := new_id("model")):
        models.file(model_id).put_whole([model.to_bytes()])
    models.publish(oldest, "many")
    names.claim_version("many", late)  # and not yet published
    for _ in range(50):
        names.claim_version("many", new_id("model"))
    assert models.resolve("many").id == oldest
    read, reads = store.read, []
    store.read = lambda key: reads.append(key) or read(key)
    assert models.resolve("many").id == oldest and 0 < len(reads) < 10
    store.create_record(f"models/{late}", models.get(oldest).model_copy(update={"id": late, "version": 2}))
    assert models.resolve("many").id == late
