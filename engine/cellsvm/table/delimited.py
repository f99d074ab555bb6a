"""CSV, TSV and their kin. Every cell stays text, and a row that does not fit is refused, never dropped."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from clevercsv import Detector

from cellsvm.errors import DataError
from cellsvm.table.decimals import find_decimal
from cellsvm.table.header import HEAD_ROWS, count_titles, has_header, usual_width
from cellsvm.table.metadata import with_reading
from cellsvm.table.names import positional_names, tidy_names
from cellsvm.table.spelling import number_of, shown
from cellsvm_schema.reading import Reading, ReadOptions

_DELIMITERS = ",;\t|"
_DIALECT_BYTES = 2**13
_BLOCK_BYTES = 2**22  # also the longest row
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\n')
_BLANKS = re.compile(rb'("[^"]*")|[ \t]+')
_EMPTY_LINE = re.compile(rb"\n(?=\n)")


class _Line(NamedTuple):
    cells: list[str]
    start: int  # in bytes
    end: int


def read_delimited(content: bytes, options: ReadOptions, expected: Sequence[str] | None) -> pa.Table:
    delimiter = options.delimiter or ("\t" if options.format == "tsv" else _find_delimiter(content))
    if delimiter == " ":
        content = _with_single_spaces(content)
    head = _head(content, delimiter)
    titles = count_titles([line.cells for line in head], options.header, expected)
    rows = [line.cells for line in head[titles:]]
    header = has_header(rows, expected) if options.header is None else options.header
    start = head[titles].end if header else head[titles].start
    width = usual_width(rows[1:]) if header and len(rows) > 1 else usual_width(rows)
    table, empty_rows = _body(content, start, width, delimiter)
    table = _named(table, rows[0] if header else [], delimiter)
    is_plain = delimiter == "," and b'"' not in content  # so no cell holds a comma
    title_rows = tuple(content[line.start : line.end].decode().strip() for line in head[:titles])
    reading = Reading(
        format="tsv" if delimiter == "\t" else "csv",
        header=header,
        delimiter=delimiter,
        decimal=options.decimal or ("." if is_plain else find_decimal(table, delimiter)),
        title_rows=title_rows,
        empty_rows=empty_rows + content.count(b"\n", 0, head[titles].start) - titles,
    )
    return with_reading(table, reading)


def _find_delimiter(content: bytes) -> str:
    if hint := _EXCEL_HINT.match(content):
        return hint[1].decode()
    sample = content[: content.find(b"\n", _DIALECT_BYTES) + 1 or None][:_BLOCK_BYTES].decode(errors="ignore")
    dialect = Detector().detect(sample, delimiters=list(_DELIMITERS))
    if dialect is not None and dialect.delimiter:
        return str(dialect.delimiter)
    last_row = sample.strip().rpartition("\n")[2].split()
    return " " if len(last_row) > 1 and any(number_of(cell, ".") is not None for cell in last_row) else ","


def _with_single_spaces(content: bytes) -> bytes:
    if b'"' in content:
        content = _BLANKS.sub(lambda match: match[1] or b" ", content)
        return b"\n".join(line.strip() for line in content.split(b"\n"))
    return b"\n".join(b" ".join(line.split()) for line in content.split(b"\n"))


def _head(content: bytes, delimiter: str) -> list[_Line]:
    """The first rows that are not empty."""
    stream = io.BytesIO(content)
    head, start = [], 0
    try:
        for row in csv.reader(map(bytes.decode, stream), delimiter=delimiter):
            cells = [cell.strip() for cell in row]
            if any(cells):
                head.append(_Line(cells, start, stream.tell()))
                if len(head) == HEAD_ROWS:
                    break
            start = stream.tell()
    except csv.Error as error:
        raise DataError(
            f"Line {_line_at(content, start)} cannot be read ({error}). Look for a quote that is not closed."
        ) from None
    if not head:
        raise DataError("The file has no rows: every cell is empty. Send a table with data in it.")
    return head


def _body(content: bytes, start: int, width: int, delimiter: str) -> tuple[pa.Table, int]:
    """The rows from byte `start` on, and how many empty ones were left out."""
    names = positional_names(width)
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    if start == len(content):
        return schema.empty_table(), 0
    misfits: list[arrow_csv.InvalidRow] = []

    def skip_if_empty(row: arrow_csv.InvalidRow) -> str:
        misfits.append(row)
        return "error" if row.text.replace(delimiter, "").strip() else "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            # With threads, the first row that does not fit need not be the one that is reported.
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_empty
            ),
            arrow_csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not misfits:
            raise DataError(
                f"The file cannot be read ({error}). Look for a quote that is not closed."
            ) from None
        row = misfits[-1]
        line = _line_at(
            content, (b"\n" + content + b"\n").find(f"\n{row.text.rstrip(chr(10))}\n".encode(), start)
        )
        raise DataError(
            f"Line {line} has {row.actual_columns} cells, but the table has {width} columns: {shown(row.text)}. "
            f"Correct or remove the line, quote cells that hold {delimiter!r}, or set delimiter."
        ) from None
    if len(table) and "\n" in table[-1][-1].as_py() and not content.rstrip().endswith(b'"'):
        raise DataError(f"Row {len(table)} opens a quote that is never closed. Close it, or remove it.")
    filled = _without_empty_rows(table)
    empty_lines = len(_EMPTY_LINE.findall(content, max(start - 1, 0)))
    return filled, len(misfits) + empty_lines + len(table) - len(filled)


def _line_at(content: bytes, position: int) -> int:
    return content.count(b"\n", 0, position) + 1


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(column), "")


def _without_empty_rows(table: pa.Table) -> pa.Table:
    is_empty = np.ones(len(table), bool)
    for column in table.columns:
        is_empty &= _is_blank(column).to_numpy()
        if not is_empty.any():
            return table
    return table.filter(~is_empty)


def _named(table: pa.Table, header: list[str], delimiter: str) -> pa.Table:
    """Name the columns, and drop the nameless, empty ones that delimiters at the ends of lines make."""
    named = max((at + 1 for at, name in enumerate(header) if name), default=0)
    width = table.num_columns
    while header and width > named and pc.all(_is_blank(table[width - 1]), min_count=0).as_py():
        width -= 1
    if header and not named <= width <= len(header):
        raise DataError(
            f"The header has {named} names, but the rows have {width} cells. Give every column a name, "
            f"quote cells that hold {delimiter!r}, or set delimiter or header."
        )
    return table.select(range(width)).rename_columns(tidy_names(header[:width] or [""] * width))
