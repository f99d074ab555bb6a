"""Sparse rows inside an Arrow table: one column, in which each cell lists a row's non-zeros.

The column's type says how its features are numbered, so the mark survives Parquet and any slicing:

    list<struct<column: integer, value: number>>   a matrix's columns, from 0
    list<struct<index: integer, value: number>>    a LIBSVM file's indices, as written
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cellsvm.arrays import Doubles, Ints
from cellsvm.errors import DataError

LABEL, QUERY, FEATURES = "label", "qid", "features"  # the columns of a LIBSVM file
COLUMN, INDEX, VALUE = "column", "index", "value"


class Entries(NamedTuple):
    """Row i holds the keys and values from starts[i] to starts[i + 1]."""

    starts: Ints
    keys: Ints
    values: Doubles
    numbering: str  # COLUMN or INDEX


def is_sparse(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        return False
    entry = kind.value_type
    return bool(
        pa.types.is_struct(entry)
        and [field.name for field in entry] in ([COLUMN, VALUE], [INDEX, VALUE])
        and pa.types.is_integer(entry[0].type)
        and (pa.types.is_floating(entry[1].type) or pa.types.is_integer(entry[1].type))
    )


def sparse_position(table: pa.Table) -> int | None:
    """Where the table's sparse column is, if it has one."""
    return next((at for at, kind in enumerate(table.schema.types) if is_sparse(kind)), None)


def column_of(entries: Entries) -> pa.Array:
    pairs = pa.StructArray.from_arrays(
        [pa.array(entries.keys), pa.array(entries.values)], [entries.numbering, VALUE]
    )
    return pa.LargeListArray.from_arrays(pa.array(entries.starts), pairs)


def entries_of(column: pa.Array | pa.ChunkedArray) -> Entries:
    """A null row has no features. A null key comes back as -1, and a null value as NaN."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    lengths = column.value_lengths()
    starts = np.zeros(len(column) + 1, np.int64)
    np.cumsum((lengths.fill_null(0) if lengths.null_count else lengths).to_numpy(), out=starts[1:])
    keys, values = column.flatten().flatten()
    keys = keys.cast(pa.int64(), safe=False).fill_null(-1) if keys.null_count else keys
    return Entries(
        starts,
        keys.to_numpy().astype(np.int64, copy=False),
        values.to_numpy(zero_copy_only=False).astype(np.float64, copy=False),
        column.type.value_type[0].name,
    )


def matrix_entries(matrix: Any) -> Entries:
    """From any of SciPy's sparse formats. Entries at one place add up, as they do there."""
    if matrix.ndim != 2:
        raise DataError(f"Expected rows and columns, but got a sparse array of shape {matrix.shape}.")
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported. Give the real and imaginary parts a column each.")
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    size = rows.indptr[-1]
    return Entries(
        rows.indptr.astype(np.int64, copy=False),
        rows.indices[:size].astype(np.int64, copy=False),
        rows.data[:size].astype(np.float64, copy=False),
        COLUMN,
    )


def matrix_table(matrix: Any) -> pa.Table:
    return pa.table({FEATURES: column_of(matrix_entries(matrix))})
