"""NumPy's array files. Nothing is unpickled."""

import math
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from cellsvm.errors import DataError
from cellsvm.table.columnar import rows_at_once
from cellsvm.table.content import Content, ReadRequest, opened, size_of
from cellsvm.table.frames import as_table
from cellsvm.table.metadata import with_reading
from cellsvm_schema.reading import Reading


def read_npy(content: Content, request: ReadRequest) -> Iterator[pa.Table]:
    stated, order, dtype, offset = _header(content)
    shape = _table_shape(stated, dtype, request)
    columns = len(dtype.names) if dtype.names else shape[1]
    request.limits.check_shape(shape[0], columns)
    size = math.prod(shape) * dtype.itemsize
    request.limits.check_bytes(size)
    if size <= 0 or min(shape) < 0:
        raise DataError(f"The array has the shape {stated}, so it holds no data. Send one with rows.")
    if offset + size > size_of(content):
        raise DataError(
            f"The npy file is cut short: an array of shape {stated} takes {size:,} bytes. Save it again."
        )

    def array() -> NDArray[Any]:
        """Mapped anew for each batch, so that the pages that were read do not pile up."""
        if isinstance(content, Path):
            return np.memmap(content, dtype, "r", offset, shape, order)
        return np.ndarray(shape, dtype, content, offset, order=order)

    reading = Reading(format="npy", header=bool(dtype.names), decimal=request.options.decimal or ".")
    for start in range(0, shape[0], step := rows_at_once(columns)):
        rows = np.array(array()[start : start + step], dtype.newbyteorder("="), order="K")
        try:
            table = as_table({name: rows[name] for name in dtype.names} if dtype.names else rows)
        except (pa.ArrowInvalid, SystemError):  # NumPy's answer to a number that is no character
            raise DataError("The npy file is damaged: its strings are not text. Save it again.") from None
        yield with_reading(table, reading)


def _header(content: Content) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype[Any], int]:
    with opened(content) as file:
        try:
            read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, is_fortran, dtype = read(file)
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise DataError(f"The npy file is damaged ({error}). Save it again.") from None
        if dtype.hasobject:
            raise DataError(
                "The array holds Python objects, which are never unpickled. "
                "Save numbers or strings, with astype(float) or astype(str), or save the table as CSV."
            )
        return shape, "F" if is_fortran else "C", dtype, file.tell()


def _table_shape(shape: tuple[int, ...], dtype: np.dtype[Any], request: ReadRequest) -> tuple[int, ...]:
    if len(shape) == (1 if dtype.names else 2):
        return shape
    if len(shape) == 1:  # one row if it has just the model's inputs, and else one column
        return (1, *shape) if shape[0] == len(request.expected or ()) else (*shape, 1)
    raise DataError(f"The array has the shape {shape}. Reshape it to rows and columns.")
