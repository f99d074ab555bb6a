"""Sparse rows inside an Arrow table: one column, in which each cell lists a row's non-zeros.

The column's type says how its features are numbered, so the mark survives Parquet and any slicing:

    list<struct<column: integer, value: number>>   a matrix's columns, from 0
    list<struct<index: integer, value: number>>    a LIBSVM file's indices, as written
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

LABEL, QUERY, FEATURES = "label", "qid", "features"  # the columns of a LIBSVM file
COLUMN, INDEX, VALUE = "column", "index", "value"


class Entries(NamedTuple):
    """Row i holds the keys and values from starts[i] to starts[i + 1]."""

    starts: NDArray[np.int64]
    keys: NDArray[np.int64]
    values: NDArray[np.float64]
    numbering: str  # COLUMN or INDEX


def column_of(entries: Entries) -> pa.Array:
    pairs = pa.StructArray.from_arrays(
        [pa.array(entries.keys), pa.array(entries.values)], [entries.numbering, VALUE]
    )
    return pa.LargeListArray.from_arrays(pa.array(entries.starts), pairs)


def csr_entries(rows: Any) -> Entries:
    """From SciPy's CSR. Entries at one place add up, as they do there."""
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
