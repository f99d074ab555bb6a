"""Walking over the training table, a few thousand usable rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.features.outcomes import Outcomes
from cellsvm.features.values import TableValues, slices
from cellsvm.table import reading_of
from cellsvm.table.columns import empty_rows

Batches = Callable[[], Iterable[pa.Table]]


def values_of(table: pa.Table, first_row: int) -> Iterator[TableValues]:
    """Here a column's `source` is its position in the table. A file's empty rows are skipped."""
    names, reading = table.column_names, reading_of(table)
    for start, piece in slices(table):
        numbers = np.arange(first_row + start, first_row + start + len(piece))
        raw = TableValues(piece.columns, names, numbers, reading)
        if reading.kept_empty_rows and len(empty := empty_rows(raw.columns, np.arange(len(raw)))):
            raw = raw.take(np.delete(np.arange(len(raw)), empty))
        yield raw


def all_values(batches: Batches) -> Iterator[TableValues]:
    first_row = 0
    for table in batches():
        if len(table):
            yield from filter(len, values_of(table, first_row))
        first_row += len(table)


@dataclass(frozen=True)
class Piece:
    """Rows that have a target and a weight above 0."""

    raw: TableValues
    target: Doubles
    weight: Doubles

    @classmethod
    def usable_in(cls, raw: TableValues, outcomes: Outcomes) -> Self:
        target, weight = outcomes.read(raw)
        return cls(raw, target, weight).where(weight > 0)

    def where(self, is_kept: Flags) -> Self:
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        return type(self)(self.raw.take(kept), self.target[kept], self.weight[kept])
