"""A model's tensors as its metadata describes them, and a prediction as a response."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.outputs.prediction import EXTRAS, Prediction
from cellsvm.outputs.writers import warning_texts
from cellsvm_schema.inference import Datatype, TensorMetadata

FEW_ROWS = 64  # up to here, Python joins texts faster than Arrow does
VALUES_AT_ONCE = 2**15  # the JSON writer holds the GIL

_DATATYPES: dict[str, Datatype] = {"b": "BOOL", "i": "INT64", "f": "FP64"}
_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


class Signature:
    """What one model takes and gives."""

    def __init__(self, model: Model) -> None:
        self.inputs = [
            TensorMetadata(
                name=column.name, datatype="FP64" if column.kind == "number" else "BYTES", shape=[-1]
            )
            for column in model.inputs
        ]
        self.outputs = {"predictions": _describe("predictions", model.predict([]))}
        for name in EXTRAS:
            with suppress(DataError):  # it has none, or too few held-out rows for the usual coverage
                self.outputs[name] = _describe(name, model.predict([], [name]))
        self.outputs["warnings"] = TensorMetadata(name="warnings", datatype="BYTES", shape=[-1])
        self._labels = model.classes or []

    def tensors(self, prediction: Prediction, wanted: Mapping[str, bool]) -> tuple[list[Any], list[bytes]]:
        """Each output's JSON, and the bytes of those for which `wanted` is true."""
        described, contents, count = [], [], len(prediction.predictions)
        for name, is_binary in wanted.items():
            known = self.outputs[name]
            entry: dict[str, Any] = {
                "name": name,
                "datatype": known.datatype,
                "shape": [count, *known.shape[1:]],
            }
            parameters = known.parameters or {}
            values, texts = self._values(prediction, name)
            if is_binary:
                contents.append(values.tobytes() if texts is None else _prefixed(texts, values))
                parameters = {**parameters, "binary_data_size": len(contents[-1])}
            else:
                entry["data"] = _as_data(values.ravel(), texts)
            described.append({**entry, "parameters": parameters} if parameters else entry)
        return described, contents

    def _values(self, prediction: Prediction, name: str) -> tuple[NDArray[Any], list[Any] | None]:
        """An array, or positions among texts."""
        if name == "warnings":
            return warning_texts(prediction)
        values = getattr(prediction, name)
        if name != "predictions" or not self._labels:
            return values, None
        return (
            (values, self._labels)
            if isinstance(self._labels[0], str)
            else (np.array(self._labels)[values], None)
        )


def _describe(name: str, empty: Prediction) -> TensorMetadata:
    values = getattr(empty, name)
    are_words = name == "predictions" and empty.classes and isinstance(empty.classes[0], str)
    key, columns = ("classes", empty.classes) if empty.classes else ("levels", empty.levels)
    return TensorMetadata(
        name=name,
        datatype="BYTES" if are_words else _DATATYPES[values.dtype.kind],
        shape=[-1, *values.shape[1:]],
        parameters={key: _json(columns).decode()}
        if columns and values.ndim == 2 and name != "intervals"
        else None,
    )


def _prefixed(texts: list[str], positions: NDArray[Any]) -> bytes:
    encoded = [len(text).to_bytes(4, "little") + text for text in map(str.encode, texts)]
    if len(positions) <= FEW_ROWS:
        return b"".join([encoded[position] for position in positions.tolist()])
    if len(encoded) == 1:
        return encoded[0] * len(positions)
    taken = pa.array(encoded, pa.large_binary()).take(positions)
    return bytes(taken.buffers()[2][: taken.total_values_length])


def _as_data(values: NDArray[Any], texts: list[str] | None) -> Any:
    if len(values) <= VALUES_AT_ONCE:
        return values if texts is None else [texts[position] for position in values.tolist()]
    starts = range(0, len(values), VALUES_AT_ONCE)
    pieces = (_json(_as_data(values[start : start + VALUES_AT_ONCE], texts))[1:-1] for start in starts)
    return orjson.Fragment(b"[%b]" % b",".join(pieces))
