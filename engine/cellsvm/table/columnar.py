"""Parquet and Arrow. Their columns keep their types."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cellsvm.core.resources import free_memory
from cellsvm.errors import DataError, LimitError
from cellsvm.table.content import CHUNK_BYTES, Content, ReadRequest, opened_for_arrow, part_of, size_of
from cellsvm.table.frames import as_table
from cellsvm.table.metadata import with_reading
from cellsvm.table.names import positional_names
from cellsvm_schema.reading import Format, Reading

_CELLS_AT_ONCE = 2**20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_FRAME_STARTS = (0x184D2204, 0xFD2FB528)  # LZ4 and Zstandard
_LONGEST_BUFFER = 2**40
_FILE_MARK_BYTES = 8


def rows_at_once(columns: int) -> int:
    return _CELLS_AT_ONCE // max(columns, 1) + 1


def read_parquet(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    with _damage_named("Parquet"):
        source = opened_for_arrow(content)
        file = pq.ParquetFile(source, pre_buffer=False, buffer_size=2**16)
        footer, schema = file.metadata, file.schema_arrow
        request.limits.check_shape(footer.num_rows, len(schema))
        stated = sum(footer.row_group(at).total_byte_size for at in range(footer.num_row_groups))
        request.limits.check_bytes(max(stated, footer.num_rows * sum(map(_least_bytes, schema.types))))
        # As dictionaries, repeated texts can be measured before they are written out.
        if texts := [field.name for field in schema if _is_text(field.type)]:
            file = pq.ParquetFile(
                source, metadata=footer, read_dictionary=texts, pre_buffer=False, buffer_size=2**16
            )
        batches = file.iter_batches(rows_at_once(len(schema)), use_threads=False)
        yield from _tables(batches, schema, "parquet", request)


def read_arrow(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    with _damage_named("Arrow"):
        request.limits.check_bytes(unpacked := _stated_size(content))
        is_file = part_of(content, 0, 6) == b"ARROW1"
        if unpacked > CHUNK_BYTES and unpacked > (room := free_memory() // 2):
            _check_each_batch(content, _FILE_MARK_BYTES * is_file, room)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if is_file:
            file = pa.ipc.open_file(opened_for_arrow(content), options=options)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            file = batches = pa.ipc.open_stream(opened_for_arrow(content), options=options)
        yield from _tables(batches, file.schema, "arrow", request)


@contextmanager
def _damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"The {name} file is damaged or cut short ({error}). Write it again.") from None


def _tables(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, kind: Format, request: ReadRequest
) -> Iterator[pa.Table]:
    is_named = request.options.header is not False
    reading = Reading(format=kind, header=is_named, decimal=request.options.decimal or ".")
    kept = [at for at, name in enumerate(schema.names) if not _PANDAS_INDEX.fullmatch(name)]
    if not kept:
        raise DataError("The file has no columns. Send a table with data in it.")

    def plain(table: pa.Table) -> pa.Table:
        table = table if table.schema == schema else table.cast(schema)
        table = table if len(kept) == len(schema) else table.select(kept)
        table = table if is_named else table.rename_columns(positional_names(len(kept)))
        return as_table(with_reading(table, reading))

    rows = size = 0
    step = rows_at_once(len(schema))
    for batch in batches:
        rows += len(batch)
        request.limits.check_shape(rows, len(schema))
        batch.validate(full=True)  # a damaged offset would crash the process later
        size += max(batch.get_total_buffer_size() + _repeated_bytes(batch), len(batch) * len(schema))
        request.limits.check_bytes(size)
        for start in range(0, len(batch), step):
            yield plain(pa.Table.from_batches([batch.slice(start, step)]))
    if not rows:
        yield plain(schema.empty_table())


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _least_bytes(kind: pa.DataType) -> int:
    return max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) and kind != pa.null() else 1


def _repeated_bytes(batch: pa.RecordBatch) -> int:
    """What the dictionaries' texts come to, once each row has its own."""
    columns = [batch[at] for at, kind in enumerate(batch.schema.types) if pa.types.is_dictionary(kind)]
    return sum(
        pc.sum(pc.binary_length(column.dictionary).take(column.indices), min_count=0).as_py()
        for column in columns
        if _is_text(column.type.value_type)
    )


def _check_each_batch(content: Content, start: int, room: int) -> None:
    """A compressed batch is unpacked whole."""
    source = opened_for_arrow(content)
    source.seek(start)
    for message in pa.ipc.MessageReader.open_stream(source):
        if message.body and (size := _stated_size(message.body.to_pybytes())) > room:
            raise LimitError(
                f"One batch of the Arrow file takes {size:,} bytes once unpacked, which is more than half of "
                "the free memory. Write it in smaller batches, or as Parquet."
            )


def _stated_size(content: Content) -> int:
    """The unpacked size of an Arrow file's compressed buffers. Arrow would allocate it without asking.

    Each starts at a multiple of 8 bytes with that size, and then its codec's mark.
    """
    size = 0
    for start in range(0, size_of(content), CHUNK_BYTES):
        chunk = part_of(content, start, CHUNK_BYTES + 8)
        words = np.frombuffer(chunk, "<u8", len(chunk) // 8)
        marks = words[1:].astype(np.uint32)
        sizes = words[:-1][(marks == _FRAME_STARTS[0]) | (marks == _FRAME_STARTS[1])]
        size += int(sizes[sizes < _LONGEST_BUFFER].sum())
    return size
