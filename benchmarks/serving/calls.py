"""The same rows as each kind of request."""

import gzip
import io
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa

from benchmarks.data import Array
from benchmarks.serving.load import Call
from cellsvm.table.long_json import MOST_VALUES_HELD
from cellsvm_schema.inference import JSON_LENGTH_HEADER
from cellsvm_schema.serving import MEDIA_TYPES


def as_rows(url: str, model: str, rows: Any, query: str = "") -> Call:
    body = orjson.dumps({"rows": rows}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Call(f"{url}/api/v1/models/{model}/predict{query}", body)


def as_other_json(url: str, model: str, frame: pd.DataFrame) -> dict[str, Call]:
    """Those that are held whole as Python's values, with as many rows as that allows."""
    frame = frame[: MOST_VALUES_HELD // frame.shape[1]]
    rows = as_rows(url, model, frame.to_numpy().tolist())
    return {
        "JSON in gzip": Call(rows.url, gzip.compress(rows.body, 1)),
        "JSON columns": Call(rows.url, orjson.dumps(frame.to_dict("list"))),
        "texts to `/v2`": as_tensor(url, model, frame.to_numpy().astype(str), "predictions", "BYTES"),
    }


def as_tensor(url: str, model: str, rows: Array, output: str, datatype: str = "FP64") -> Call:
    tensor = {"name": "x", "shape": rows.shape, "datatype": datatype, "data": rows.ravel().tolist()}
    return Call(
        f"{url}/v2/models/{model}/infer", orjson.dumps({"inputs": [tensor], "outputs": [{"name": output}]})
    )


def as_binary_tensor(url: str, model: str, rows: Array) -> Call:
    tensor = {"name": "x", "shape": rows.shape, "datatype": "FP64"}
    head = orjson.dumps(
        {
            "inputs": [tensor | {"parameters": {"binary_data_size": rows.nbytes}}],
            "outputs": [{"name": "predictions", "parameters": {"binary_data": True}}],
        }
    )
    return Call(f"{url}/v2/models/{model}/infer", head + rows.tobytes(), {JSON_LENGTH_HEADER: str(len(head))})


def as_arrow(url: str, model: str, table: pa.Table) -> Call:
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    headers = dict.fromkeys(["Content-Type", "Accept"], MEDIA_TYPES["arrow_stream"])
    return Call(f"{url}/api/v1/models/{model}/predict", file.getvalue(), headers)


def as_csv(url: str, model: str, frame: pd.DataFrame) -> Call:
    headers = dict.fromkeys(["Content-Type", "Accept"], MEDIA_TYPES["csv"])
    return Call(f"{url}/api/v1/models/{model}/predict", frame.to_csv(index=False).encode(), headers)
