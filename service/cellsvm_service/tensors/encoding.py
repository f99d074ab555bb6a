"""A model's tensors as its metadata describes them, and a prediction as a response."""

from collections.abc import Iterable, Mapping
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
from cellsvm_schema.resources import ModelInfo

FEW_ROWS = 64  # up to here, Python joins texts faster than Arrow does
VALUES_AT_ONCE = 2**15  # the JSON writer holds the GIL

_DATATYPES: dict[str, Datatype] = {"b": "BOOL", "i": "INT64", "f": "FP64"}
_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


class Signature:
    """What one model takes and gives."""

    def __init__(self, info: ModelInfo, model: Model) -> None:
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
        labels = model.classes or []
        self._words = labels if labels and isinstance(labels[0], str) else None
        self._numbers = np.array(labels) if labels and not self._words else None
        self._templates = {name: _template(known) for name, known in self.outputs.items()}
        self.name = info.name or info.id
        version = {"model_version": str(info.version)} if info.version else {}
        self._opening = _json({"model_name": self.name, **version})[:-1]
        self._parameters = b',"parameters":{"model_id":%b,"warned_rows":' % _json(info.id)

    def response(
        self, request_id: str | None, pieces: Iterable[Prediction], wanted: Mapping[str, bool]
    ) -> tuple[list[bytes], list[bytes]]:
        """The JSON, and the bytes of the outputs for which `wanted` is true. Neither is ever joined."""
        written: dict[str, list[bytes]] = {}
        count = warned_rows = 0
        for piece in pieces:
            for name, is_binary in wanted.items():
                chunks, (values, texts) = written.setdefault(name, []), self._values(piece, name)
                if is_binary:
                    chunks.append(values.tobytes() if texts is None else _prefixed(texts, values))
                else:
                    _add_json(chunks, values.ravel(), texts)
            count, warned_rows = count + len(piece.predictions), warned_rows + piece.warned_rows
        own_id = b"" if request_id is None else b',"id":' + _json(request_id)
        text, contents = [self._opening, own_id, self._parameters, b'%d},"outputs":[' % warned_rows], []
        for name, chunks in written.items():
            before, shape_end, parameters = self._templates[name]
            text.append(b"%b%d%b" % (before, count, shape_end))
            if wanted[name]:
                size = b'"binary_data_size":%d' % sum(map(len, chunks))
                text.append(b',"parameters":{%b}},' % b",".join(filter(None, (parameters, size))))
                contents += chunks
            else:
                text += b',"data":[', *chunks, b'],"parameters":{%b}},' % parameters if parameters else b"]},"
        text[-1] = text[-1].removesuffix(b",") + b"]}"
        return text, contents

    def _values(self, prediction: Prediction, name: str) -> tuple[NDArray[Any], list[Any] | None]:
        """An array, or positions among texts."""
        if name == "warnings":
            return warning_texts(prediction)
        values = getattr(prediction, name)
        if name != "predictions":
            return values, None
        return values if self._numbers is None else self._numbers[values], self._words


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


def _add_json(chunks: list[bytes], values: NDArray[Any], texts: list[str] | None) -> None:
    """Adds the values to those of a list that is being written."""
    for start in range(0, len(values), VALUES_AT_ONCE):
        part = values[start : start + VALUES_AT_ONCE]
        text = _json(part if texts is None else [texts[position] for position in part.tolist()])[1:-1]
        chunks.append(b"," + text if chunks else text)


def _template(known: TensorMetadata) -> tuple[bytes, bytes, bytes]:
    """An output's JSON up to its count of rows, the rest of its shape, and its parameters' members."""
    before = _json({"name": known.name, "datatype": known.datatype})[:-1] + b',"shape":['
    return before, _json([0, *known.shape[1:]])[2:], _json(known.parameters or {})[1:-1]
