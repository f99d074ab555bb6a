"""From a request's body to its tensors, each flat and as long as its shape says, and from those to rows.

Rows come as one tensor of shape [rows, columns], or as one for each column.
"""

import marshal
import math
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from fastapi import HTTPException
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Ints
from cellsvm.errors import DataError
from cellsvm.features.plain_rows import JsonRows
from cellsvm.model import Model
from cellsvm.table import with_reading
from cellsvm.table.frames import InPieces
from cellsvm.table.limits import ReadLimits
from cellsvm.table.long_json import MOST_VALUES_HELD, LongArray, warm_up_parsing
from cellsvm.table.names import positional_names, tidy_names
from cellsvm.table.spelling import fold, shown
from cellsvm_schema.inference import JSON_LENGTH_HEADER, InferenceRequest, InputTensor
from cellsvm_schema.reading import Reading
from cellsvm_service.reading.request_rows import members, parse_json

Values: TypeAlias = list[Any] | NDArray[Any] | pa.Array

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_LENGTH_HEADER = JSON_LENGTH_HEADER.lower().encode()
_ANY_ZLIB_HEADER = 32 + zlib.MAX_WBITS
_BYTES_PER_VALUE = 8  # about, in JSON
FEW_ROWS = 32  # up to here, Python's values are quicker than a table
PYTHON_VALUES, BINARY_VALUES = 2**16, 2**20  # at once
SPARSE_ROWS = 2**10
REMEMBERED_BYTES = 2**14  # the longest request whose validation is kept


class Tensor(NamedTuple):
    name: str
    shape: list[int]
    is_json: bool
    pieces: Callable[[int], Iterable[Values]]
    """Its values, that many at a time. A mistake is raised when it is reached."""


def read_request(
    body: bytes, headers: dict[bytes, bytes], limits: ReadLimits
) -> tuple[InferenceRequest, list[Tensor]]:
    if encoding := headers.get(b"content-encoding"):
        body = _unpacked(body, encoding.lower(), limits)
    stated = headers.get(_LENGTH_HEADER)
    if stated is not None and not (stated.isdigit() and len(stated) < 19 and int(stated) <= len(body)):
        raise HTTPException(400, f"{JSON_LENGTH_HEADER} must be a number of bytes within the body.")
    position = len(body) if stated is None else int(stated)
    leave = ("inputs", 0, "data") if position > 2 * MOST_VALUES_HELD else None
    request, contents = _apart_from_data(parse_json(body[:position], leave), position <= REMEMBERED_BYTES)
    tensors = []
    for given, data in zip(request.inputs, contents, strict=True):
        limits.check_shape(given.shape[0], math.prod(given.shape[1:]))
        size = given.parameters.binary_data_size if given.parameters else None
        if size is None:
            pieces = partial(_json_values, given, data)
        elif data is not None:
            raise _mistake(given, "has both `data` and `binary_data_size`. Give one of them")
        elif position + size > len(body):
            raise _mistake(
                given, f"needs {size:,} bytes after the JSON, but {len(body) - position:,} are left"
            )
        else:
            pieces = partial(_binary_values, given, np.frombuffer(body, np.uint8, size, position))
            position += size
        tensors.append(Tensor(given.name, given.shape, size is None, pieces))
    if position < len(body):
        raise DataError(
            f"The body's last {len(body) - position:,} bytes belong to no input's binary_data_size."
        )
    return request, tensors


def _apart_from_data(document: Any, is_small: bool) -> tuple[InferenceRequest, list[Any]]:
    """The request, and each input's data. A client repeats the former, so it is validated only once."""
    try:
        contents = [given.pop("data", None) for given in document["inputs"]]
    except (AttributeError, KeyError, TypeError):
        contents = []  # validation says what is wrong
    if is_small and type(document) is dict and "id" not in document:
        return _validated(marshal.dumps(document, 2)), contents  # equal values give equal bytes in version 2
    return InferenceRequest.model_validate(document), contents


@lru_cache(64)
def _validated(marshalled: bytes) -> InferenceRequest:
    return InferenceRequest.model_validate(marshal.loads(marshalled))


