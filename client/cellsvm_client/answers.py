"""An Arrow table of predictions, as the kind of thing that the rows were."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cellsvm_client.kinds import is_frame
from cellsvm_schema.serving import HEADINGS

PREDICTION = HEADINGS["predictions"]


def one_output(table: pa.Table, output: str, rows: Any) -> Any:
    """A series or a vector where the output has one column, and else a frame or a matrix."""
    table = table.select(_names_of(table, output))
    if not is_frame(rows):
        return _array(table)
    if table.num_columns > 1:
        return all_outputs(table, rows)
    name, column = table.column_names[0], table.column(0)
    if hasattr(type(rows), "iloc"):
        series = column.to_pandas()
        series.index, series.name = rows.index, name
        return series
    return sys.modules["polars"].Series(name, column) if _is_polars(rows) else column


def all_outputs(table: pa.Table, rows: Any) -> Any:
    if not is_frame(rows):
        named = {output: _names_of(table, output) for output in HEADINGS}
        named |= {"sets": ["set"] * ("set" in table.column_names), "warnings": ["warnings"]}
        return {output: _array(table.select(names)) for output, names in named.items() if names}
    if hasattr(type(rows), "iloc"):
        return table.to_pandas().set_axis(rows.index)
    return sys.modules["polars"].from_arrow(table) if _is_polars(rows) else table


def _names_of(table: pa.Table, output: str) -> list[str]:
    return [name for name in table.column_names if name.partition("_")[0] == HEADINGS[output]]


def _array(table: pa.Table) -> NDArray[Any]:
    matrix = np.column_stack([column.to_numpy() for column in table.columns])  # a copy, so it is writable
    return matrix[:, 0] if table.num_columns == 1 else matrix


def _is_polars(rows: object) -> bool:
    return type(rows).__module__.startswith("polars.")
