"""JSON and JSON Lines: rows as objects or lists, or an object of columns."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from cellsvm.errors import DataError, LimitError
from cellsvm.table.frames import as_table, check_rows, from_columns
from cellsvm.table.header import HEAD_ROWS, has_header
from cellsvm.table.metadata import reading_of, with_reading
from cellsvm.table.spelling import shown, text_of
from cellsvm_schema.reading import Reading, ReadOptions


def read_json(content: bytes, options: ReadOptions, expected: Sequence[str] | None) -> pa.Table:
    is_lines = options.format == "jsonl" or (options.format is None and _has_a_value_a_line(content))
    if is_lines:
        lines = enumerate(content.split(b"\n"), 1)
        document = [_parse(line, f"Line {number}") for number, line in lines if line.strip()]
    else:
        document = _parse(content, "The file")
    table = _table_in(document, options.header, expected)
    reading = Reading(
        format="jsonl" if is_lines else "json",
        header=reading_of(table).header,
        decimal=options.decimal or ".",
    )
    return with_reading(table, reading)


def _has_a_value_a_line(content: bytes) -> bool:
    first_line, _, rest = content.strip().partition(b"\n")
    try:
        return bool(rest) and from_json(first_line) is not None
    except ValueError:
        return False


def _parse(text: bytes, where: str) -> Any:
    try:
        return from_json(text)  # takes the NaN that Python writes, too
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitError(f"{where} is nested over 200 levels deep. Send a list of flat rows.") from None
        raise DataError(
            f"{where} is not valid JSON: {error}. Correct it, or set format if the file is not JSON."
        ) from None


def _table_in(document: Any, header: bool | None, expected: Sequence[str] | None) -> pa.Table:
    match document:
        case [[*first], *rest] if _are_names(document, header, expected):
            return _with_names(first, rest)
        case list():
            return as_table(document)
        case {"columns": [*names], "data": [*rows]}:  # pandas' orient="split"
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
    if len(values) > 1 and all(
        isinstance(value, dict) and value.keys() == values[0].keys() for value in values
    ):
        # pandas' default has columns that are objects keyed by row; its orient="index" is the transpose.
        if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, values[0])):
            return as_table(values)
        return as_table({name: [column[row] for row in values[0]] for name, column in document.items()})
    return as_table(document if lists else [document])


def _are_names(rows: list[Any], header: bool | None, expected: Sequence[str] | None) -> bool:
    if header is not None:
        return header
    head = rows[:HEAD_ROWS]
    check_rows(head, list)
    is_text = all(isinstance(cell, str) for cell in head[0])
    return is_text and has_header([[text_of(cell) for cell in row] for row in head], expected)


def _with_names(names: list[Any], rows: list[Any]) -> pa.Table:
    check_rows([names, *rows], list)
    return from_columns(names, [[row[at] for row in rows] for at in range(len(names))])
