"""The engine's array types, and how records that hold them become one safetensors file.

A record is a dataclass of JSON values, other records and the arrays named here. pydantic turns it
into JSON, in which each array is the name of a tensor. Nothing is pickled.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import GetPydanticSchema, TypeAdapter
from pydantic_core import core_schema

Record = TypeVar("Record")
Tensors = dict[str, NDArray[Any]]


def _stored(
    dtype: type[np.generic],
    write: Callable[[Any], NDArray[Any]] = np.ascontiguousarray,
    read: Callable[[NDArray[Any]], Any] = np.asarray,
) -> GetPydanticSchema:
    def name_tensor(value: Any, info: Any) -> str:
        info.context[name := f"t{len(info.context)}"] = write(value)
        return name

    def find_tensor(name: str, info: Any) -> Any:
        if name not in info.context:
            raise ValueError(f"tensor {name} is missing, or is named twice")
        # Each is used up, or a small file could name one tensor so often that it fills the memory.
        return read(np.asarray(info.context.pop(name), dtype))

    schema = core_schema.with_info_after_validator_function(
        find_tensor,
        core_schema.str_schema(),
        serialization=core_schema.plain_serializer_function_ser_schema(name_tensor, info_arg=True),
    )
    return GetPydanticSchema(lambda *_: schema)


def _arrow_stream(table: pa.Table) -> NDArray[np.uint8]:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


Floats = Annotated[NDArray[np.float32], _stored(np.float32)]
Doubles = Annotated[NDArray[np.float64], _stored(np.float64)]
Ints = Annotated[NDArray[np.int64], _stored(np.int64)]
Hashes = Annotated[NDArray[np.uint64], _stored(np.uint64)]
Octets = Annotated[NDArray[np.uint8], _stored(np.uint8)]
Flags = Annotated[NDArray[np.bool_], _stored(np.bool_)]
ArrowTable = Annotated[
    pa.Table, _stored(np.uint8, _arrow_stream, lambda stream: pa.ipc.open_stream(stream.data).read_all())
]


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def to_tensors(record: object, tensors: Tensors) -> Tensors:
    """Fills `tensors`, which starts empty."""
    text = _adapter(type(record)).dump_json(record, context=tensors)
    # The record is a tensor, not a header field: safetensors caps its header at 100 MB.
    return {**tensors, "record": np.frombuffer(text, np.uint8)}


def from_tensors(kind: type[Record], tensors: Tensors) -> Record:
    record: Record = _adapter(kind).validate_json(tensors["record"].tobytes(), context=tensors)
    return record


def pack(record: object) -> bytes:
    return safetensors.numpy.save(to_tensors(record, {}))


def unpack(kind: type[Record], content: bytes) -> Record:
    return from_tensors(kind, safetensors.numpy.load(content))


def positions_by_key(keys: Ints) -> Iterator[tuple[int, Ints]]:
    if not len(keys):
        return
    small = keys.astype(np.uint16) if keys.max() < 1 << 16 else keys  # NumPy sorts these by radix
    order = np.argsort(small, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[positions[0]]), positions
