"""For checking that what was read from a file is something that training could have made.

A checksum shows only that a file is as its author wrote it. In a shape, None is any length.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.errors import ModelFileError


def require(holds: object, part: str) -> None:
    if not holds:
        raise ModelFileError(f"The model file is not sound: there is a fault in its {part}. Save it again.")


def shaped(part: str, array: NDArray[Any], *shape: int | None) -> None:
    require(array.ndim == len(shape), part)
    require(all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)), part)


def finite(part: str, array: NDArray[Any], *shape: int | None) -> None:
    shaped(part, array, *shape)
    require(np.isfinite(array).all(), part)


def positions(part: str, array: NDArray[Any], count: int, length: int | None = None) -> None:
    """Each is one of `count` things."""
    shaped(part, array, length)
    require(not len(array) or (array.min() >= 0 and array.max() < count), part)


def distinct_positions(part: str, array: NDArray[Any], count: int) -> None:
    positions(part, array, count)
    require(not len(array) or np.bincount(array).max() == 1, part)


def rows_of(part: str, rows: Features, width: int, is_sparse: bool) -> None:
    require(isinstance(rows, SparseRows) == is_sparse, part)
    if not is_sparse:
        finite(part, rows, None, width)
        return
    shaped(part, starts := rows.starts, None)
    positions(part, rows.columns, width)
    finite(part, rows.values, len(rows.columns))
    require(rows.width == width and len(starts) and starts.min() == starts[0] == 0, part)
    require(starts[-1] == len(rows.columns) and (rows.lengths >= 0).all(), part)
    require(((np.diff(rows.columns) > 0) | (np.diff(rows.owners) > 0)).all(), part)


def bounds(part: str, array: NDArray[Any], count: int) -> None:
    """They cut `count` things into runs, which may be empty."""
    positions(part, array, count + 1)
    require(len(array) > 1 and array[0] == 0 and array[-1] == count and (np.diff(array) >= 0).all(), part)
