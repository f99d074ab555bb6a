"""A record as one safetensors file, with a format version and checksums: a model, a plan or a part.

Its last tensor holds the lazy records, such as cells, end to end. All before it is the head, which is read
at once. The head's checksum covers those of the lazy records.
"""

import json
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import safetensors.numpy

from cellsvm.core.arrays import Record, Tensors, from_tensors, to_tensors
from cellsvm.core.lazy_records import (
    DAMAGED,
    UNREADABLE,
    Bytes,
    ByteSource,
    LazyRecords,
    LazyTensors,
    join_lazily,
)
from cellsvm.errors import CellsvmError

FORMAT, VERSION = "cellsvm", 2
RECORDS, SIZES, CHECKSUMS = "shelf", "shelf_sizes", "shelf_checksums"
LONGEST_HEADER = 100_000_000  # safetensors' own limit


def file_chunks(record: object) -> Iterator[Bytes]:
    """Lazy records that are still in a file are copied a few at a time, and never all held."""
    head, lazy = head_and_records(record)
    return chain(head, *(records.chunks() for records in lazy))


def head_and_records(record: object) -> tuple[list[Bytes], list[LazyRecords[Any]]]:
    """The file is the head, and then the bytes of these records."""
    lazy_tensors = LazyTensors()
    lazy_tensors.written = []
    tensors, lazy = to_tensors(record, lazy_tensors), lazy_tensors.written
    return head_chunks(tensors, join_lazily(lazy or [LazyRecords.of(object, [])]), VERSION), lazy


def head_chunks(tensors: Tensors, lazy_records: LazyRecords[Any], version: int) -> list[Bytes]:
    tensors |= {SIZES: lazy_records.sizes, CHECKSUMS: lazy_records.checksums}
    metadata = {FORMAT: json.dumps({"version": version, "checksum": _checksum(tensors)})}
    head = ByteSource.of(safetensors.numpy.save(tensors, metadata))
    header, data = _split(head)
    size = lazy_records.source.size
    header[RECORDS] = {"dtype": "U8", "shape": [size], "data_offsets": [data.size, data.size + size]}
    return [_header_bytes(header), *data.read([(0, data.size)])]


def write_model_file(model: object) -> bytes:
    return b"".join(file_chunks(model))


def read_model_file(kind: type[Record], content: bytes) -> Record:
    return open_file(kind, ByteSource.of(content), room=None)


def open_file(kind: type[Record], source: ByteSource, room: int | None) -> Record:
    """With `room`, lazy records are read when they are needed, and that many bytes of them are kept.

    A kind whose layout has changed between formats has `migrate(json, tensors, version)`.
    """
    with _as_damage(source):
        version, tensors, stored = _read_head(source, room or 0)
        if version < VERSION and (migrate := getattr(kind, "migrate", None)):
            record = json.loads(tensors["record"].tobytes())
            migrate(record, tensors, version)
            tensors["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
        taken = 0

        def take(item: type, count: int) -> Sequence[Any]:
            nonlocal taken
            taken += count
            if taken > len(stored):
                raise ValueError("some of its cells are missing")
            own = stored.between(taken - count, taken, item)
            return list(own) if room is None else own

        lazy_tensors = LazyTensors(tensors)
        lazy_tensors.take = take
        return from_tensors(kind, lazy_tensors)


def verify_file(source: ByteSource) -> None:
    """Raises the source's error unless every checksum matches."""
    with _as_damage(source):
        deque(_read_head(source, 0)[2].chunks(), maxlen=0)


@contextmanager
def _as_damage(source: ByteSource) -> Iterator[None]:
    try:
        yield
    except CellsvmError:
        raise
    except UNREADABLE as error:
        raise source.error(f"This is not a cellsvm model file, or it is damaged: {error}") from None


def _read_head(source: ByteSource, room: int) -> tuple[int, Tensors, LazyRecords[object]]:
    """The format version comes first."""
    header, data = _split(source)
    metadata = json.loads((header.get("__metadata__") or {}).get(FORMAT, "{}"))
    if not metadata:
        raise source.error("This is a safetensors file, but not a cellsvm model.")
    if (version := metadata.get("version")) not in range(1, VERSION + 1):
        raise source.error(
            f"The model file has format version {version}, and this release reads "
            f"up to version {VERSION}. Upgrade cellsvm."
        )
    entry = header.pop(RECORDS)
    start = entry["data_offsets"][0]
    expected = {"dtype": "U8", "shape": [data.size - start], "data_offsets": [start, data.size]}
    if entry != expected or not 0 < start <= data.size:
        raise ValueError("it is not as long as its header says")
    tensors = safetensors.numpy.load(b"".join([_header_bytes(header), *data.read([(0, start)])]))
    if metadata.get("checksum") != _checksum(tensors):
        raise source.error(DAMAGED)
    sizes = tensors[SIZES]
    is_sound = sizes.dtype == "int64" and sizes.ndim == 1 and sizes.shape == tensors[CHECKSUMS].shape
    if not is_sound or (sizes <= 0).any() or sum(sizes.tolist()) != data.size - start:
        raise ValueError("its cells do not fill their tensor")
    return version, tensors, LazyRecords(object, sizes, tensors[CHECKSUMS], data.after(start), room)


def _split(source: ByteSource) -> tuple[dict[str, Any], ByteSource]:
    """A safetensors file's header, and what follows it."""
    length = int.from_bytes(source.read([(0, 8)])[0], "little") if source.size > 8 else 0
    if not 0 < length <= min(source.size - 8, LONGEST_HEADER):
        raise ValueError("it has no safetensors header")
    return json.loads(bytes(source.read([(8, 8 + length)])[0]).decode()), source.after(8 + length)


def _header_bytes(header: dict[str, Any]) -> bytes:
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _checksum(tensors: Tensors) -> int:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(tensor.data, zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), total))
    return total
