"""CSV, TSV and their kin: which lines are the header and the data. Every cell stays text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.core.arrays import Flags
from cellsvm.errors import DataError
from cellsvm.table.content import Content, ReadRequest, part_of
from cellsvm.table.decimals import DecimalFinder
from cellsvm.table.dialect import find_delimiter, without_stray_blanks
from cellsvm.table.header import count_titles, has_header, is_value, usual_width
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
    # Predictions are matched to the user's rows by position, so a row of gaps must keep its place.
    keeps_places = expected is not None or bool(options.all_rows)
    start = head[titles].end if header else 0 if keeps_places and not titles else head[titles].start
    width = usual_width(rows[1:]) if header and len(rows) > 1 else usual_width(rows)
    body = Body(content, start, width, delimiter, keeps_empty_lines=width == 1 or not keeps_places)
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
        self.empty_rows = self.repeated_headers = 0
        self.skips_among_rows = False

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        options, delimiter = self.request.options, self.body.delimiter
        decimals = DecimalFinder(delimiter, self.request)
        tables = self._tables()
        table = next(tables)
        margins = []
        if self.header and not options.all_rows and starts_with_units(table):
            margins, table = [row_at(table, 0)], table.slice(1)
        first, units, earlier = table, len(margins), 0
        decimals.add(table)
        for following in tables:
            yield with_reading(table, reading.model_copy(update={"decimal": decimals.so_far}))
            earlier, table = earlier + len(table), following
            decimals.add(table)
        decimal = decimals.settle()
        empty_rows = reading.empty_rows + self.empty_rows + self.body.blank_lines
        repeated_headers = self.repeated_headers
        if not options.all_rows:
            stop = len(table) - count_notes(table)
            stop -= count_totals(
                first if earlier else None, lambda: self._again(units, earlier), table[:stop], decimal
            )
            margins += [row_at(table, position) for position in range(stop, len(table))]
            table = table.slice(0, stop)
        found = {
            "decimal": decimal,
            "decimal_is_known": bool(decimals.proofs),
            "empty_rows": empty_rows,
            "rows_of_gaps": self._count_rows_of_gaps() if self.skips_among_rows else 0,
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
        options, is_for_model = self.request.options, self.request.expected is not None
        self.empty_rows = self.repeated_headers = 0
        kept = iter(self.body) if options.all_rows else self._up_to_last() if is_for_model else self._filled()
        names = None
        for table in _without_short_ones(kept if options.all_rows else map(self._without_headers, kept)):
            names = names or self._names(table)
            yield pa.Table.from_arrays(table.columns[: len(names)], names)

    def _filled(self) -> Iterator[pa.Table]:
        for table in self.body:
            is_empty = _rows_of(table, repeat(""))
            self.skips_among_rows |= bool((~is_empty & (self.empty_rows + is_empty.cumsum() > 0)).any())
            self._skip(int(is_empty.sum()))
            yield table.filter(~is_empty) if is_empty.any() else table

    def _count_rows_of_gaps(self) -> int:
        """The empty rows that a reading for a model would keep: not blank lines, nor those at the end."""
        body, seen, among = replace(self.body, keeps_empty_lines=self.body.width == 1), 0, 0
        for table in body:
            is_empty = _rows_of(table, repeat(""))
            among = int((seen + is_empty.cumsum())[~is_empty].max(initial=among))
            seen += int(is_empty.sum())
        return among

    def _up_to_last(self) -> Iterator[pa.Table]:
        """Only the empty rows at the end are left out."""
        for table in self.body:
            is_filled = ~_rows_of(table, repeat(""))
            stop = len(table) - int(is_filled[::-1].argmax()) if is_filled.any() else 0
            if stop and self.empty_rows:
                blanks, self.empty_rows = pa.repeat("", self.empty_rows), 0
                yield pa.Table.from_arrays([blanks] * table.num_columns, schema=table.schema)
            self._skip(len(table) - stop)
            yield table.slice(0, stop)

    def _without_headers(self, table: pa.Table) -> pa.Table:
        """Files that were joined repeat their header. One name alone, or numbers, could be data."""
        if not 1 < len(self.header) <= table.num_columns or all(map(is_value, self.header)):
            return table
        is_header = _rows_of(table, self.header)
        self.repeated_headers += int(is_header.sum())
        return table.filter(~is_header) if is_header.any() else table

    def _skip(self, rows: int) -> None:
        self.empty_rows += rows
        self.request.limits.check_shape(self.empty_rows + self.body.blank_lines, 0)  # they cost time too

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


def _rows_of(table: pa.Table, cells: Iterable[str]) -> Flags:
    is_same = np.ones(len(table), bool)
    for column, text in zip(table.itercolumns(), cells, strict=False):
        is_same &= _holds(column, text)
        if not is_same.any():
            break
    return is_same
