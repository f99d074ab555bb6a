"""Data frames, arrays and lists of rows as an Arrow table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cellsvm.errors import DataError, LimitError
from cellsvm.table.columns import pooled_array
from cellsvm.table.long_json import VALUES_AT_ONCE
from cellsvm.table.metadata import reading_of, with_reading
from cellsvm.table.names import check_width, positional_names, tidy_names
from cellsvm.table.sparse import FEATURES, column_of, is_sparse, matrix_entries
from cellsvm.table.spelling import shown, text_of
from cellsvm_schema.reading import Reading

NESTED = (list, tuple, dict, set, np.ndarray)
NESTED_CELL = "[a list or an object]"  # stands in for one, which is refused only if its column is used
CELLS_IN_CACHE = 2**16
# Records that share few keys would make a table far larger than they are.
MAX_CELLS_PER_VALUE = 100
_ALWAYS_ALLOWED_CELLS = 10**6
_UNNAMED = Reading(header=False)


@dataclass(frozen=True)
class InPieces:
    """Rows that come a piece at a time, and so are never all held."""

    count: int
    pieces: Callable[[], Iterable[Any]]  # at least one, each of any kind that `Model.predict` takes

    def seen_by(self, look: Callable[[Any], object]) -> "InPieces":
        def pieces() -> Iterator[Any]:
            for piece in self.pieces():
                look(piece)
                yield piece

        return InPieces(self.count, pieces)


@dataclass
class _Across:
    """A column of rows, picked as it is read. Like the loops here, that lets other threads run meanwhile."""

    rows: Sequence[Any]
    pick: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> list[Any]:
        return list(map(self.pick, self.rows[part]))

    def __iter__(self) -> Iterator[Any]:
        return map(self.pick, self.rows)


def as_table(data: Any) -> pa.Table:
    """A table whose columns are numbers, booleans, strings (dates too), string dictionaries, or sparse."""
    if isinstance(data, pa.Table):
        return _from_arrow(data)
    if hasattr(data, "tocsr"):
        return pa.table({FEATURES: column_of(matrix_entries(data))})
    if isinstance(data, list | tuple):
        return _from_records(data) if data and isinstance(data[0], Mapping) else _from_lists(data)
    if isinstance(data, Mapping):
        return from_columns(list(data), list(data.values()))
    if hasattr(data, "iloc") and hasattr(data, "columns"):  # pandas' own export refuses mixed columns
        is_named = list(data.columns) != list(range(data.shape[1]))
        columns = [column for _, column in data.items()]
        return from_columns(list(data.columns), columns) if is_named else _unnamed(columns)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        return _from_arrow(pa.table(data))
    return _from_array(as_matrix(data))


def as_matrix(data: Any) -> NDArray[Any]:
    matrix = np.asarray(data)
    if matrix.ndim != 2:
        raise DataError(
            f"Expected a table of rows and columns, but got a {type(data).__name__} of shape {matrix.shape}. "
            "Reshape your data to 2 dimensions: reshape(-1, 1) for one column, reshape(1, -1) for one row."
        )
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported. Give the real and imaginary parts a column each.")
    if np.ma.is_masked(data):
        matrix = matrix.astype(object)
        matrix[data.mask] = None
    return matrix


def check_rows(rows: Sequence[Any], kind: Any, first_row: int = 0) -> None:
    """Refuse rows that are not all of this kind, and unnamed rows of different lengths."""
    if kind is Mapping and {type(row) for row in rows} <= {dict}:
        return
    for number, row in enumerate(rows, first_row + 1):
        if not isinstance(row, kind):
            raise DataError(
                f"Row {number} is {shown(row)}. The rows must be all objects with named cells, or all lists "
                "of cells. Reshape your data: one row alone is [[1, 2, 3]]."
            )
        if kind is not Mapping and len(row) != len(rows[0]):
            raise DataError(
                f"Row {number} has {len(row)} cells, but row {first_row + 1} has {len(rows[0])}. "
                "Give every row the same cells, with null for a gap."
            )


def cell_texts(cells: Iterable[Any]) -> list[str]:
    return [NESTED_CELL if isinstance(cell, NESTED) else text_of(cell) for cell in cells]


def _from_array(matrix: NDArray[Any]) -> pa.Table:
    if matrix.dtype.kind not in "fiu":
        return _unnamed(list(matrix.T))
    dtype: Any = np.float32 if matrix.dtype == np.float32 else np.float64
    columns = matrix.T
    if not columns.flags.c_contiguous or columns.dtype != dtype:
        columns = pooled_array(len(columns), len(matrix), dtype)
        step = max(CELLS_IN_CACHE // max(len(columns), 1), 1)
        for start in range(0, len(matrix), step):  # in blocks, a transposition is several times faster
            columns[:, start : start + step] = matrix[start : start + step].T
    table = pa.Table.from_arrays([pa.array(column) for column in columns], positional_names(len(columns)))
    return with_reading(table, _UNNAMED)


def columns_of(rows: Sequence[Any], width: int) -> list[Any]:
    return [_Across(rows, itemgetter(at)) for at in range(width)]


def _from_lists(rows: Sequence[Any]) -> pa.Table:
    check_rows(rows, (list, tuple, np.ndarray))
    return _unnamed(columns_of(rows, len(rows[0]) if rows else 0))


def _from_records(rows: Sequence[Any]) -> pa.Table:
    check_rows(rows, Mapping)
    keys = list({key: None for row in rows for key in row})
    check_filling(len(rows), len(keys), sum(len(row) for row in rows))
    return from_columns(keys, [_Across(rows, methodcaller("get", key)) for key in keys])


def check_filling(rows: int, keys: int, values: int) -> None:
    check_width(keys)
    if keys * rows > max(MAX_CELLS_PER_VALUE * values, _ALWAYS_ALLOWED_CELLS):
        raise LimitError(
            f"The {rows:,} rows use {keys:,} different keys, and fill under 1 in "
            f"{MAX_CELLS_PER_VALUE} of the table's cells. Use the same keys in every row."
        )


def _unnamed(columns: Sequence[Any]) -> pa.Table:
    return with_reading(from_columns(positional_names(len(columns)), columns), _UNNAMED)


def from_columns(written: Sequence[object], columns: Sequence[Any]) -> pa.Table:
    names = tidy_names(written)
    for name, column in zip(names, columns, strict=True):
        if isinstance(column, str | Mapping) or not hasattr(column, "__len__"):
            raise DataError(f"Column {shown(name)} is {shown(column)}, not a list. Give a list of rows.")
        if len(column) != len(columns[0]):
            raise DataError(
                f"Column {shown(name)} has {len(column)} cells, but {shown(names[0])} has {len(columns[0])}. "
                "Give every column the same length."
            )
    return pa.Table.from_arrays(list(map(_column, columns)), names)


def _column(cells: Any) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        column = _array(cells)
        if not isinstance(getattr(column.type, "value_type", column.type), pa.ExtensionType):
            return _plain(column)
    # Text can hold mixed types, and pandas' periods and intervals.
    return pa.concat_arrays(
        [
            pa.array([text.encode(errors="replace") for text in cell_texts(part)], pa.string())
            for part in _parts(cells)
        ]
    )


def _parts(cells: Any) -> Iterator[Any]:
    """Arrow holds the GIL while it converts Python's values, so a long list goes in parts."""
    if not isinstance(cells, list | _Across):
        return iter([cells])
    return (cells[at : at + VALUES_AT_ONCE] for at in range(0, len(cells) or 1, VALUES_AT_ONCE))


