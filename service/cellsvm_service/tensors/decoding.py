"""From a request's body to its tensors' values, each flat and as long as its shape says."""

import math
import zlib
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from fastapi import HTTPException
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Ints
from cellsvm.errors import DataError
from cellsvm.table.limits import ReadLimits
from cellsvm.table.long_json import VALUES_AT_ONCE, LongList, warm_up_parsing
from cellsvm.table.spelling import shown
from cellsvm_schema.inference import JSON_LENGTH_HEADER, InferenceRequest, InputTensor
from cellsvm_service.tensors.parsing import parse_request

Values: TypeAlias = list[Any] | NDArray[Any] | pa.Array

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_LENGTH_HEADER = JSON_LENGTH_HEADER.lower().encode()
_ANY_ZLIB_HEADER = 32 + zlib.MAX_WBITS
_TEXTS_AT_ONCE = 4 * VALUES_AT_ONCE  # with their type given, they take that much less time


class Tensor(NamedTuple):
    name: str
    shape: list[int]
    values: Values


def read_request(
    body: bytes, headers: dict[bytes, bytes], limits: ReadLimits
) -> tuple[InferenceRequest, list[Tensor]]:
    if encoding := headers.get(b"content-encoding"):
        body = _unpacked(body, encoding.lower(), limits)
    stated = headers.get(_LENGTH_HEADER)
    if stated is not None and not (stated.isdigit() and len(stated) < 19 and int(stated) <= len(body)):
        raise HTTPException(400, f"{JSON_LENGTH_HEADER} must be a number of bytes within the body.")
    position = len(body) if stated is None else int(stated)
    request, tensors = parse_request(body[:position]), []
    for given in request.inputs:
        limits.check_shape(given.shape[0], math.prod(given.shape[1:]))
        size = given.parameters.binary_data_size if given.parameters else None
        if size is None:
            values = _json_values(given)
        elif given.data is not None:
            raise _mistake(given, "has both `data` and `binary_data_size`. Give one of them")
        elif position + size > len(body):
            raise _mistake(
                given, f"needs {size:,} bytes after the JSON, but {len(body) - position:,} are left"
            )
        else:
            values = _binary_values(given, np.frombuffer(body, np.uint8, size, position))
            position += size
        tensors.append(Tensor(given.name, given.shape, values))
    if position < len(body):
        raise DataError(
            f"The body's last {len(body) - position:,} bytes belong to no input's binary_data_size."
        )
    return request, tensors


def warm_up_decoding() -> None:
    warm_up_parsing()
    _binary_values(InputTensor(name="", shape=[1], datatype="BYTES"), np.frombuffer(bytes(4), np.uint8))


def _mistake(given: InputTensor, words: str) -> DataError:
    return DataError(f"The input {shown(given.name)}, {given.datatype} of shape {given.shape}, {words}.")


def _unpacked(body: bytes, encoding: bytes, limits: ReadLimits) -> bytes:
    if encoding == b"identity":
        return body
    if encoding not in (b"gzip", b"deflate"):
        raise HTTPException(415, "Content-Encoding must be gzip or deflate.")
    stream = zlib.decompressobj(_ANY_ZLIB_HEADER)
    try:
        content = stream.decompress(body, limits.max_bytes + 1 if limits.max_bytes else 0)
    except zlib.error as error:
        raise HTTPException(400, f"The body is not {encoding.decode()}: {error}.") from None
    limits.check_bytes(len(content))
    if not stream.eof or stream.unused_data:
        raise HTTPException(400, f"The body is not one whole {encoding.decode()} stream.")
    return content


def _json_values(given: InputTensor) -> Values:
    data: Any = given.data  # long arrays of numbers come parsed
    if isinstance(data, list):
        if data and isinstance(data[0], list):
            _check_rows(given, data)
            data = LongList(cell for row in data for cell in row)
    elif type(data) is not np.ndarray:
        raise _mistake(given, "needs a list in `data`, or `binary_data_size` in its parameters")
    if len(data) != math.prod(given.shape):
        raise _mistake(given, f"needs {math.prod(given.shape):,} values, but has {len(data):,}")
    vars(given)["data"] = None  # or the request would keep Python's values alive
    if given.datatype == "BYTES" and isinstance(data, list) and len(data) > VALUES_AT_ONCE:
        with suppress(pa.ArrowException):  # not all are texts
            parts = (data[at : at + _TEXTS_AT_ONCE] for at in range(0, len(data), _TEXTS_AT_ONCE))
            return pa.concat_arrays([pa.array(part, pa.large_string()) for part in parts])
    return data


def _check_rows(given: InputTensor, rows: list[Any]) -> None:
    width = given.shape[-1]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            raise _mistake(given, f"has {shown(row)} in row {number}, which is not a list of {width} values")


def _binary_values(given: InputTensor, content: NDArray[np.uint8]) -> Values:
    count = math.prod(given.shape)
    if given.datatype != "BYTES":
        dtype = DTYPES[given.datatype]
        if len(content) != count * dtype.itemsize:
            raise _mistake(given, f"needs {count * dtype.itemsize:,} bytes, but has {len(content):,}")
        if given.datatype == "BOOL":
            return np.asarray(content != 0)
        return np.require(content.view(dtype), np.float32 if given.datatype == "FP16" else dtype, "A")
    offsets, texts = np.zeros(min(count, len(content) // 4) + 1, np.int64), np.empty_like(content)
    if len(offsets) <= count or not _split_texts(content, offsets, texts):
        raise _mistake(given, f"does not hold {count:,} values, each after its length in 4 bytes")
    values = pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(texts))
    try:
        values.validate(full=True)
    except pa.ArrowInvalid as error:
        raise _mistake(given, f"is not UTF-8 text ({error})") from None
    return values


@njit(cache=True, nogil=True)
def _split_texts(content: NDArray[np.uint8], offsets: Ints, texts: NDArray[np.uint8]) -> bool:
    """Fills `texts` with the values end to end, and `offsets` with their ends. False unless they just fit."""
    position = 0
    for k in range(len(offsets) - 1):
        if position + 4 > len(content):
            return False
        size = 0
        for byte in range(4):
            size += int(np.int64(content[position + byte])) << (8 * byte)
        position += 4
        if position + size > len(content):
            return False
        for byte in range(size):
            texts[offsets[k] + byte] = content[position + byte]
        offsets[k + 1], position = offsets[k] + size, position + size
    return position == len(content)
