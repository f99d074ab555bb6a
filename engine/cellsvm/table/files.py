"""From a file to its table: unpack, tell the format, and hand over to that format's reader."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.arff import read_arff
from cellsvm.table.columnar import read_arrow, read_parquet
from cellsvm.table.content import (
    Content,
    ReadRequest,
    chunks_of,
    first_text,
    line_blocks,
    part_of,
    size_of,
    spooled,
)
from cellsvm.table.dates import OrderFinder
from cellsvm.table.delimited import read_delimited
from cellsvm.table.frames import InPieces
from cellsvm.table.libsvm import JUDGED_BYTES, libsvm_batches, looks_like_libsvm
from cellsvm.table.limits import NO_LIMITS, ReadLimits
from cellsvm.table.metadata import joined, reading_of, with_reading
from cellsvm.table.names import Names
from cellsvm.table.npy import read_npy
from cellsvm.table.records import read_json
from cellsvm.table.unpacking import as_utf8, unpacked, within
from cellsvm.table.workbook import read_workbook
from cellsvm_schema.reading import ColumnType, Format, Reading, ReadOptions

FileLike = bytes | Path | IO[bytes]
KEPT_BYTES = 2**25
_NO_OPTIONS = ReadOptions()
# A reader yields one table or more, all with the same columns, each carrying the Reading so far.
Reader = Callable[[Content, ReadRequest], Iterator[pa.Table]]
READERS: dict[Format, Reader] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "json": read_json,
    "jsonl": read_json,
    "arff": read_arff,
    "libsvm": lambda content, request: libsvm_batches(line_blocks(content), request.options),
    "xlsx": read_workbook,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "npy": read_npy,
}
_BINARY_STARTS: dict[Format, re.Pattern[bytes]] = {
    "arrow": re.compile(rb"ARROW1\0|\xff\xff\xff\xff"),
    "parquet": re.compile(rb"PAR1\x15"),
    "xlsx": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "npy": re.compile(rb"\x93NUMPY"),
}
_NOT_TABLES = re.compile(
    rb"(?P<a_tar_archive>.{257}ustar)|(?P<a_PDF>%PDF-)|(?P<a_pickle>\x80[\x02-\x05])"
    rb"|(?P<HTML_or_XML>(?i:(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)))"
    rb"|(?P<a_LIBSVM_model>svm_type \w+\s+kernel_type )",
    re.DOTALL,
)
# A comment or a code fence above the bracket is taken in, so that the message is about the JSON.
_JSON_START = re.compile(rb"""(?:(?://|#|```)[^\n]*+\n)*+\s*+(?:\{\s*+["'}]|\[\s*+[-\d"\[\]{])""")
_ARFF_START = re.compile(rb"(?:%[^\n]*+\n|\s)*+@(?:relation|attribute)\s", re.IGNORECASE)
_BINARY_BYTES = 512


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
    source: FileLike, options: ReadOptions = _NO_OPTIONS, *, limits: ReadLimits = NO_LIMITS
) -> Iterator[pa.Table]:
    """A file in bounded memory, as one table or more with the same columns.

    A late cell may show the decimal mark or a date order, so only the last one's `reading_of` is final.
    A path is read where it lies, and an open file is copied first.
    """
    with ExitStack() as scratch:
        yield from _opened(source, ReadRequest(options, limits, None, None, scratch))()


@contextmanager
def read_in_pieces(
    source: FileLike,
    options: ReadOptions,
    limits: ReadLimits,
    expected: Sequence[str],
    trained: Reading | None,
) -> Iterator[InPieces]:
    """A model's rows in bounded memory. They are counted first, so every piece's reading is final."""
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


def binary_format(content: Content, asked: Format | None) -> Format | None:
    """None for text. The first bytes outrank `asked`, which may be no more than a client's Content-Type."""
    start = part_of(content, 0, _BINARY_BYTES)
    for kind, pattern in _BINARY_STARTS.items():
        if pattern.match(start):
            return kind
    if match := _NOT_TABLES.match(start):
        what = str(match.lastgroup).replace("_", " ")
        raise DataError(f"The file is {what}, not a table. Send the table as CSV, xlsx or Parquet.")
    if asked in _BINARY_STARTS:
        raise DataError(
            f"The format is set to {asked}, but the file does not start as such files do. Unset it."
        )
    return None


def text_format(content: Content, request: ReadRequest) -> Format:
    if request.options.format:
        return request.options.format
    start = first_text(content, 2 * JUDGED_BYTES)
    if _JSON_START.match(start):
        return "json"
    if _ARFF_START.match(start):
        return "arff"
    was_libsvm = request.trained is not None and request.trained.format == "libsvm"
    return (
        "libsvm" if looks_like_libsvm(start, was_libsvm or request.options.zero_based is not None) else "csv"
    )
