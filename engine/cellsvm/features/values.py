"""One way to ask for a column's numbers or texts, whether the rows came as a table, an array or lists.

A column is asked for by its `source`: its position among the names that the cells were opened with.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.control import check_cancelled
from cellsvm.errors import DataError
from cellsvm.table.columns import (
    NO_ROWS,
    Parsed,
    Texts,
    iso_seconds,
    numbers_in,
    pooled_array,
    spread,
    texts_in,
)
from cellsvm.table.dates import counted_seconds, find_order, seconds_of, stated_order, unit_of_count
from cellsvm.table.frames import NESTED_CELL, cell_texts
from cellsvm.table.metadata import reading_of
from cellsvm.table.spelling import category_of, number_of, shown, text_of
from cellsvm_schema.reading import DateOrder, Reading

_CELLS_AT_ONCE = 2**19
_FEWEST_ROWS_AT_ONCE = 2048
_PLAIN_NUMBERS = {float, int, bool, type(None)}
_PLAIN_TEXTS = {str, type(None)}
_FIRST_ROW = np.zeros(1, np.int64)


def slices(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """The table in pieces whose numbers stay in the processor's cache, each with its first row."""
    step = max(_CELLS_AT_ONCE // max(table.num_columns, 1), _FEWEST_ROWS_AT_ONCE)
    if len(table) <= step:
        yield 0, table
    else:
        yield from ((start, table.slice(start, step)) for start in range(0, len(table), step))


class RawValues(ABC):
    names: Sequence[str]
    row_numbers: Ints | range  # of each row in the user's table, from 0
    reading = Reading()

    def __len__(self) -> int:
        return len(self.row_numbers)

    @abstractmethod
    def texts(self, source: int) -> Texts: ...

    @abstractmethod
    def parsed(self, source: int) -> Parsed: ...

    def categories(self, source: int) -> Texts:
        """The texts as they are compared. They are kept, since a column may have several codes."""
        if source not in self._categories:
            distinct, codes = self.texts(source)
            self._categories[source] = Texts(list(map(category_of, distinct)), codes)
        return self._categories[source]

    @cached_property
    def _categories(self) -> dict[int, Texts]:
        return {}

    def numbers(self, sources: Sequence[int]) -> NDArray[Any]:
        """[rows, sources], in any layout, with NaN for gaps. Words are refused."""
        block = pooled_array(len(sources), len(self))
        for values, source in zip(block, sources, strict=True):
            values[:], words = self.parsed(source)
            if len(words):
                self.refuse(words[0], source, "is not a number. Correct it, or leave it empty for a gap")
        return block.T

    def moments(self, source: int, order: DateOrder | None, unit: float | None = None) -> Parsed:
        """Dates as seconds since 1970. With a `unit`, every number is a count of that many seconds."""
        name, texts = self.names[source], self.texts(source)
        order = stated_order(self.reading, name) or order
        order = order or find_order(texts.distinct, name, self.reading.date_orders.values())

        def moment(text: str) -> float | None:
            count = number_of(text, self.reading.decimal) if unit else None
            if unit and count is not None and math.isfinite(count):
                return counted_seconds(count, unit)
            if own := unit_of_count(text):
                return counted_seconds(float(text.replace(",", ".")), own)
            return seconds_of(text, order)

        return spread(list(map(moment, texts.distinct)), texts)

    def seconds(self, source: int, order: DateOrder | None, unit: float | None = None) -> Doubles:
        """As `moments`, with NaN for gaps. Words are refused."""
        values, words = self.moments(source, order, unit)
        if len(words):
            like = {"dmy": "31/12/2024 or ", "mdy": "12/31/2024 or ", None: ""}[order]
            way_out = f"Write it like {like}2024-12-31, or train with types giving the column another type"
            self.refuse(words[0], source, f"is not a date. {way_out}")
        return values

    def matching(self, source: int, pattern: str) -> Ints:
        """The rows whose text holds the pattern."""
        distinct, codes = self.texts(source)
        return np.flatnonzero(np.array([bool(re.search(pattern, text)) for text in distinct], bool)[codes])

    def refuse_infinite(self, values: NDArray[Any], sources: Sequence[int]) -> None:
        """`values` is [rows, sources]."""
        if (is_infinite := np.isinf(values)).any():
            row, column = np.argwhere(is_infinite)[0]
            self.refuse(row, sources[column], "is infinite. Give a finite number, or leave it empty")

    def place(self, row: int, source: int) -> str:
        distinct, codes = self.texts(source)
        number, text = self.row_numbers[row] + 1, distinct[int(codes[row])]
        has_other_mark = number_of(text, self.reading.decimal) is None and number_of(text, ",") is not None
        why = " (written for a decimal comma, but read with a decimal point)" * has_other_mark
        return f"In row {number}, column {shown(self.names[source])}, {shown(text)}{why}"

    def _unless_nested(self, texts: Texts, source: int) -> Texts:
        if NESTED_CELL in texts.distinct:
            row = int((texts.codes == texts.distinct.index(NESTED_CELL)).argmax())
            raise DataError(
                f"Row {self.row_numbers[row] + 1}, column {shown(self.names[source])} holds a list or an "
                "object, but a cell must be one value. Give each nested value a column of its own, or "
                "train with this column in ignore."
            )
        return texts

    def refuse(self, row: int, source: int, reason: str) -> NoReturn:
        raise DataError(f"{self.place(row, source)} {reason}.")


class TableValues(RawValues):
    def __init__(
        self, columns: Sequence[Any], names: Sequence[str], row_numbers: Ints | range, reading: Reading
    ) -> None:
        self.columns, self.names, self.row_numbers, self.reading = columns, names, row_numbers, reading

    @classmethod
    def of(cls, table: pa.Table, first_row: int = 0) -> Self:
        numbers = range(first_row, first_row + len(table))
        return cls(table.columns, table.column_names, numbers, reading_of(table))

    def take(self, rows: Ints) -> Self:
        columns = pa.Table.from_arrays(self.columns, self.names).take(rows).columns
        return type(self)(columns, self.names, np.asarray(self.row_numbers)[rows], self.reading)

    def texts(self, source: int) -> Texts:
        check_cancelled()
        return self._unless_nested(texts_in(self.columns[source]), source)

    def parsed(self, source: int) -> Parsed:
        check_cancelled()
        return numbers_in(self.columns[source], self.reading.decimal)

    def moments(self, source: int, order: DateOrder | None, unit: float | None = None) -> Parsed:
        seconds = None if unit else iso_seconds(self.columns[source])
        return super().moments(source, order, unit) if seconds is None else Parsed(seconds, NO_ROWS)

    def matching(self, source: int, pattern: str) -> Ints:
        found = pc.match_substring_regex(self.columns[source].cast(pa.string()), pattern)
        return np.flatnonzero(found.fill_null(False))


class ListValues(RawValues):
    """Rows of Python values, or an array. For a few rows, Arrow would cost more than all the rest."""

    def __init__(self, rows: Any, positions: Sequence[Any], names: Sequence[str], first_row: int) -> None:
        self.rows, self.positions, self.names = rows, positions, names
        self.row_numbers = range(first_row, first_row + len(rows))

    def _column(self, source: int) -> list[Any]:
        return list(map(itemgetter(self.positions[source]), self.rows))

    def texts(self, source: int) -> Texts:
        cells = self._column(source)
        if len(cells) == 1:
            return self._unless_nested(Texts(cell_texts(cells), _FIRST_ROW), source)
        if not set(map(type, cells)) <= _PLAIN_TEXTS:  # as keys, 1 and True would be the same
            cells = cell_texts(cells)
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        rows = np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))
        return self._unless_nested(Texts(list(map(text_of, codes)), rows), source)

    def parsed(self, source: int) -> Parsed:
        cells = [int(cell) if isinstance(cell, bool | np.bool_) else cell for cell in self._column(source)]
        texts = Texts(cell_texts(cells), np.arange(len(cells)))
        return spread([number_of(text, ".") for text in texts.distinct], texts)

    def numbers(self, sources: Sequence[int]) -> NDArray[Any]:
        positions = [self.positions[source] for source in sources]
        if isinstance(self.rows, np.ndarray):
            is_all = positions == list(range(self.rows.shape[1]))
            return self.rows if is_all else self.rows.take(positions, axis=1)
        picked = [row[position] for row in self.rows for position in positions]
        if set(map(type, picked)) <= _PLAIN_NUMBERS:
            try:
                return np.array(picked, np.float64).reshape(len(self), len(positions))
            except OverflowError:
                pass  # an integer past float64, which the slow way finds and names
        return super().numbers(sources)
