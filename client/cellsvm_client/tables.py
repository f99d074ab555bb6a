"""A user's rows as the bytes of a request."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, runtime_checkable

from cellsvm_client.options import as_json


@runtime_checkable
class Frame(Protocol):
    """pandas, polars, pyarrow and the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Array(Protocol):
    def tolist(self) -> Any: ...


Table = str | os.PathLike[str] | bytes | Frame | Sequence[Mapping[str, Any]]
Rows = Table | Array | Sequence[Sequence[Any]]


class Body(NamedTuple):
    file: BinaryIO
    read_options: Mapping[str, Any] = {}


def table_body(table: Table) -> Body:
    """A file is sent as it is, without being read into memory."""
    if isinstance(table, str | os.PathLike):
        return Body(Path(table).expanduser().open("rb"))
    if isinstance(table, bytes):
        return Body(io.BytesIO(table))
    if isinstance(table, Frame):
        from cellsvm_client.frames import READ_OPTIONS, as_csv  # pyarrow is slow to import

        return Body(as_csv(table), READ_OPTIONS)
    return Body(io.BytesIO(as_json(table)))


def rows_body(rows: Rows) -> Body:
    if isinstance(rows, str | os.PathLike | bytes | Frame):
        return table_body(rows)
    if isinstance(rows, Mapping):
        raise TypeError("Give a list of rows. For one row, that is [row].")
    return Body(io.BytesIO(as_json({"rows": rows})))
