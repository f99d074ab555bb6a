"""A file's batches as the Parquet that a store keeps."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cellsvm.table.describe import Description
from cellsvm.table.metadata import reading_of
from cellsvm_schema.reading import ColumnInfo, Reading

_GROUP_BYTES = 2**25


class Stored(NamedTuple):
    rows: int
    columns: list[ColumnInfo]
    reading: Reading


def write_parquet(tables: Iterable[pa.Table], sink: Path | pa.NativeFile) -> Stored:
    """Write what `read_batches` yields, in row groups of some tens of megabytes.

    The reading is known only at the end, so it is not in the Parquet. Keep it, and give it back to whatever
    is read from there with `with_reading`.
    """
    description, rows, group, size = Description(), 0, [], 0
    with ExitStack() as stack:
        writer = None
        for table in tables:
            if writer is None:
                schema = table.schema.remove_metadata()
                writer = pq.ParquetWriter(sink, schema, write_statistics=False, write_page_checksum=True)
                stack.enter_context(writer)
            description.add(table)
            group.append(table)
            rows, size = rows + len(table), size + table.nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if writer and group:
            writer.write_table(pa.concat_tables(group))
    return Stored(rows, description.columns(), reading_of(table))
