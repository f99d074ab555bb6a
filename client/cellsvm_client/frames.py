"""Data frames as CSV."""

import io
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.csv

# We wrote the file, so nothing about it is left to be guessed.
READ_OPTIONS = {
    "format": "csv",
    "header": True,
    "delimiter": ",",
    "decimal": ".",
    "encoding": "utf-8",
    "all_rows": True,
}


def as_csv(frame: Any) -> BinaryIO:
    file = io.BytesIO()
    pyarrow.csv.write_csv(_as_arrow(frame), file)
    file.seek(0)
    return file


def _as_arrow(frame: Any) -> pa.Table:
    if not hasattr(frame, "iloc"):
        table = pa.table(frame)
        return table.cast(pa.schema(field.with_type(_without_views(field.type)) for field in table.schema))
    # pandas: its index is no column, and its `object` columns may mix types.
    mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype == "object"}
    return pa.Table.from_pandas(frame.astype(mixed) if mixed else frame, preserve_index=False)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """polars keeps text in a type that the CSV writer does not take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    return pa.large_string() if kind == pa.string_view() else kind
