"""Walking over the training table, a few thousand usable rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from cellsvm.arrays import Doubles, Flags
from cellsvm.features.cells import TableCells, slices
from cellsvm.features.outcomes import Outcomes
from cellsvm.table import reading_of

Batches = Callable[[], Iterable[pa.Table]]


def cells_of(table: pa.Table, first_row: int) -> Iterator[TableCells]:
    """Here a column's `source` is its position in the table."""
    names, reading = table.column_names, reading_of(table)
    for start, piece in slices(table):
        numbers = np.arange(first_row + start, first_row + start + len(piece))
        yield TableCells(piece.columns, names, numbers, reading)


def all_cells(batches: Batches) -> Iterator[TableCells]:
    first_row = 0
    for table in batches():
        if len(table):
            yield from cells_of(table, first_row)
        first_row += len(table)


@dataclass(frozen=True)
class Piece:
    """Rows that have a target and a weight above 0."""

    cells: TableCells
    target: Doubles
    weight: Doubles

    @classmethod
    def usable_in(cls, cells: TableCells, outcomes: Outcomes) -> Self:
        target, weight = outcomes.read(cells)
        return cls(cells, target, weight).where(weight > 0)

    def where(self, is_kept: Flags) -> Self:
        if is_kept.all():
            return self
        cells, kept = self.cells, np.flatnonzero(is_kept)
        columns = pa.Table.from_arrays(cells.columns, cells.names).take(kept).columns
        numbers = np.asarray(cells.row_numbers)[kept]
        return type(self)(
            TableCells(columns, cells.names, numbers, cells.reading), self.target[kept], self.weight[kept]
        )
