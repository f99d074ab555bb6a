"""CSV, TSV and their kin: which lines are the header and the data. Every cell stays text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.core.arrays import Flags, Ints
from cellsvm.errors import DataError
from cellsvm.table.content import Content, ReadRequest, part_of
from cellsvm.table.dialect import DecimalFinder, find_delimiter, without_stray_blanks
from cellsvm.table.header import HEAD_ROWS, count_titles, has_header, is_value, usual_width
from cellsvm.table.lines import Body, first_lines
from cellsvm.table.margins import count_notes, count_totals, row_at, starts_with_units
from cellsvm.table.metadata import with_reading
from cellsvm.table.names import tidy_names
from cellsvm_schema.reading import Reading

_FEWEST_ROWS = 8


def read_delimited(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    options, expected = request.options, request.expected
    delimiter = options.delimiter or ("\t" if options.format == "tsv" else find_delimiter(content, request))
    content = without_stray_blanks(content, delimiter, request.scratch)
    head = first_lines(content, delimiter, request.limits)
    titles = count_titles([line.cells for line in head], options.header, expected)
    rows = [line.cells for line in head[titles:]]
    header = has_header(rows, expected) if options.header is None else options.header
    if header and len(head) == 1 and sum(map(is_value, rows[0])) > _FEWEST_ROWS:
        raise DataError(
            f"The file is one line of {len(rows[0]):,} cells, with no rows under its header. If it was sent "
            "with curl -d, which drops line ends, use --data-binary."
        )
    start = head[titles].end if header else head[titles].start if titles else 0
    width = usual_width(rows[1:]) if header and len(rows) > 1 else usual_width(rows)
    if header and width < len(rows[0]) and any(len(row) == len(rows[0]) for row in rows[1:]):
        width = len(rows[0])  # so that the short rows are blamed, however many they are
    body = Body(content, start, width, delimiter, keeps_empty_lines=width == 1)
    reading = Reading(
        format="tsv" if delimiter == "\t" else "csv",
        header=header,
        delimiter=delimiter,
        title_rows=tuple(
            part_of(content, at.start, at.end - at.start).decode().strip() for at in head[:titles]
        ),
        empty_rows=head[titles].empty_above if start else 0,
    )
    if header and len(rows[0]) == width - 1 and all(row[0] == str(at) for at, row in enumerate(rows[1:], 1)):
        rows[0].insert(0, "")  # R gives its row numbers no cell in the header
    return _DataRows(body, rows[0] if header else [], request).read(reading)


class _DataRows:
    def __init__(self, body: Body, header: list[str], request: ReadRequest) -> None:
        self.body, self.header, self.request = body, header, request
        self.empty_rows = self.kept_empty_rows = self.repeated_headers = 0

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        options, delimiter = self.request.options, self.body.delimiter
        decimals = DecimalFinder(delimiter, self.request)
        tables = self._tables()
        table = next(tables)
        margins = []
        units, filled = 0, _filled_rows(table)
        if self.header and not options.all_rows and starts_with_units(table.take(filled[:HEAD_ROWS])):
            margins, units = [row_at(table, filled[0])], int(filled[0]) + 1
            self.kept_empty_rows -= units - 1
        first = table = table.slice(units)
        earlier = 0
        decimals.add(table)
        for following in tables:
            yield with_reading(table, reading.model_copy(update={"decimal": decimals.so_far}))
            earlier, table = earlier + len(table), following
            decimals.add(table)
        decimal = decimals.settle()
        empty_rows = reading.empty_rows + self.empty_rows + self.body.blank_lines
        repeated_headers, kept = self.repeated_headers, self.kept_empty_rows
        if not options.all_rows:
            filled = _filled_rows(table)
            last = table.take(filled) if len(filled) < len(table) else table
            stop = len(last) - count_notes(last)
            stop -= count_totals(
                first if earlier else None, lambda: self._again(units, earlier), last[:stop], decimal
            )
            margins += [row_at(last, position) for position in range(stop, len(last))]
            end = int(filled[stop - 1]) + 1 if stop else 0
            above_margins = len(table) - end - (len(last) - stop)
            table, empty_rows, kept = table.slice(0, end), empty_rows + above_margins, kept - above_margins
        found = {
            "decimal": decimal,
            "decimal_is_known": bool(decimals.proofs),
            "empty_rows": empty_rows,
            "kept_empty_rows": kept,
            "repeated_headers": repeated_headers,
            "margin_rows": tuple(map(delimiter.join, margins)),
        }
        yield with_reading(table, reading.model_copy(update=found))

    def _again(self, start: int, rows: int) -> Iterator[pa.Table]:
        for table in self._tables() if rows else ():
            yield (table := table.slice(start, rows))
            start, rows = 0, rows - len(table)

    def _tables(self) -> Iterator[pa.Table]:
        """At least one, and none that is too short to judge units or totals from, unless it is alone."""
        self.empty_rows = self.kept_empty_rows = self.repeated_headers = 0
        kept = self.body if self.request.options.all_rows else map(self._without_headers, self._up_to_last())
        names = None
        for table in _without_short_ones(kept):
            names = names or self._names(table)
            yield pa.Table.from_arrays(table.columns[: len(names)], names)

    def _up_to_last(self) -> Iterator[pa.Table]:
        """Only the empty rows at the end are left out, since answers are matched to rows by position."""
        for table in self.body:
            is_filled = ~_rows_of(table, repeat(""))
            stop = len(table) - int(is_filled[::-1].argmax()) if is_filled.any() else 0
            self.kept_empty_rows += stop - int(is_filled.sum()) + (self.empty_rows if stop else 0)
            if stop and self.empty_rows:
                blanks, self.empty_rows = pa.repeat("", self.empty_rows), 0
                yield pa.Table.from_arrays([blanks] * table.num_columns, schema=table.schema)
            self.empty_rows += len(table) - stop
            self.request.limits.check_shape(self.empty_rows + self.body.blank_lines, 0)  # they cost time too
            yield table.slice(0, stop)

    def _without_headers(self, table: pa.Table) -> pa.Table:
        """Files that were joined repeat their header. One name alone, or numbers, could be data."""
        if not 1 < len(self.header) <= table.num_columns or all(map(is_value, self.header)):
            return table
        is_header = _rows_of(table, self.header)
        self.repeated_headers += int(is_header.sum())
        return table.filter(~is_header) if is_header.any() else table

    def _names(self, first: pa.Table) -> list[str]:
        """The nameless, empty columns that delimiters at the ends of lines make are left out."""
        header, expected = self.header, self.request.expected
        named = max((at + 1 for at, name in enumerate(header) if name), default=0)
        # A few unnamed rows may end in real gaps, so a model keeps room for its inputs and its target.
        width = _filled_width(first, max(named, 1) if header or expected is None else len(expected) + 1)
        if width < first.num_columns:
            for table in replace(self.body):
                width = _filled_width(table, width)
        if header and not named <= width <= len(header):
            raise DataError(
                f"The header has {named} names, but the rows have {width} cells. Give every column a name, "
                f"quote cells that hold {self.body.delimiter!r}, or set delimiter or header."
            )
        names = header[:width] or [""] * width
        names[0] = names[0].removeprefix("# ")  # NumPy writes its header as a comment
        return tidy_names(names)


def _without_short_ones(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held = None
    for table in tables:
        if held is not None and min(len(held), len(table)) >= _FEWEST_ROWS:
            yield held
            held = None
        if held is None or not len(held):
            held = table
        elif len(table):
            held = pa.concat_tables([held, table])
    yield held


def _holds(column: pa.ChunkedArray, text: str) -> Flags:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), pa.scalar(text, pa.string())).to_numpy())


def _filled_width(table: pa.Table, least: int) -> int:
    width: int = table.num_columns
    while width > least and _holds(table[width - 1], "").all():
        width -= 1
    return width


def _filled_rows(table: pa.Table) -> Ints:
    return np.flatnonzero(~_rows_of(table, repeat("")))


def _rows_of(table: pa.Table, cells: Iterable[str]) -> Flags:
    is_same = np.ones(len(table), bool)
    for column, text in zip(table.itercolumns(), cells, strict=False):
        is_same &= _holds(column, text)
        if not is_same.any():
            break
    return is_same
