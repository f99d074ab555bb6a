"""A file's batches as the Parquet that a store keeps."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cellsvm.table.describe import Description, describe_batches
from cellsvm.table.metadata import joined

_GROUP_BYTES = 2**25
_ROWS_JUDGED = 4096


def write_parquet(tables: Iterable[pa.Table], sink: Path | pa.NativeFile) -> Description:
    """Write what `read_batches` yields, in row groups of some tens of megabytes.

    The reading is known only at the end, so it is not in the Parquet. Keep it, and give it back to whatever
    is read from there with `with_reading`.
    """
    groups = _groups(tables)
    group = next(groups)

    def written() -> Iterator[pa.Table]:
        nonlocal group
        while group is not None:
            writing = thread.submit(writer.write_table, group)  # while it is described, and the next is read
            yield group
            group = next(groups, None)
            writing.result()

    with _writer(sink, group) as writer, ThreadPoolExecutor(1) as thread:
        return describe_batches(written())


def _groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in tables:
        held.append(table)
        size += table.nbytes
        if size >= _GROUP_BYTES:
            yield joined(held)
            held, size = [], 0
    if held:
        yield joined(held)


def _writer(sink: Path | pa.NativeFile, first: pa.Table) -> pq.ParquetWriter:
    """A dictionary doubles the time to write and to read a column whose values seldom repeat."""
    judged = first.slice(0, _ROWS_JUDGED)
    repetitive = [
        name
        for name, column in zip(judged.column_names, judged.columns, strict=True)
        if pa.types.is_dictionary(column.type)
        or (not pa.types.is_nested(column.type) and 4 * len(pc.unique(column)) <= len(column))
    ]
    return pq.ParquetWriter(
        sink,
        first.schema.remove_metadata(),
        compression="lz4",
        use_dictionary=repetitive,
        write_statistics=False,
        write_page_checksum=True,
    )
