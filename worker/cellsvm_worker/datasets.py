"""Stored data sets: the table as Parquet, then the record that makes it visible."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from cellsvm.table import describe_columns, reading_of
from cellsvm_schema.names import new_id
from cellsvm_schema.resources import Dataset
from cellsvm_worker.catalogue import Catalogue
from cellsvm_worker.errors import StoreError
from cellsvm_worker.store import Store


class Datasets(Catalogue[Dataset]):
    kind = "dataset"

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, table: pa.Table) -> Dataset:
        dataset = Dataset(
            id=new_id("dataset"),
            created=datetime.now(UTC),
            rows=table.num_rows,
            columns=describe_columns(table),
            reading=reading_of(table),
        )
        parquet = pa.BufferOutputStream()
        pq.write_table(table, parquet, write_statistics=False, write_page_checksum=True)
        self._store.create(_table_key(dataset.id), memoryview(parquet.getvalue()).cast("B"))
        self._store.create_record(_record_key(dataset.id), dataset)
        return dataset

    def table(self, dataset_id: str) -> pa.Table:
        parquet = self._store.read(_table_key(self.get(dataset_id).id)) or b""
        try:
            return pq.ParquetFile(pa.BufferReader(parquet), page_checksum_verification=True).read()
        except (pa.ArrowInvalid, OSError) as error:
            raise StoreError(f"The table of {dataset_id} is damaged. Upload it again.") from error

    def delete(self, dataset_id: str) -> None:
        self.get(dataset_id)
        self._store.delete(_record_key(dataset_id), _table_key(dataset_id))

    def _ids(self) -> list[str]:
        return self._store.list_folder("datasets")

    def _find(self, item_id: str) -> Dataset | None:
        return self._store.read_record(_record_key(item_id), Dataset)


def _record_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def _table_key(dataset_id: str) -> str:
    return f"dataset-tables/{dataset_id}.parquet"
