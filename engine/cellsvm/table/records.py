"""JSON and JSON Lines: rows as objects or lists, or an object of columns."""

import io
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from cellsvm.errors import DataError, LimitError
from cellsvm.table.columns import is_numeric
from cellsvm.table.content import CHUNK_BYTES, Content, ReadRequest, line_blocks, part_of, size_of
from cellsvm.table.frames import as_table, check_filling, check_rows, columns_of, from_columns
from cellsvm.table.header import HEAD_ROWS, has_header
from cellsvm.table.limits import NO_LIMITS, check_json_values
from cellsvm.table.long_json import LongList, parse_in_pieces
from cellsvm.table.metadata import joined, reading_of, with_reading
from cellsvm.table.names import check_width
from cellsvm.table.spelling import shown, text_of
from cellsvm_schema.reading import Reading

PIECES_AT_ONCE = 32
_one_long_document = threading.Lock()  # its work holds the GIL, so two at once would only take more memory


def read_json(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    options = request.options
    is_lines = options.format == "jsonl" or (options.format is None and _has_a_value_a_line(content))
    if is_lines and size_of(content) > CHUNK_BYTES:
        tables = _with_one_schema(lambda: _tables_of_lines(content, request))
    else:
        request.limits.check_whole(size := size_of(content), "A JSON document")
        with _one_long_document if size > CHUNK_BYTES else nullcontext():
            tables = iter([_whole_table(part_of(content, 0, size), is_lines, request)])
    for table in tables:
        header, decimal = reading_of(table).header, options.decimal or "."
        yield with_reading(
            table, Reading(format="jsonl" if is_lines else "json", header=header, decimal=decimal)
        )


def table_of_pieces(pieces: Iterator[list[Any]]) -> pa.Table:
    """From consecutive short lists of rows, of which only some are held at once."""
    tables, last, done, names, values = [], list[Any](), 0, set[str](), 0
    while rows := list(chain.from_iterable(islice(pieces, PIECES_AT_ONCE))):
        check_rows(last + rows, Mapping if isinstance((last or rows)[0], dict) else list, done - len(last))
        tables.append(as_table(rows))
        last, done = rows[-1:], done + len(rows)
        names.update(tables[-1].column_names)
        check_filling(done, len(names), values := values + sum(len(row) for row in rows))
    return joined(list(_with_one_schema(lambda: iter(tables)))) if tables else as_table([])


def _whole_table(text: bytes, is_lines: bool, request: ReadRequest) -> pa.Table:
    if request.limits != NO_LIMITS:
        check_json_values(text, for_model=request.expected is not None)
    header, expected = request.options.header, request.expected
    return _table_in(_parse_lines(text, 1) if is_lines else _parse(text, "The file"), header, expected)


def _has_a_value_a_line(content: Content) -> bool:
    first_line, _, rest = part_of(content, 0, CHUNK_BYTES).strip().partition(b"\n")
    try:
        return bool(rest) and parse_in_pieces(first_line) is not None
    except ValueError:
        return False


def _parse_lines(text: bytes, first: int) -> list[Any]:
    lines = enumerate(io.BytesIO(text), first)
    return LongList(_parse(line.rstrip(b"\n"), f"Line {number}") for number, line in lines if line.strip())


def _tables_of_lines(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    first_row: list[Any] = []
    line, rows, header = 1, 0, request.options.header
    for block in line_blocks(content):
        values = _parse_lines(block, line)
        try:
            # With the file's first row on top, each block has its names and is held to its shape.
            table = _table_in(first_row + values, header, request.expected)
        except DataError as error:
            raise (
                type(error)(f"Counting line {line - 1:,} as row 1: {error}") if first_row else error
            ) from None
        header = reading_of(table).header
        yield (table := table.slice(int(bool(first_row) and len(table) > len(values))))
        line, rows, first_row = line + block.count(b"\n"), rows + len(table), first_row or values[:1]
        request.limits.check_shape(rows, table.num_columns)


def _with_one_schema(tables: Callable[[], Iterator[pa.Table]]) -> Iterator[pa.Table]:
    """A key or a word may come late, so a first pass finds the columns and their types."""
    kinds: dict[str, set[pa.DataType]] = {}
    for table in tables():
        for name, column in zip(table.column_names, table.columns, strict=True):
            kinds.setdefault(name, set()).update([column.type] if column.null_count < len(column) else [])
        check_width(len(kinds))
    shared = {
        name: kind.pop() if len(kind) == 1 else pa.float64() if all(map(is_numeric, kind)) else pa.string()
        for name, kind in kinds.items()
    }
    for table in tables():
        columns = dict(zip(table.column_names, table.columns, strict=True))
        gaps = pa.nulls(len(table))
        cast = {name: columns.get(name, gaps).cast(kind, safe=False) for name, kind in shared.items()}
        yield pa.table(cast, metadata=table.schema.metadata)


def _parse(text: bytes, where: str) -> Any:
    try:
        return parse_in_pieces(text)  # takes the NaN that Python writes, too
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitError(f"{where} is nested over 200 levels deep. Send a list of flat rows.") from None
        raise DataError(
            f"{where} is not valid JSON: {error}. Correct it, or set format if the file is not JSON."
        ) from None


def _table_in(document: Any, header: bool | None, expected: Sequence[str] | None) -> pa.Table:
    match document:
        case [[*first], *_] if _are_names(document, header, expected):
            return _with_names(first, LongList(row for row in islice(document, 1, None)))
        case list():
            return as_table(document)
        case {"columns": [*names], "data": list(rows)}:  # pandas' orient="split"
            return _with_names(names, rows)
        case dict():
            return _table_in_object(document, header, expected)
    raise DataError(f"The JSON is {shown(document)}, not a table. Send a list of rows.")


def _table_in_object(
    document: dict[str, Any], header: bool | None, expected: Sequence[str] | None
) -> pa.Table:
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == 1 and all(isinstance(row, dict | list) for row in lists[0]):
        return _table_in(lists[0], header, expected)  # {"rows": [...]}
    are_alike = all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values)
    if len(values) > 1 and are_alike:
        # pandas' default has columns that are objects keyed by row; its orient="index" is the transpose.
        if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, values[0])):
            return as_table(values)
        return as_table(
            {name: LongList(column[row] for row in values[0]) for name, column in document.items()}
        )
    return as_table(document if lists else [document])


def _are_names(rows: list[Any], header: bool | None, expected: Sequence[str] | None) -> bool:
    if header is not None:
        return header
    head = rows[:HEAD_ROWS]
    check_rows(head, list)
    is_text = all(isinstance(cell, str) for cell in head[0])
    return is_text and has_header([[text_of(cell) for cell in row] for row in head], expected)


def _with_names(names: list[Any], rows: list[Any]) -> pa.Table:
    check_rows(LongList(row for row in chain([names], rows)), list)
    return from_columns(names, columns_of(rows, len(names)))
