"""Frames, arrays and sparse matrices as Arrow or npy, a slice at a time."""

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from cellsvm_client.connection import RequestBody
from cellsvm_client.kinds import is_frame, is_list
from cellsvm_schema.sparse import FEATURES, column_of, csr_entries

BATCH_BYTES = 2**22
_NAMELESS = {"header": False}


@dataclass(frozen=True)
class InMemoryTable:
    data: Any  # an Arrow table, a matrix of numbers or CSR, all of which slice by rows
    is_named: bool

    @classmethod
    def of(cls, rows: Any) -> Self:
        if isinstance(rows, Mapping):
            raise TypeError("Give a list of rows. For one row, that is [row].")
        if hasattr(type(rows), "shape"):
            _check_shape(rows)
        elif not (is_list(rows) or hasattr(type(rows), "__arrow_c_stream__") or hasattr(rows, "tocsr")):
            raise TypeError(f"A {type(rows).__name__} is not a path, a frame, an array or a list of rows.")
        if hasattr(type(rows), "iloc"):
            columns = [arrow_column(column) for _, column in rows.items()]
            is_named = list(rows.columns) != list(range(len(columns)))
            names = list(map(str, rows.columns)) if is_named else _positional(len(columns))
            return cls(pa.Table.from_arrays(columns, names), is_named)
        if is_frame(rows):
            table = pa.table(rows)
            return cls(
                pa.Table.from_arrays(list(map(_without_views, table.columns)), table.column_names), True
            )
        if hasattr(rows, "tocsr"):
            return cls(rows.tocsr(), True)
        matrix = _check_shape(np.asanyarray(rows, object if is_list(rows) else None))
        if matrix.dtype.kind in "fiu" and not np.ma.is_masked(matrix):
            return cls(np.asarray(matrix), False)
        return cls(_matrix_table(matrix), False)

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: slice) -> Self:
        return self if rows.indices(len(self)) == (0, len(self), 1) else replace(self, data=self.data[rows])

    def rows_in(self, size: int) -> int:
        """About how many rows make `size` bytes."""
        data = self.data
        total = 16 * data.nnz + 8 * len(self) if hasattr(data, "nnz") else data.nbytes
        return max(int(size * len(self) // max(total, 1)), 1)

    def table(self) -> pa.Table:
        if hasattr(self.data, "nnz"):
            return pa.table({FEATURES: column_of(csr_entries(self.data))})
        return _matrix_table(self.data) if isinstance(self.data, np.ndarray) else self.data

    def whole(self) -> RequestBody:
        file = io.BytesIO()
        if isinstance(self.data, np.ndarray) and self.data.size:
            np.save(file, self.data)
            return RequestBody.of_bytes(file.getvalue())
        table = self.table()
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        return RequestBody.of_bytes(file.getvalue(), **({} if self.is_named else _NAMELESS))

    def streamed(self, added: Mapping[str, pa.Array] = {}) -> RequestBody:
        """`added` are more columns, such as the target."""
        is_named = self.is_named or added
        return RequestBody(lambda: _Encoding(self._batches(added)), None, {} if is_named else _NAMELESS)

    def named(self, values: Any, argument: str) -> tuple[str, pa.Array]:
        """A column to add, under a name that is free."""
        if np.shape(values) != (len(self),):
            raise ValueError(
                f"{argument} has shape {np.shape(values)}, but there are {len(self):,} rows. "
                "Give a column's name, or one value for each row."
            )
        name = own if isinstance(own := getattr(values, "name", None), str) and own.strip() else argument
        taken = {each.strip().casefold() for each in self[:1].table().column_names}
        while name.strip().casefold() in taken:
            name += "_"
        return name, arrow_column(values)

    def _batches(self, added: Mapping[str, pa.Array]) -> Iterator[pa.Table]:
        step = self.rows_in(BATCH_BYTES)
        for start in range(0, max(len(self), 1), step):
            table = self[start : start + step].table()
            for name, column in added.items():
                table = table.append_column(name, column[start : start + step])
            yield table


class _Encoding:
    """A file that holds the tables as an Arrow stream. A read gives one table, whatever size is asked for."""

    def __init__(self, tables: Iterator[pa.Table]) -> None:
        self._tables, self._file = tables, io.BytesIO()
        self._writer: Any = None

    def read(self, _: int, /) -> bytes:
        if (table := next(self._tables, None)) is not None:
            self._writer = self._writer or pa.ipc.new_stream(self._file, table.schema)
            for batch in table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]:
                self._writer.write_batch(batch)
        chunk = self._file.getvalue()
        self._file.seek(0)
        self._file.truncate()
        return chunk


def arrow_column(values: Any) -> pa.Array:
    if hasattr(type(values), "to_arrow"):
        return _without_views(values.to_arrow())
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(values, from_pandas=True)
        if not isinstance(getattr(column.type, "value_type", column.type), pa.ExtensionType):
            return column
    # Text can hold mixed types, and pandas' periods and intervals.
    if hasattr(values, "iloc"):
        return pa.array(values.astype("string"))
    return pa.array([None if _is_gap(value) else str(value) for value in values], pa.string())


def _is_gap(value: Any) -> bool:
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return not pa.scalar(value, from_pandas=True).is_valid
    return False


def _check_shape(rows: Any) -> Any:
    if len(rows.shape) != 2:
        raise ValueError(
            f"Expected rows and columns, but got a {type(rows).__name__} of shape {rows.shape}. "
            "One row is X[:1], or reshape(1, -1)."
        )
    if getattr(getattr(rows, "dtype", None), "kind", "") == "c":
        raise ValueError("Complex numbers cannot be sent. Give the real and imaginary parts a column each.")
    return rows


def _positional(width: int) -> list[str]:
    return [f"c{position + 1}" for position in range(width)]


def _matrix_table(matrix: Any) -> pa.Table:
    return pa.Table.from_arrays(list(map(arrow_column, matrix.T)), _positional(matrix.shape[1]))


def _without_views(column: Any) -> Any:
    """polars keeps text in views, and a slice of them would be sent with the text of every row."""
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return column.cast(pa.dictionary(kind.index_type, pa.large_string()))
    return column.cast(pa.large_string()) if kind == pa.string_view() else column
