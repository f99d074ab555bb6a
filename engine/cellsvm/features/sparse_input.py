"""Whatever a sparse model is asked about, as sparse entries; and sparse rows for a dense model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.errors import DataError
from cellsvm.features.values import TableValues
from cellsvm.table import as_table, reading_of, with_reading
from cellsvm.table.frames import as_matrix
from cellsvm.table.libsvm import AT_MOST_A_NUMBER
from cellsvm.table.sparse import COLUMN, FEATURES, INDEX, Entries, entries_of, matrix_entries, sparse_position
from cellsvm.table.spelling import shown

AS_TRAINED = "as trained"  # a numbering: the keys are the names that the model has for its features
DENSE_AT_ONCE = 1 << 20


def entries_in(data: Any, first_row: int) -> tuple[Entries, bool | None]:
    """The entries, and whether they were said to count from 0."""
    if hasattr(data, "tocsr"):
        return matrix_entries(data), None
    if isinstance(data, list | tuple):
        rows = [row.get(FEATURES, row) if isinstance(row, Mapping) else row for row in data]
        if all(isinstance(row, Mapping) for row in rows):
            return _mapped(rows, first_row), None
        if all(isinstance(row, str) for row in rows):
            return _written(rows, first_row), None
        if all(isinstance(row, list | tuple) and not row for row in rows):  # a table would lose them
            return _positional(np.zeros((len(rows), 0))), None
    if isinstance(data, np.ndarray) and (matrix := as_matrix(data)).dtype.kind in "fiub":
        return _positional(matrix), None
    table = as_table(data)
    if (position := sparse_position(table)) is not None:
        return entries_of(table.column(position)), reading_of(table).zero_based
    if reading_of(table).header:
        raise DataError(
            "The rows have named columns, but the model takes sparse rows. Send LIBSVM text, a matrix, or "
            'objects of index and value such as {"3": 0.5}.'
        )
    return _positional(TableValues.of(table, first_row).numbers(range(table.num_columns))), None


def _positional(matrix: Any) -> Entries:
    rows = SparseRows.of(matrix)
    return Entries(rows.starts, rows.columns, rows.values, COLUMN)


def _written(lines: Sequence[str], first_row: int) -> Entries:
    from cellsvm.table.libsvm_lines import parse_lines

    for number, line in enumerate(lines, first_row + 1):
        if ":" not in line and not AT_MOST_A_NUMBER.fullmatch(line.encode(errors="replace")):
            raise DataError(f"Row {number} is {shown(line)}, not index:value pairs such as '3:0.5 17:1'.")
    # A label keeps a row with no features from being a blank line.
    text = "".join(f"0 {' '.join(line.split())}\n" for line in lines)
    return parse_lines(text.encode(errors="replace"), first_row + 1, head_words=2).entries


def _mapped(rows: Sequence[Mapping[Any, Any]], first_row: int) -> Entries:
    starts = np.array([0, *accumulate(map(len, rows))], np.int64)
    try:
        keys = np.fromiter(map(int, map(str, chain.from_iterable(rows))), np.int64)
        values = np.fromiter(chain.from_iterable(row.values() for row in rows), np.float64)
    except (ValueError, TypeError, OverflowError):
        if len(rows) == 1:
            raise DataError(
                f"Row {first_row + 1} is {shown(rows[0])}, but a sparse row maps whole numbers to numbers, "
                'such as {"3": 0.5, "17": 1}.'
            ) from None
        for number, row in enumerate(rows, first_row):
            _mapped([row], number)
        raise
    return Entries(starts, keys, values, AS_TRAINED)


def row_of(entries: Entries, place: int, row_numbers: Ints | range) -> int:
    """The row that holds an entry, as a user counts."""
    return int(row_numbers[int(np.searchsorted(entries.starts, place, "right")) - 1]) + 1


def refuse_bad_entries(entries: Entries, row_numbers: Ints | range) -> None:
    if not (is_valid := np.isfinite(entries.values) & (entries.keys >= 0)).all():
        at = int(is_valid.argmin())
        raise DataError(
            f"In row {row_of(entries, at, row_numbers)}, feature {entries.keys[at]} is {entries.values[at]}. "
            "A sparse row holds finite numbers, never NaN, at indices from 0. Leave out a missing value."
        )


def first_key(entries: Entries, zero_based: bool | None, trained: int | None) -> int:
    """The key of a matrix's first column. `trained` is that of the LIBSVM text a model learned from."""
    if entries.numbering != INDEX:
        return (trained or 0) if entries.numbering == AS_TRAINED else 0
    if zero_based is not None:
        return int(not zero_based)
    if trained is None and len(entries.keys):
        # Even with an index 0 here, the next rows from the same source may lack one.
        raise DataError(
            "This model did not learn from LIBSVM text, so it cannot tell which index is its first column. "
            "Set zero_based=true if the indices count from 0, or zero_based=false if they count from 1. "
            'In a list of rows, send objects such as {"3": 0.5}, which count from 0, in place of strings.'
        )
    return trained or 0


def with_first_index(table: pa.Table, width: int) -> pa.Table:
    """Sparse rows that reach a dense model's width cannot count from 0. A slice might not show that."""
    if (source := sparse_position(table)) is None or (reading := reading_of(table)).zero_based is not None:
        return table
    keys = entries_of(table.column(source)).keys
    is_one_based = keys.max(initial=0) >= width and keys.all()
    return with_reading(table, reading.model_copy(update={"zero_based": False})) if is_one_based else table


def dense_blocks(table: pa.Table, source: int, width: int, first_row: int) -> Iterator[tuple[int, Doubles]]:
    """A sparse column as matrices of a dense model's width, each with its first row."""
    step, whole = max(DENSE_AT_ONCE // width, 1), entries_of(table.column(source))
    first = first_key(whole, reading_of(with_first_index(table, width)).zero_based, None)
    for start in range(0, max(len(table), 1), step):
        entries = entries_of(table.column(source).slice(start, step))
        columns = entries.keys - first
        if (is_outside := (columns < 0) | (columns >= width)).any():
            at = int(is_outside.argmax())
            raise DataError(
                f"Row {row_of(entries, at, range(first_row + start, first_row + len(table)))} has feature "
                f"{entries.keys[at]}, but the model learned from {width} dense columns. Give only those."
            )
        block = np.zeros((len(entries.starts) - 1, width))
        block[np.repeat(np.arange(len(block)), np.diff(entries.starts)), columns] = entries.values
        yield first_row + start, block
