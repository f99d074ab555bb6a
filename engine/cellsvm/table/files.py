"""From a file to its table: unpack, tell the format, and hand over to that format's reader."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.archives import unpacked, within
from cellsvm.table.content import Content, ReadRequest, chunks_of, line_blocks, size_of, spooled
from cellsvm.table.dates import OrderFinder
from cellsvm.table.formats import READERS, binary_format, text_format
from cellsvm.table.frames import InPieces
from cellsvm.table.limits import NO_LIMITS, ReadLimits
from cellsvm.table.metadata import joined, reading_of, with_reading
from cellsvm.table.names import Names
from cellsvm.table.text import as_utf8
from cellsvm_schema.reading import ColumnType, Reading, ReadOptions

FileLike = bytes | Path | IO[bytes]
KEPT_BYTES = 2**25
_NO_OPTIONS = ReadOptions()


def read_table(
    source: FileLike,
    options: ReadOptions = _NO_OPTIONS,
    *,
    limits: ReadLimits = NO_LIMITS,
    expected: Sequence[str] | None = None,
    trained: Reading | None = None,
) -> pa.Table:
    """The whole of a file.

    For a model's rows, `expected` are its inputs, and `trained` is how its training file was read.
    They settle what a few rows cannot show.
    """
    with ExitStack() as scratch:
        return joined(list(_opened(source, ReadRequest(options, limits, expected, trained, scratch))()))


def read_batches(
    source: FileLike,
    options: ReadOptions = _NO_OPTIONS,
    *,
    limits: ReadLimits = NO_LIMITS,
    expected: Sequence[str] | None = None,
    trained: Reading | None = None,
) -> Iterator[pa.Table]:
    """A file in bounded memory, as one table or more with the same columns.

    A late cell may show the decimal mark or a date order, so only the last one's `reading_of` is final. A
    model's rows are used as they come: for them a long file is read twice, and every reading is final.
    A path is read where it lies, and an open file is copied first.
    """
    with ExitStack() as scratch:
        walk = _opened(source, ReadRequest(options, limits, expected, trained, scratch))
        yield from walk() if expected is None else _settled(walk).pieces()


@contextmanager
def read_in_pieces(
    source: FileLike,
    options: ReadOptions,
    limits: ReadLimits,
    expected: Sequence[str],
    trained: Reading | None,
) -> Iterator[InPieces]:
    """A model's rows as `read_batches` gives them, counted before any is used."""
    with ExitStack() as scratch:
        yield _settled(_opened(source, ReadRequest(options, limits, expected, trained, scratch)))


def _settled(walk: Callable[[], Iterator[pa.Table]]) -> InPieces:
    """Each table gets the last one's reading. What is too large to keep meanwhile is read again."""
    kept: list[pa.Table] = []
    rows = size = 0
    for last in walk():
        rows, size = rows + len(last), size + last.get_total_buffer_size()
        kept = [*kept, last] if size <= KEPT_BYTES or not kept else []
    if sum(map(len, kept)) == rows:
        return InPieces(rows, lambda: [joined(kept)])
    reading = last.schema.metadata
    return InPieces(rows, lambda: (table.replace_schema_metadata(reading) for table in walk()))


def _opened(source: FileLike, request: ReadRequest) -> Callable[[], Iterator[pa.Table]]:
    content, packing = unpacked(_content_of(source, request), request)
    kind, encoding = binary_format(content, request.options.format), None
    if kind is None:
        content, encoding = as_utf8(content, request, text_format(content, request) in ("csv", "tsv"))
        if all(block.isspace() for block in line_blocks(content)):
            raise DataError("The file is empty: it has no rows. Send a table with data in it.")
        kind = text_format(content, request)
    return lambda: _recorded(READERS[kind](content, request), request, {**packing, "encoding": encoding})


def _content_of(source: FileLike, request: ReadRequest) -> Content:
    if isinstance(source, Path) and not source.is_file():  # a pipe can be read only once
        source = request.scratch.enter_context(source.open("rb"))
    if isinstance(source, bytes | Path):
        request.limits.check_bytes(size_of(source))
        return source
    return spooled(within(request.limits, chunks_of(source)), request.scratch)


def _recorded(tables: Iterator[pa.Table], request: ReadRequest, found: dict[str, Any]) -> Iterator[pa.Table]:
    rows, orders = 0, None
    for table in tables:
        rows += len(table)
        request.limits.check_shape(rows, table.num_columns)
        reading = reading_of(table)
        if orders is None:
            orders = OrderFinder(table.schema)
            found["types"] = reading.types | types_asked(table, request.options)
        orders.add(table)
        yield with_reading(table, reading.model_copy(update={**found, "date_orders": orders.found}))


def types_asked(table: pa.Table, options: ReadOptions) -> dict[str, ColumnType]:
    return Names(table.column_names).keyed(options.types, "named in types") if options.types else {}
