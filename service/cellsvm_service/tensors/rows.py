"""From tensors to rows: one tensor of shape [rows, columns], or one for each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.features.plain_rows import JsonRows
from cellsvm.model import Model
from cellsvm.table import with_reading
from cellsvm.table.frames import InPieces
from cellsvm.table.names import positional_names, tidy_names
from cellsvm.table.spelling import fold, shown
from cellsvm_schema.reading import Reading
from cellsvm_service.tensors.decoding import Tensor, Values

FEW_ROWS = 32  # up to here, Python's values are quicker than a table
PYTHON_VALUES, BINARY_VALUES = 2**16, 2**20  # at once
SPARSE_ROWS = 2**10


def rows_for(model: Model, tensors: Sequence[Tensor], zero_based: bool | None) -> Any:
    """What `Model.predict` takes."""
    first = tensors[0]
    count, is_json = first.shape[0], first.is_json or any(each.is_json for each in tensors)
    at_once = PYTHON_VALUES if is_json else BINARY_VALUES
    if (vocabulary := model.encoder.vocabulary) and len(tensors) == 1 and _is_one_text_a_row(first):

        def sparse(values: Values) -> Any:
            lines = _as_list(values)  # a sparse row in each, such as "3:0.5 17:1"
            reading = Reading(zero_based=zero_based)
            return lines if zero_based is None else with_reading(vocabulary.table(lines), reading)

        return InPieces(count, lambda: map(sparse, first.pieces(SPARSE_ROWS)))
    if len(tensors) == 1 and not _is_a_column_of(model, first):
        is_one_row = len(first.shape) == 1 and len(model.inputs) > 1
        count, width = (1, count) if is_one_row else (count, first.shape[1] if first.shape[1:] else 1)
        if not width:
            raise DataError(f"The input {shown(first.name)} has no columns.")
        if count * width <= (step := max(at_once // width, 1) * width):
            [whole] = first.pieces(step)
            return _unnamed_rows(whole, width)
        return InPieces(count, lambda: (_unnamed_rows(values, width) for values in first.pieces(step)))
    for tensor in tensors:
        if tensor.shape not in ([count], [count, 1]):
            raise DataError(
                f"The input {shown(tensor.name)} has shape {tensor.shape}. Send one tensor of shape "
                f"[rows, columns], or one for each column, all of shape [{count}] or [{count}, 1]."
            )
    names, step = tidy_names([tensor.name for tensor in tensors]), max(at_once // len(tensors), FEW_ROWS)

    def named_rows(columns: tuple[Values, ...]) -> Any:
        if count > FEW_ROWS and not is_json:
            return pa.table(list(columns), names)
        return JsonRows(
            dict(zip(names, row, strict=True)) for row in zip(*map(_as_list, columns), strict=True)
        )

    return InPieces(
        count, lambda: map(named_rows, zip(*(each.pieces(step) for each in tensors), strict=True))
    )


def _is_one_text_a_row(tensor: Tensor) -> bool:
    is_narrow = tensor.shape[1:] in ([], [1])
    return is_narrow and all(type(cell) is str for cell in _as_list(next(iter(tensor.pieces(1)))))


def _is_a_column_of(model: Model, tensor: Tensor) -> bool:
    is_narrow = tensor.shape[1:] in ([], [1])
    return is_narrow and any(fold(column.name) == fold(tensor.name) for column in model.inputs)


def _unnamed_rows(values: Values, width: int) -> Any:
    if isinstance(values, np.ndarray):
        return values.reshape(-1, width)
    if len(values) > FEW_ROWS * width and not isinstance(values, list):
        columns = [values.take(np.arange(column, len(values), width)) for column in range(width)]
        return with_reading(pa.table(columns, positional_names(width)), Reading(header=False))
    cells = _as_list(values)
    return JsonRows(
        [cells] if len(cells) == width else [cells[at : at + width] for at in range(0, len(cells), width)]
    )


def _as_list(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()
