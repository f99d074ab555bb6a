"""A file's batches as the Parquet that a store keeps."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cellsvm.table.describe import Description
from cellsvm.table.metadata import joined, reading_of
from cellsvm_schema.reading import ColumnInfo, Reading

_GROUP_BYTES = 2**25
_ROWS_JUDGED = 4096


class Stored(NamedTuple):
    rows: int
    columns: list[ColumnInfo]
    reading: Reading


def write_parquet(tables: Iterable[pa.Table], sink: Path | pa.NativeFile) -> Stored:
    """Write what `read_batches` yields, in row groups of some tens of megabytes.

    The reading is known only at the end, so it is not in the Parquet. Keep it, and give it back to whatever
    is read from there with `with_reading`.
    """
    groups = _groups(tables)
    group = next(groups)
    description, rows = Description(), 0
    with _writer(sink, group) as writer, ThreadPoolExecutor(1) as thread:
        while group is not None:
            written = thread.submit(writer.write_table, group)  # while the next group is read
            description.add(last := group)
            rows, group = rows + len(group), next(groups, None)
            written.result()
    return Stored(rows, description.columns(), reading_of(last))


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


@contextmanager
def settled(batches: Iterator[pa.Table]) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """The number of rows, and the batches, which wait on disk if there are several."""
    first = next(batches)
    if (second := next(batches, None)) is None:
        yield len(first), iter([first])
        return
    with TemporaryFile(prefix="cellsvm-") as file:
        rows = 0
        with pa.ipc.new_stream(file, first.schema) as writer:
            for last in chain([first, second], batches):
                writer.write_table(last.combine_chunks())
                rows += len(last)
        file.seek(0)
        reading = last.schema.metadata
        yield rows, (pa.table(batch).replace_schema_metadata(reading) for batch in pa.ipc.open_stream(file))
