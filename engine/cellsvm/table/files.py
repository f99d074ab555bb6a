"""From a file to its table: unpack, tell the format, and hand over to that format's reader."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.archives import unpacked, within
from cellsvm.table.content import Content, chunks_of, line_blocks, part_of, size_of, spooled
from cellsvm.table.delimited import read_delimited
from cellsvm.table.libsvm import JUDGED_BYTES, libsvm_batches, looks_like_libsvm
from cellsvm.table.limits import NO_LIMITS, ReadLimits
from cellsvm.table.metadata import reading_of, with_reading
from cellsvm.table.names import Names
from cellsvm.table.records import read_json
from cellsvm.table.request import ReadRequest
from cellsvm.table.text import as_utf8
from cellsvm_schema.reading import Format, ReadOptions

Source = bytes | Path | IO[bytes]
# A reader yields one table or more, all with the same columns, each carrying the Reading so far.
Reader = Callable[[Content, ReadRequest], Iterator[pa.Table]]
_TEXT_READERS: dict[Format, Reader] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "json": read_json,
    "jsonl": read_json,
    "libsvm": lambda content, request: libsvm_batches(line_blocks(content), request.options),
}
_UNREAD_FORMATS = {
    "a zip archive or an Excel workbook": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "Parquet": re.compile(rb"PAR1\x15"),
    "Arrow": re.compile(rb"ARROW1\0|\xff\xff\xff\xff"),
    "a NumPy array": re.compile(rb"\x93NUMPY"),
    "ARFF": re.compile(rb"(?:%[^\n]*+\n|\s)*+@relation\s", re.IGNORECASE),
}
# A comment or a code fence above the bracket is taken in, so that the message is about the JSON.
_JSON_START = re.compile(rb"""(?:(?://|#|```)[^\n]*+\n)*+\s*+(?:\{\s*+["'}]|\[\s*+[-\d"\[\]{])""")
_TELLING_BYTES = JUDGED_BYTES + 1
_NO_OPTIONS = ReadOptions()


def read_table(
    source: Source,
    options: ReadOptions = _NO_OPTIONS,
    *,
    limits: ReadLimits = NO_LIMITS,
    max_bytes: int | None = None,
    expected: Sequence[str] | None = None,
) -> pa.Table:
    """The whole of a file. `expected` are the inputs of the model that its rows are for."""
    limits = ReadLimits(max_bytes) if max_bytes else limits
    *earlier, last = read_batches(source, options, limits=limits, expected=expected)
    if not earlier:
        return last
    return pa.concat_tables([*earlier, last]).replace_schema_metadata(last.schema.metadata)


def read_batches(
    source: Source,
    options: ReadOptions = _NO_OPTIONS,
    *,
    limits: ReadLimits = NO_LIMITS,
    expected: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """A file in bounded memory, as one table or more with the same columns.

    Only the last one's `reading_of` is final: a late cell may show the decimal mark, for one.
    A path is read where it lies, and an open file is copied first.
    """
    with ExitStack() as scratch:
        request = ReadRequest(options, limits, expected, scratch)
        content, packing = unpacked(_content_of(source, request), request)
        start = part_of(content, 0, _TELLING_BYTES)
        for description, pattern in _UNREAD_FORMATS.items():
            if pattern.match(start):
                raise DataError(f"The file is {description}, which is not read. Save it as CSV or JSON.")
        content, encoding = as_utf8(content, request)
        if all(block.isspace() for block in line_blocks(content)):
            raise DataError("The file is empty: it has no rows. Send a table with data in it.")
        start = part_of(content, 0, _TELLING_BYTES)
        guess: Format = (
            "json" if _JSON_START.match(start) else "libsvm" if looks_like_libsvm(start) else "csv"
        )
        reader = _TEXT_READERS[options.format or guess]
        yield from _recorded(reader(content, request), request, {**packing, "encoding": encoding})


def _content_of(source: Source, request: ReadRequest) -> Content:
    if isinstance(source, Path) and not source.is_file():  # a pipe can be read only once
        source = request.scratch.enter_context(source.open("rb"))
    if isinstance(source, bytes | Path):
        request.limits.check_bytes(size_of(source))
        return source
    return spooled(within(request.limits, chunks_of(source)), request.scratch)


def _recorded(tables: Iterator[pa.Table], request: ReadRequest, found: dict[str, Any]) -> Iterator[pa.Table]:
    rows = 0
    for table in tables:
        rows += len(table)
        request.limits.check_shape(rows, table.num_columns)
        reading, types = reading_of(table), {}
        if request.options.types:
            names = Names(table.column_names)
            types = {
                names.names[names.require(name, "named in types")]: kind
                for name, kind in request.options.types.items()
            }
        yield with_reading(table, reading.model_copy(update={**found, "types": reading.types | types}))
