"""CSV, TSV and their kin. Every cell stays text, and a row that does not fit is refused, never dropped."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cellsvm.errors import DataError
from cellsvm.table.decimals import find_decimal
from cellsvm.table.dialect import find_delimiter, without_stray_blanks
from cellsvm.table.header import HEAD_ROWS, count_titles, has_header, usual_width
from cellsvm.table.margins import row_at, without_margins
from cellsvm.table.metadata import with_reading
from cellsvm.table.names import positional_names, tidy_names
from cellsvm.table.spelling import shown
from cellsvm_schema.reading import Reading, ReadOptions

_BLOCK_BYTES = 2**21  # also the longest row


class _Line(NamedTuple):
    cells: list[str]
    start: int  # in bytes
    end: int


def read_delimited(content: bytes, options: ReadOptions, expected: Sequence[str] | None) -> pa.Table:
    delimiter = options.delimiter or ("\t" if options.format == "tsv" else find_delimiter(content))
    content = without_stray_blanks(content, delimiter)
    head = _head(content, delimiter)
    titles = count_titles([line.cells for line in head], options.header, expected)
    rows = [line.cells for line in head[titles:]]
    header = has_header(rows, expected) if options.header is None else options.header
    # Predictions are matched to the user's rows by position, so a row of gaps must keep its place.
    keeps_places = expected is not None or bool(options.all_rows)
    start = head[titles].end if header else 0 if keeps_places and not titles else head[titles].start
    width = usual_width(rows[1:]) if header and len(rows) > 1 else usual_width(rows)
    body, empty_lines = _body(content, start, width, delimiter, keeps_places and width == 1)
    table = body if options.all_rows else _without_empty_rows(body, only_at_end=keeps_places)
    table = _named(table, rows[0] if header else [], delimiter)
    is_plain = delimiter == "," and b'"' not in content  # so no cell holds a comma
    decimal = options.decimal or ("." if is_plain else find_decimal(table, delimiter))
    data, margins = (table, []) if options.all_rows else without_margins(table, header, decimal)
    empty_above = content.count(b"\n", 0, head[titles].start) - titles if start else 0
    title_rows = tuple(content[line.start : line.end].decode().strip() for line in head[:titles])
    reading = Reading(
        format="tsv" if delimiter == "\t" else "csv",
        header=header,
        delimiter=delimiter,
        decimal=decimal,
        title_rows=title_rows,
        margin_rows=tuple(delimiter.join(row_at(table, position)) for position in margins),
        empty_rows=empty_above + empty_lines + len(body) - len(table),
    )
    return with_reading(data, reading)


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


def _body(content: bytes, start: int, width: int, delimiter: str, keeps_lines: bool) -> tuple[pa.Table, int]:
    """The rows from byte `start` on, and how many lines were left out. `keeps_lines` keeps empty ones."""
    names = positional_names(width)
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    if start == len(content):
        return schema.empty_table(), 0
    misfits: list[arrow_csv.InvalidRow] = []
    blanks = 0

    def skip_if_empty(row: arrow_csv.InvalidRow) -> str:
        nonlocal blanks
        if row.text.replace(delimiter, "").strip():
            misfits.append(row)
            return "error"
        blanks += 1
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            # With threads, the row that is reported need not be the first that does not fit.
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=not keeps_lines,
                invalid_row_handler=skip_if_empty,
            ),
            arrow_csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
    except pa.ArrowInvalid:
        raise _misfit_error(content, start, delimiter, misfits) from None
    if len(table) and "\n" in table[-1][-1].as_py() and not content.rstrip().endswith(b'"'):
        raise DataError(f"Row {len(table)} opens a quote that is never closed. Close it, or remove it.")
    return table, blanks + (0 if keeps_lines else _count_empty_lines(content, max(start - 1, 0)))


def _count_empty_lines(content: bytes, start: int) -> int:
    if content.find(b"\n\n", start) < 0:
        return 0
    ends_a_line = np.frombuffer(content, np.uint8, offset=start) == ord("\n")
    return int(np.count_nonzero(ends_a_line[1:] & ends_a_line[:-1]))


def _misfit_error(
    content: bytes, start: int, delimiter: str, misfits: list[arrow_csv.InvalidRow]
) -> DataError:
    if not misfits:
        return DataError(f"A row is over {_BLOCK_BYTES:,} bytes long. Look for a quote that is not closed.")
    row = misfits[0]
    position = (b"\n" + content + b"\n").find(b"\n%s\n" % row.text.rstrip("\n").encode(), start)
    return DataError(
        f"Line {_line_at(content, position)} has {row.actual_columns} cells, but the table has "
        f"{row.expected_columns} columns: {shown(row.text)}. Correct or remove the line, quote cells that "
        f"hold {delimiter!r}, or set delimiter."
    )


def _line_at(content: bytes, position: int) -> int:
    return content.count(b"\n", 0, position) + 1


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(column), "")


def _without_empty_rows(table: pa.Table, *, only_at_end: bool) -> pa.Table:
    is_empty = np.ones(len(table), bool)
    for column in table.columns:
        is_empty &= _is_blank(column).to_numpy()
        if not is_empty.any():
            return table
    return table.filter(~(np.logical_and.accumulate(is_empty[::-1])[::-1] if only_at_end else is_empty))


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
    names = header[:width] or [""] * width
    names[0] = names[0].removeprefix("# ")  # NumPy writes its header as a comment
    return table.select(range(width)).rename_columns(tidy_names(names))
