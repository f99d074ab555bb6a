"""Predictions for rows in memory: asked for within the service's limits, and given back in the rows' kind."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cellsvm_client.connection import Connection
from cellsvm_client.errors import TOO_LARGE, ApiError
from cellsvm_client.in_memory import InMemoryTable
from cellsvm_client.kinds import is_frame
from cellsvm_schema.config import Label
from cellsvm_schema.progress import ROWS, progress_bar
from cellsvm_schema.serving import HEADINGS, MEDIA_TYPES

PREDICTION = HEADINGS["predictions"]
PIECE_BYTES = 2**24
_ARROW = {"Accept": MEDIA_TYPES["arrow_stream"]}
_BOOLEANS = ["false", "true"]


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


def predict_in_pieces(connection: Connection, path: str, rows: Any, options: Mapping[str, Any]) -> pa.Table:
    in_memory, done = InMemoryTable.of(rows), 0
    step = min(in_memory.rows_in(PIECE_BYTES), len(in_memory))
    tables: list[pa.Table] = []
    with progress_bar(connection.progress and step < len(in_memory), len(in_memory), ROWS) as advance:
        while done < len(in_memory) or not tables:
            body = in_memory[done : done + step].whole()
            try:
                answer = connection.send("POST", path, body=body, query=options, headers=_ARROW, quiet=True)
            except ApiError as error:
                if error.status == TOO_LARGE and step > 1:
                    step //= 2
                    continue
                if done and error.status == 422:
                    detail = f"{error.detail} Rows are counted here after the first {done:,}."
                    raise ApiError(error.status, detail) from None
                raise
            tables.append(pa.ipc.open_stream(answer.content).read_all())
            advance(done := done + step, "predicting")
    return pa.concat_tables(tables)


def with_booleans(table: pa.Table, classes: Callable[[], list[Label] | None]) -> pa.Table:
    """The service knows labels by their spelling, but a frame's True must equal its prediction."""
    at = table.schema.get_field_index(PREDICTION)
    may_be = at >= 0 and len(table) and str(table[at][0]).lower() in _BOOLEANS
    if may_be and sorted(str(label).lower() for label in classes() or ()) == _BOOLEANS:
        return table.set_column(at, PREDICTION, table[at].cast(pa.bool_()))
    return table
