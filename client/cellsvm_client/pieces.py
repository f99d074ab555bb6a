"""Predictions for rows in memory, asked for in pieces that stay within the service's limits."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from cellsvm_client.answers import PREDICTION
from cellsvm_client.connection import Connection
from cellsvm_client.errors import TOO_LARGE, ApiError
from cellsvm_client.held import Held
from cellsvm_schema.config import Label
from cellsvm_schema.progress import ROWS, progress_bar
from cellsvm_schema.serving import MEDIA_TYPES

PIECE_BYTES = 2**24
_ARROW = {"Accept": MEDIA_TYPES["arrow_stream"]}
_BOOLEANS = ["false", "true"]


def predict_in_pieces(connection: Connection, path: str, rows: Any, options: Mapping[str, Any]) -> pa.Table:
    held, done = Held.of(rows), 0
    step = min(held.rows_in(PIECE_BYTES), len(held))
    tables: list[pa.Table] = []
    with progress_bar(connection.progress and step < len(held), len(held), ROWS) as advance:
        while done < len(held) or not tables:
            body = held[done : done + step].whole()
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
    may_be = table.column_names[0] == PREDICTION and len(table) and str(table[0][0]).lower() in _BOOLEANS
    if may_be and sorted(str(label).lower() for label in classes() or ()) == _BOOLEANS:
        return table.set_column(0, PREDICTION, table[0].cast(pa.bool_()))
    return table
