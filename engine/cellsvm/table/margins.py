"""Rows that spreadsheets put around the data, and that fit its columns: units above it and totals below."""

import math
import re
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles
from cellsvm.errors import DataError
from cellsvm.table.columns import numbers_in
from cellsvm.table.header import HEAD_ROWS, UNIT, holds_values, is_value
from cellsvm.table.names import listed
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, fold, number_of, shown
from cellsvm_schema.reading import DecimalMark

_NO_UNIT = GAPS_AMONG_NUMBERS - {"-"}  # a dash is how a count gives its unit
_SUMMARY = re.compile(
    r"(?:grand |sub ?)?totals?\b.{0,20}|(?:sum|summe|somme|suma|totaal|totale|gesamt|average|avg|mean):?"
)
_NOTE = re.compile(r"\s*(?:[*#©]|[^\W\d][\w ]{0,20}: \S)")
_SURVEY_HEADINGS = {"response", "open-ended response"}  # in the second row of a survey's export
_COLUMNS_JUDGED = 50
_MOST_SUMMARY_ROWS = 4
_FEWEST_ROWS_WITHOUT_LABEL = 5  # in fewer, a row may well be the sum of the others

Tables = Callable[[], Iterable[pa.Table]]


@dataclass
class _Summary:
    """Of a column's finite numbers."""

    count: int = 0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    def add(self, values: Doubles) -> None:
        values = values[np.isfinite(values)]
        with np.errstate(over="ignore", invalid="ignore"):
            self.count, self.total = self.count + len(values), self.total + float(values.sum())
        self.low, self.high = values.min(initial=self.low), values.max(initial=self.high)

    def is_outgrown_by(self, text: str, decimal: DecimalMark) -> bool:
        return abs(_number(text, decimal)) > max(-self.low, self.high, 0)

    def is_summed_up_by(self, text: str, decimal: DecimalMark) -> bool:
        """Whether the text is the sum or the mean of values that vary, to the digits that it shows."""
        if self.low >= self.high:
            return False
        digits = len(re.split(r"\D", text.partition(decimal)[2])[0]) + 2 * ("%" in text)
        return any(
            math.isclose(summary, _number(text, decimal), rel_tol=1e-9, abs_tol=0.51 * 10.0**-digits)
            for summary in (self.total, self.total / self.count)
        )


def row_at(table: pa.Table, position: int) -> list[str]:
    return [column[position].as_py().strip() for column in table.columns]


def starts_with_units(table: pa.Table) -> bool:
    if len(table) < 2:
        return False
    row = _judged_row(table, 0)
    filled = {at: key for at, key in enumerate(map(fold, row)) if key not in _NO_UNIT}
    below = {at: [fold(cell) for cell in table[at][1:HEAD_ROWS].to_pylist()] for at in filled}
    if sum(key in _SURVEY_HEADINGS and key not in below[at] for at, key in filled.items()) > bool(row[0]):
        return True
    if any(is_value(key) for key in filled.values() if key != "-"):
        return False
    words = [at for at, key in filled.items() if key not in below[at] and holds_values(below[at])]
    if {filled[at] for at in words} == {"-"} and set(filled.values()) != {"-"}:
        return False  # gaps in a row of data
    if words and 2 * sum(bool(UNIT.fullmatch(filled[at])) for at in words) >= len(words):
        return True
    if len(words) > 1:
        raise DataError(
            f"Row 1 could be units or more names: it has {shown(row[words[0]])} above the numbers of column "
            f"{shown(table.column_names[words[0]])}, and no number itself. "
            "Keep one row of names above the data, or set all_rows=true if it is data."
        )
    return False


def count_notes(table: pa.Table) -> int:
    """How many rows at the end hold nothing but the likes of `Source: the census`."""
    stop = len(table)
    while stop > max(1, len(table) - _MOST_SUMMARY_ROWS) and table.num_columns > 2:
        if not _NOTE.match(table[0][stop - 1].as_py()) or any(row_at(table, stop - 1)[1:]):
            break
        stop -= 1
    return len(table) - stop


def count_totals(first: pa.Table | None, earlier: Tables, last: pa.Table, decimal: DecimalMark) -> int:
    """How many rows at the end of a file's `last` batch sum it up.

    If there are other batches, `first` is the first, and `earlier` reads them again.
    """
    stop = len(last)
    while stop > max(1, len(last) - _MOST_SUMMARY_ROWS) and _has_summary_label(first, last, stop - 1):
        stop -= 1
    if stop == len(last):
        return int(_ends_with_sums(earlier, last, decimal))
    rows = [_number_cells(last, position, decimal) for position in range(stop, len(last))]
    summaries = _summaries(chain(earlier(), [last[:stop]]), set(chain(*rows)), decimal)
    if any(summaries[at].is_summed_up_by(text, decimal) for cells in rows for at, text in cells.items()):
        return len(rows)
    if all(row := _judged_row(last, len(last) - 1)):
        return 0  # a firm can be called Total
    if stop == 1 and all(_number(text, decimal) == summaries[at].total for at, text in rows[0].items()):
        return len(rows)
    raise DataError(
        f"The last row, {listed(row)}, looks like totals, but does not add up. "
        "Remove it, or set all_rows=true if it is data."
    )


def _has_summary_label(first: pa.Table | None, last: pa.Table, position: int) -> bool:
    """A label that recurs among the first rows is a category."""
    head = last[:position] if first is None else first
    return any(
        _SUMMARY.fullmatch(fold(cell)) and cell not in head[at][:HEAD_ROWS].to_pylist()
        for at, cell in enumerate(_judged_row(last, position))
    )


def _ends_with_sums(earlier: Tables, last: pa.Table, decimal: DecimalMark) -> bool:
    """With no label to go by, most of the row's numbers must be sums that outgrow their columns."""
    end = len(last) - 1
    if end < _FEWEST_ROWS_WITHOUT_LABEL:
        return False
    cells = _number_cells(last, end, decimal)
    needed = max(len(cells) // 2 + 1, 2 if all(_judged_row(last, end)) else 1)
    # A few rows spare most files a pass over all the others.
    for tables in ([last[: min(HEAD_ROWS, end)]], chain(earlier(), [last[:end]])):
        if len(cells) < needed:
            return False
        summaries = _summaries(tables, cells.keys(), decimal)
        cells = {at: text for at, text in cells.items() if summaries[at].is_outgrown_by(text, decimal)}
    return sum(summaries[at].is_summed_up_by(text, decimal) for at, text in cells.items()) >= needed


def _summaries(tables: Iterable[pa.Table], columns: Set[int], decimal: DecimalMark) -> dict[int, _Summary]:
    summaries = {at: _Summary() for at in columns}
    for table in tables:
        for at, summary in summaries.items():
            summary.add(numbers_in(table[at], decimal).values)
    return summaries


def _judged_row(table: pa.Table, position: int) -> list[str]:
    return row_at(table.select(range(min(table.num_columns, _COLUMNS_JUDGED))), position)


def _number_cells(table: pa.Table, position: int, decimal: DecimalMark) -> dict[int, str]:
    row = _judged_row(table, position)
    return {at: text for at, text in enumerate(row) if math.isfinite(_number(text, decimal))}


def _number(text: str, decimal: DecimalMark) -> float:
    value = number_of(text, decimal)
    return np.nan if value is None else value
