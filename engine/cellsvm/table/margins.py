"""Rows that spreadsheets put around the data, and that fit its columns: units above it and totals below."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cellsvm.arrays import Doubles
from cellsvm.errors import DataError
from cellsvm.table.columns import numbers_in
from cellsvm.table.header import HEAD_ROWS, holds_values, is_value
from cellsvm.table.names import listed
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, fold, number_of, shown
from cellsvm_schema.reading import DecimalMark

_UNIT = re.compile(
    r"-|[(\[].*[)\]]|.{0,8}[%°$€£¥/].{0,8}|[kcmμn]?(?:m[23]?|g|s|l|w|wh|v|hz)|[hkm]?pa|h|min|in|ft|lbs?|oz|ppm"
    r"|(?:year|month|week|day|hour|minute|second|unit)s?|count|pcs|percent|usd|eur|gbp|chf"
)
_NO_UNIT = GAPS_AMONG_NUMBERS - {"-"}  # a dash is how a count gives its unit
_SUMMARY = re.compile(
    r"(?:grand |sub ?)?totals?\b.{0,20}|(?:sum|summe|somme|suma|totaal|totale|gesamt|average|avg|mean):?"
)
_COLUMNS_JUDGED = 50
_MOST_SUMMARY_ROWS = 4
_FEWEST_ROWS_WITHOUT_LABEL = 5  # in fewer, a row may well be the sum of the others


def without_margins(table: pa.Table, has_header: bool, decimal: DecimalMark) -> tuple[pa.Table, list[int]]:
    """The data alone, and the positions of the rows that were left out."""
    judged = table.select(range(min(table.num_columns, _COLUMNS_JUDGED)))
    start = int(has_header and _starts_with_units(judged))
    stop = start + _rows_above_summaries(judged.slice(start), decimal)
    return table.slice(start, stop - start), [*range(start), *range(stop, len(table))]


def row_at(table: pa.Table, position: int) -> list[str]:
    return [column[position].as_py().strip() for column in table.columns]


def _starts_with_units(table: pa.Table) -> bool:
    if len(table) < 2:
        return False
    row = row_at(table, 0)
    filled = {at: key for at, key in enumerate(map(fold, row)) if key not in _NO_UNIT}
    if any(is_value(key) for key in filled.values() if key != "-"):
        return False
    below = {at: [fold(cell) for cell in table[at][1:HEAD_ROWS].to_pylist()] for at in filled}
    words = [at for at, key in filled.items() if key not in below[at] and holds_values(below[at])]
    if {filled[at] for at in words} == {"-"} and set(filled.values()) != {"-"}:
        return False  # gaps in a row of data
    if words and 2 * sum(bool(_UNIT.fullmatch(filled[at])) for at in words) >= len(words):
        return True
    if len(words) > 1:
        raise DataError(
            f"Row 1 could be units or more names: it has {shown(row[words[0]])} above the numbers of column "
            f"{shown(table.column_names[words[0]])}, and no number itself. "
            "Keep one row of names above the data, or set all_rows=true if it is data."
        )
    return False


def _rows_above_summaries(table: pa.Table, decimal: DecimalMark) -> int:
    first = len(table)
    while first > max(2, len(table) - _MOST_SUMMARY_ROWS) and _has_summary_label(table, first - 1):
        first -= 1
    if first == len(table):
        return first - _ends_with_sums(table, decimal)
    data = table.slice(0, first)
    for position in range(first, len(table)):
        cells = _number_cells(table, position, decimal)
        if any(_sums_up(_numbers(data[at], decimal), text, decimal) for at, text in cells.items()):
            return first
    if all(row := row_at(table, len(table) - 1)):
        return len(table)  # a firm can be called Total
    raise DataError(
        f"The last row, {listed(row)}, looks like totals, but does not add up. "
        "Remove it, or set all_rows=true if it is data."
    )


def _has_summary_label(table: pa.Table, position: int) -> bool:
    """A label that recurs among the first rows is a category."""
    head = table.slice(0, min(HEAD_ROWS, position))
    return any(
        _SUMMARY.fullmatch(fold(cell)) and cell not in head[at].to_pylist()
        for at, cell in enumerate(row_at(table, position))
    )


def _ends_with_sums(table: pa.Table, decimal: DecimalMark) -> bool:
    """With no label to go by, most of the row's numbers must be sums that outgrow their columns."""
    last = len(table) - 1
    if last < _FEWEST_ROWS_WITHOUT_LABEL:
        return False
    cells = _number_cells(table, last, decimal)
    needed = max(len(cells) // 2 + 1, 2 if all(row_at(table, last)) else 1)
    for rows in (min(HEAD_ROWS, last), last):  # the first rows spare most files a pass over all the others
        if len(cells) < needed:
            return False
        columns = {at: _numbers(table[at][:rows], decimal) for at in cells}
        cells = {at: text for at, text in cells.items() if _outgrows(columns[at], text, decimal)}
    return sum(_sums_up(columns[at], text, decimal) for at, text in cells.items()) >= needed


def _number_cells(table: pa.Table, position: int, decimal: DecimalMark) -> dict[int, str]:
    row = row_at(table, position)
    return {at: text for at, text in enumerate(row) if np.isfinite(_number(text, decimal))}


def _number(text: str, decimal: DecimalMark) -> float:
    value = number_of(text, decimal)
    return np.nan if value is None else value


def _numbers(column: pa.ChunkedArray, decimal: DecimalMark) -> Doubles:
    values = numbers_in(column, decimal).values
    return np.asarray(values[np.isfinite(values)])


def _outgrows(values: Doubles, text: str, decimal: DecimalMark) -> bool:
    return bool(abs(_number(text, decimal)) > np.abs(values).max(initial=0))


def _sums_up(values: Doubles, text: str, decimal: DecimalMark) -> bool:
    """Whether the text is the sum or the mean of values that vary, to the digits that it shows."""
    if len(values) < 2 or values.min() == values.max():
        return False
    digits = len(re.split(r"\D", text.partition(decimal)[2])[0]) + 2 * ("%" in text)
    with np.errstate(over="ignore", invalid="ignore"):
        summaries: Sequence[float] = (values.sum(), values.mean())
        return bool(np.isclose(summaries, _number(text, decimal), rtol=1e-9, atol=0.51 * 10.0**-digits).any())
