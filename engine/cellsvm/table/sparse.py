"""Reading the sparse column of an Arrow table, whose layout is in `cellsvm_schema.sparse`."""

from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm_schema.sparse import COLUMN as COLUMN
from cellsvm_schema.sparse import FEATURES as FEATURES
from cellsvm_schema.sparse import INDEX as INDEX
from cellsvm_schema.sparse import LABEL as LABEL
from cellsvm_schema.sparse import QUERY as QUERY
from cellsvm_schema.sparse import VALUE, csr_entries
from cellsvm_schema.sparse import Entries as Entries
from cellsvm_schema.sparse import column_of as column_of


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
    """From any of SciPy's sparse formats."""
    if matrix.ndim != 2:
        raise DataError(f"Expected rows and columns, but got a sparse array of shape {matrix.shape}.")
    if matrix.dtype.kind == "c":
        raise DataError("Complex data not supported. Give the real and imaginary parts a column each.")
    return csr_entries(matrix.tocsr())