def _array(cells: Any) -> pa.Array:
    arrays = [pa.array(part, from_pandas=True) for part in _parts(cells)]
    if len(arrays) == 1:
        return arrays[0]
    kinds = {array.type for array in arrays} - {pa.null()} or {pa.null()}
    if kinds == {pa.int64(), pa.float64()}:
        kinds = {pa.float64()}
    if len(kinds) > 1:
        return pa.array(cells[:], from_pandas=True)
    kind = kinds.pop()
    return pa.concat_arrays([array if array.type == kind else array.cast(kind) for array in arrays])


def _from_arrow(table: pa.Table) -> pa.Table:
    names, columns = tidy_names(table.column_names), table.columns
    plain = list(map(_plain, columns))
    if names == table.column_names and all(new is old for new, old in zip(plain, columns, strict=True)):
        return table
    return with_reading(pa.Table.from_arrays(plain, names), reading_of(table))


def _plain(column: Any) -> Any:
    """The column in one of the few types that later stages know."""
    kind, types = column.type, pa.types
    if types.is_float64(kind) or types.is_string(kind) or types.is_integer(kind) or types.is_float32(kind):
        return column
    if types.is_boolean(kind) or is_sparse(kind):
        return column
    if types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind):
        return column.cast(pa.float64())
    if types.is_duration(kind):
        return pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    if types.is_dictionary(kind) and types.is_string(kind.value_type):
        return column
    if types.is_dictionary(kind):  # the levels keep their order, which may be a meaning
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        levels = pa.array(cell_texts(whole.dictionary.to_pylist()), pa.string())
        return pa.DictionaryArray.from_arrays(whole.indices.cast(pa.int32()), levels, ordered=kind.ordered)
    if types.is_temporal(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return column.cast(pa.string())
    return pa.array(cell_texts(column.to_pylist()), pa.string())
