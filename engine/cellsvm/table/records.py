"""JSON and JSON Lines: rows as objects or lists, or an object of columns."""

from collections.abc import Sequence
from typing import Any

import orjson
import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.frames import as_table
from cellsvm.table.header import HEAD_ROWS, has_header
from cellsvm.table.metadata import reading_of, with_reading
from cellsvm.table.names import tidy_names
from cellsvm.table.spelling import shown, text_of
from cellsvm_schema.reading import Format, Reading, ReadOptions


def read_json(content: bytes, options: ReadOptions, expected: Sequence[str] | None) -> pa.Table:
    content = content.strip()
    first_line, _, rest = content.partition(b"\n")
    is_lines = options.format == "jsonl" or (options.format is None and rest and _is_json(first_line))
    format: Format = "jsonl" if is_lines else "json"
    if is_lines:
        lines = enumerate(content.split(b"\n"), 1)
        rows = [_parse(line, number) for number, line in lines if line.strip()]
    else:
        rows = _rows_in(_parse(content, 1))
    table = as_table(rows)
    if len(table) and not reading_of(table).header:
        head = [[text_of(cell) for cell in row] for row in rows[:HEAD_ROWS]]
        # Lists are rows of data unless the first is plainly names: JSON has objects for naming cells.
        may_be_names = all(isinstance(cell, str) for cell in rows[0])
        if options.header or (options.header is None and may_be_names and has_header(head, expected)):
            table = as_table(
                {name: [row[at] for row in rows[1:]] for at, name in enumerate(tidy_names(head[0]))}
            )
    reading = Reading(format=format, header=reading_of(table).header, decimal=options.decimal or ".")
    return with_reading(table, reading)


def _is_json(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        return False
    return True


def _parse(text: bytes, first_line: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise DataError(
            f"Line {first_line + error.lineno - 1}, character {error.colno} is not valid JSON: {error.msg}. "
            "Correct it (a gap is null), or set format if the file is not JSON."
        ) from None


def _rows_in(document: Any) -> Any:
    """The list of rows or the object of columns, from whatever it is wrapped in."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise DataError(f"The JSON is {shown(document)}, not a table. Send a list of rows.")
    lists = [value for value in document.values() if isinstance(value, list)]
    if not lists:
        return [document]
    if len(lists) == 1 and all(isinstance(row, dict | list) for row in lists[0]):
        return lists[0]
    return document
