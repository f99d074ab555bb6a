"""The model file: one safetensors file with a format version and a checksum."""

import json
import os
import uuid
import zlib
from pathlib import Path

import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from cellsvm.arrays import Record, Tensors, from_tensors, to_tensors
from cellsvm.errors import ModelFileError

FORMAT, VERSION = "cellsvm", 1


def _checksum(tensors: Tensors) -> int:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(tensor.data, zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), total))
    return total


def _metadata(content: bytes) -> dict[str, object]:
    """safetensors offers its header's metadata only for a file on disk."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata: dict[str, object] = json.loads((header.get("__metadata__") or {}).get(FORMAT, "{}"))
    return metadata


def write_model_file(model: object) -> bytes:
    tensors = to_tensors(model)
    return safetensors.numpy.save(
        tensors, {FORMAT: json.dumps({"version": VERSION, "checksum": _checksum(tensors)})}
    )


def read_model_file(kind: type[Record], content: bytes) -> Record:
    try:
        tensors, metadata = safetensors.numpy.load(content), _metadata(content)
        if not metadata:
            raise ModelFileError("This is a safetensors file, but not a cellsvm model.")
        if metadata.get("version") != VERSION:
            raise ModelFileError(
                f"The model file has format version {metadata.get('version')}, and this release reads "
                f"version {VERSION}. Upgrade cellsvm."
            )
        if metadata.get("checksum") != _checksum(tensors):
            raise ModelFileError(
                "The model file is damaged: its checksum does not match. Restore it or train again."
            )
        return from_tensors(kind, tensors)
    except (SafetensorError, ValidationError, json.JSONDecodeError) as error:
        raise ModelFileError(f"This is not a cellsvm model file, or it is damaged: {error}") from None


def save_whole(path: Path, content: bytes) -> None:
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with unfinished.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
