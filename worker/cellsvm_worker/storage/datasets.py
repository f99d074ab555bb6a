"""Stored data sets: the table as Parquet, then the record that makes it visible."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cellsvm.core.control import Control
from cellsvm.core.lazy_records import ByteSource
from cellsvm.table.content import CHUNK_BYTES, Content, sha256_of
from cellsvm.table.describe import Description
from cellsvm.table.stored import write_parquet
from cellsvm_schema.reading import Reading
from cellsvm_schema.resources import Dataset
from cellsvm_worker.errors import Damaged, NotFound
from cellsvm_worker.storage.catalogue import Catalogue
from cellsvm_worker.storage.checksums import block_sums, verified
from cellsvm_worker.storage.idempotency import Ticket
from cellsvm_worker.storage.store import Store
from cellsvm_worker.storage.stored_table import StoredTable

TABLES = "dataset-tables"


class Upload(NamedTuple):
    name: str | None
    file: Content
    batches: Iterable[pa.Table]  # as the file is read


class Draft(NamedTuple):
    """A table that has been read to its end, and is not stored yet."""

    path: Path
    found: Description
    name: str | None
    sha256: str

    def table(self) -> StoredTable:
        return StoredTable(ByteSource.at(self.path), self.found.reading)


class Datasets(Catalogue[Dataset]):
    kind = "dataset"

    def __init__(self, store: Store) -> None:
        self._store = store

    def upload(self, upload: Upload, ticket: Ticket) -> Dataset:
        if (earlier := ticket.earlier()) and (dataset := self._find(earlier)):
            return dataset
        with self.draft(upload) as draft:
            return self.add(ticket.claim(), draft)

    @contextmanager
    def draft(self, upload: Upload) -> Iterator[Draft]:
        with self._store.draft() as path:
            yield Draft(path, write_parquet(upload.batches, path), upload.name, sha256_of(upload.file))

    def add(self, dataset_id: str, draft: Draft) -> Dataset:
        """Safe to repeat."""
        about = {"name": draft.name, "sha256": draft.sha256, **draft.found._asdict()}
        dataset = Dataset(id=dataset_id, created=datetime.now(UTC), **about)
        if self._store.create_from(_table_key(dataset_id), draft.path):
            self._store.create(_sums_key(dataset_id), block_sums(ByteSource.at(draft.path)))
        is_new = self._store.create_record(_record_key(dataset_id), dataset)
        return dataset if is_new else self.get(dataset_id)

    def table(self, dataset_id: str, reading: Reading, control: Control | None = None) -> StoredTable:
        return StoredTable(self.file(dataset_id), reading, control)

    def file(self, dataset_id: str) -> ByteSource:
        """The Parquet, checked as it is read. One of format 1 gets its checksums from `sweep`."""
        source = self._store.source(_table_key(dataset_id), f"The table of {dataset_id}")
        sums = self._store.read(_sums_key(dataset_id))
        return source if sums is None else verified(source, sums)

    def stream_file(self, dataset_id: str) -> tuple[int, Iterator[bytes]]:
        """Its size, by which a reader can tell that damage has cut it short, and its bytes."""
        source = self.file(self.get(dataset_id).id)
        spans = ((at, min(at + CHUNK_BYTES, source.size)) for at in range(0, source.size, CHUNK_BYTES))
        chunks = (bytes(source.read([span])[0]) for span in spans)
        return source.size, chain([next(chunks, b"")], chunks)

    def delete(self, dataset_id: str, refuse_if_needed: Callable[[str], None]) -> None:
        with suppress(Damaged):
            self.get(dataset_id)
        self._store.delete_unless(_record_key(dataset_id), lambda: refuse_if_needed(dataset_id))
        self._store.delete(_table_key(dataset_id), _sums_key(dataset_id))

    def sweep(self, age: timedelta, needed: set[str]) -> None:
        """Remove the tables whose upload or deletion was interrupted, and give the others their checksums."""
        old = {name.partition(".")[0] for name in self._store.list_folder(TABLES, age)}
        recorded, files = set(self._ids()), set(self._store.list_folder(TABLES))
        for dataset_id in old - recorded - needed:
            self._store.delete(_table_key(dataset_id), _sums_key(dataset_id))
        for dataset_id in old & recorded:
            if f"{dataset_id}.checksums" not in files:
                with suppress(NotFound, Damaged):
                    self._store.create(_sums_key(dataset_id), block_sums(self.file(dataset_id)))

    def _ids(self) -> list[str]:
        return self._store.list_folder("datasets")

    def _find(self, item_id: str) -> Dataset | None:
        return self._store.read_record(_record_key(item_id), Dataset)


def _record_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def _table_key(dataset_id: str) -> str:
    return f"{TABLES}/{dataset_id}.parquet"


def _sums_key(dataset_id: str) -> str:
    return f"{TABLES}/{dataset_id}.checksums"
