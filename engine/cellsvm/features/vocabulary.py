"""The encoder of sparse rows. It numbers the features that training had, however large their indices.

One last feature holds the length of all that a row has beyond them. Training rows are 0 there, so it adds
to every distance and to no product, just as the features themselves would.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit

from cellsvm.core.arrays import Doubles, Hashes, Ints
from cellsvm.core.hashing import mix
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.errors import DataError
from cellsvm.features.sparse_input import AS_TRAINED, entries_in, first_key, refuse_bad_entries, row_of
from cellsvm.solvers.cpu.keys import Numbering
from cellsvm.table.libsvm_lines import sort_rows
from cellsvm.table.metadata import with_reading
from cellsvm.table.sparse import COLUMN, FEATURES, INDEX, Entries, column_of
from cellsvm_schema.reading import InputColumn, Reading

LARGEST_VALUE = 1e30
UNSEEN = "unseen"  # the name of the last feature


@dataclass(frozen=True)
class Vocabulary:
    columns: Ints  # rising; as a matrix would have them, from 0
    first_index: int | None  # of the LIBSVM text that it came from: 0 or 1. None if from a matrix
    values_per_row: int  # in a typical one, as it is held
    is_dense: bool = False  # where the rows are so full that a dense matrix takes about as little room
    matrix_width: int | None = None

    @property
    def width(self) -> int:
        return len(self.columns) + 1

    def name(self, feature: int) -> str:
        """Its number in the training data."""
        return (
            UNSEEN if feature == len(self.columns) else str(self.columns[feature] + (self.first_index or 0))
        )

    def described(self, name: str) -> InputColumn:
        count = len(self.columns)
        span = f", numbered from {self.name(0)} to {self.name(count - 1)}" if count else ""
        kept = "They are full enough to be held as a dense matrix." if self.is_dense else "They stay sparse."
        return InputColumn(name=name, kind="sparse", treatment=f"Rows with {count:,} features{span}. {kept}")

    def features(self, data: Any, first_row: int) -> Features:
        entries, zero_based = entries_in(data, first_row)
        return self.shaped(
            self.encode(entries, zero_based, range(first_row, first_row + len(entries.starts)))
        )

    def table(self, data: Any) -> pa.Table:
        """Any rows that `features` takes, as one sparse column that means the same to this model."""
        entries, zero_based = entries_in(data, 0)
        if entries.numbering == AS_TRAINED:
            entries = entries._replace(numbering=COLUMN if self.first_index is None else INDEX)
        return with_reading(pa.table({FEATURES: column_of(entries)}), Reading(zero_based=zero_based))

    def shaped(self, rows: SparseRows) -> Features:
        return rows.to_dense() if self.is_dense else rows

    def encode(self, entries: Entries, zero_based: bool | None, row_numbers: Ints | range) -> SparseRows:
        refuse_bad_entries(entries, row_numbers)
        starts, values = np.array(entries.starts), np.array(entries.values)
        first = first_key(entries, zero_based, self.first_index)
        columns = entries.keys - first
        if (twice := sort_rows(starts, columns, values)) >= 0:
            raise DataError(
                f"Row {row_of(entries, twice, row_numbers)} has feature {columns[twice] + first} twice. "
                "Give each feature one value."
            )
        numbers = self._numbering.find(columns)
        size = _compact(starts, numbers, values, len(self.columns))
        return SparseRows(starts, numbers[:size], values[:size], self.width)

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering.of(np.array(self.columns))[0]


def hash_sparse(rows: SparseRows) -> Hashes:
    """Equal for equal rows."""
    return mix(_sum_hashes(rows.starts, rows.columns.view(np.uint64), rows.values.view(np.uint64)))


@njit(cache=True, nogil=True)
def _sum_hashes(starts: Ints, columns: Hashes, bits: Hashes) -> Hashes:
    sums = np.zeros(len(starts) - 1, np.uint64)
    for row in range(len(sums)):
        for k in range(starts[row], starts[row + 1]):
            own = columns[k] * np.uint64(0x9E3779B97F4A7C15) + (bits[k] ^ (bits[k] >> np.uint64(32)))
            for _ in range(2):
                own = (own ^ (own >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            sums[row] += own ^ (own >> np.uint64(32))
    return sums


@njit(cache=True, nogil=True)
def _compact(starts: Ints, numbers: Ints, values: Doubles, last: int) -> int:
    """Overwrites the arrays, dropping zeros and gathering unknown features. Returns how many are left."""
    kept = start = 0
    for row in range(len(starts) - 1):
        unseen = 0.0
        for k in range(start, starts[row + 1]):
            number, value = numbers[k], min(max(values[k], -LARGEST_VALUE), LARGEST_VALUE)
            numbers[kept], values[kept] = number, value
            kept += (number >= 0) & (value != 0)
            unseen += (number < 0) * value * value
        if unseen:
            numbers[kept], values[kept] = last, np.sqrt(unseen)
            kept += 1
        start, starts[row + 1] = starts[row + 1], kept
    return kept
