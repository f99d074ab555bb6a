"""From tensors to rows: one tensor of shape [rows, columns], or one for each column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.features.batches import InPieces
from cellsvm.model import Model
from cellsvm.table import with_reading
from cellsvm.table.names import positional_names, tidy_names
from cellsvm.table.spelling import fold, shown
from cellsvm_schema.reading import Reading
from cellsvm_service.tensors.decoding import Tensor, Values

FEW_ROWS = 32  # up to here, Python's values are quicker than a table
ROWS_AT_ONCE = 1024


def rows_for(model: Model, tensors: Sequence[Tensor], zero_based: bool | None) -> tuple[Any, int]:
    """What `Model.predict` takes, and how many rows it holds."""
    first = tensors[0]
    count = first.shape[0]
    if (vocabulary := model.encoder.vocabulary) and len(tensors) == 1 and _is_one_text_a_row(first):
        lines = _as_list(first.values)  # a sparse row in each, such as "3:0.5 17:1"
        if zero_based is None:
            return lines, count
        return with_reading(vocabulary.table(lines), Reading(zero_based=zero_based)), count
    if len(tensors) == 1 and not _is_a_column_of(model, first):
        is_one_row = len(first.shape) == 1 and len(model.inputs) > 1
        count, width = (1, count) if is_one_row else (count, first.shape[1] if first.shape[1:] else 1)
        if not width:
            raise DataError(f"The input {shown(first.name)} has no columns.")
        return _unnamed_rows(first.values, count, width), count
    for tensor in tensors:
        if tensor.shape not in ([count], [count, 1]):
            raise DataError(
                f"The input {shown(tensor.name)} has shape {tensor.shape}. Send one tensor of shape "
                f"[rows, columns], or one for each column, all of shape [{count}] or [{count}, 1]."
            )
    names, columns = tidy_names([tensor.name for tensor in tensors]), [tensor.values for tensor in tensors]
    if count > FEW_ROWS and not any(isinstance(values, list) for values in columns):
        return pa.table(columns, names), count

    def records(start: int) -> list[dict[str, Any]]:
        cells = zip(*(_as_list(values[start : start + ROWS_AT_ONCE]) for values in columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in cells]

    return _in_pieces(records, count), count


def _is_one_text_a_row(tensor: Tensor) -> bool:
    return tensor.shape[1:] in ([], [1]) and all(type(cell) is str for cell in _as_list(tensor.values[:1]))


def _is_a_column_of(model: Model, tensor: Tensor) -> bool:
    is_narrow = tensor.shape[1:] in ([], [1])
    return is_narrow and any(fold(column.name) == fold(tensor.name) for column in model.inputs)


def _unnamed_rows(values: Values, count: int, width: int) -> Any:
    if isinstance(values, np.ndarray):
        return values.reshape(count, width)
    if count > FEW_ROWS and not isinstance(values, list):
        columns = [values.take(np.arange(column, count * width, width)) for column in range(width)]
        return with_reading(pa.table(columns, positional_names(width)), Reading(header=False))
    cells = _as_list(values)

    def rows(start: int) -> list[list[Any]]:
        return [cells[at * width : (at + 1) * width] for at in range(start, min(start + ROWS_AT_ONCE, count))]

    return _in_pieces(rows, count)


def _in_pieces(rows_from: Callable[[int], list[Any]], count: int) -> list[Any] | InPieces:
    return rows_from(0) if count <= ROWS_AT_ONCE else InPieces(map(rows_from, range(0, count, ROWS_AT_ONCE)))


def _as_list(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()