def warm_up_decoding() -> None:
    warm_up_parsing()
    next(_texts(InputTensor(name="", shape=[1], datatype="BYTES"), np.frombuffer(bytes(4), np.uint8), 1))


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


def _json_values(given: InputTensor, data: Any, step: int) -> Iterable[Values]:
    if not isinstance(data, list | LongArray):
        raise _mistake(given, "needs a list in `data`, or `binary_data_size` in its parameters")
    if (
        type(data) is list
        and len(data) == math.prod(given.shape) <= step
        and data
        and type(data[0]) is not list
    ):
        return [_packed(given, data)]
    pieces = [data] if isinstance(data, list) else members(data, step * _BYTES_PER_VALUE)
    cells = chain.from_iterable(_flattened(given, pieces))
    lists = chain([list(islice(cells, step))], iter(lambda: list(islice(cells, step)), []))
    return map(partial(_packed, given), lists)


def _packed(given: InputTensor, cells: list[Any]) -> Values:
    """Many rows of floats are quicker as an array than as a list for each."""
    if given.shape[0] > FEW_ROWS and math.prod(given.shape[1:]) > 1 and given.datatype.startswith("FP"):
        with suppress(TypeError, OverflowError):  # a gap, or what is no number
            return np.frombuffer(array("d", cells))
    return cells


def _flattened(given: InputTensor, pieces: Iterable[list[Any]]) -> Iterator[Iterable[Any]]:
    needed, width, count, are_rows = math.prod(given.shape), given.shape[-1], 0, None
    for piece in pieces:
        are_rows = bool(piece) and isinstance(piece[0], list) if are_rows is None else are_rows
        for number, row in enumerate(piece if are_rows else (), count + 1):
            if not isinstance(row, list) or len(row) != width:
                words = f"has {shown(row)} in row {number}, which is not a list of {width} values"
                raise _mistake(given, words)
        count += len(piece)
        if (values := count * width if are_rows else count) <= needed:
            yield chain.from_iterable(piece) if are_rows else piece
    if values != needed:
        raise _mistake(given, f"needs {needed:,} values, but has {values:,}")


def _binary_values(given: InputTensor, content: NDArray[np.uint8], step: int) -> Iterable[Values]:
    if given.datatype == "BYTES":
        return _texts(given, content, step)
    count, dtype = math.prod(given.shape), DTYPES[given.datatype]
    if len(content) != count * dtype.itemsize:
        raise _mistake(given, f"needs {count * dtype.itemsize:,} bytes, but has {len(content):,}")
    values = content if given.datatype == "BOOL" else content.view(dtype)
    dtype = DTYPES["FP32"] if given.datatype == "FP16" else dtype
    return (np.require(values[at : at + step], dtype, "A") for at in range(0, max(count, 1), step))


def _texts(given: InputTensor, content: NDArray[np.uint8], step: int) -> Iterator[pa.Array]:
    count = math.prod(given.shape)
    for start in range(0, max(count, 1), step):
        offsets = np.zeros(min(step, count - start) + 1, np.int64)
        texts, used = _split_texts(content, offsets)
        if used < 0 or (start + step >= count and used < len(content)):
            raise _mistake(given, f"does not hold {count:,} values, each after its length in 4 bytes")
        values = pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, texts)))
        try:
            values.validate(full=True)
        except pa.ArrowInvalid as error:
            raise _mistake(given, f"is not UTF-8 text ({error})") from None
        yield values
        content = content[used:]


@njit(cache=True, nogil=True)
def _split_texts(content: NDArray[np.uint8], offsets: Ints) -> tuple[NDArray[np.uint8], int]:
    """The first values end to end, and the bytes that they took, or -1. Fills `offsets` with their ends."""
    count = len(offsets) - 1
    for k in range(count):
        position, size = offsets[k] + 4 * k, 0
        for byte, part in enumerate(content[position : position + 4]):
            size += int(np.int64(part)) << (8 * byte)
        if position + 4 + size > len(content):
            return np.empty(0, np.uint8), -1
        offsets[k + 1] = offsets[k] + size
    texts = np.empty(offsets[count], np.uint8)
    for k in range(count):
        for at in range(offsets[k], offsets[k + 1]):
            texts[at] = content[at + 4 * (k + 1)]
    return texts, offsets[count] + 4 * count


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
