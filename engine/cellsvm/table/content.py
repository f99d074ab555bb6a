"""A file's bytes, which can be read more than once, and what the reader of every format is given besides."""

import hashlib
import io
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import pyarrow as pa

from cellsvm.table.limits import ReadLimits
from cellsvm_schema.reading import Reading, ReadOptions

Content = bytes | Path
CHUNK_BYTES = 2**22
_BLOCK_BYTES = 2**19  # small enough to be scanned in the cache


def opened(content: Content) -> IO[bytes]:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def opened_for_arrow(content: Content) -> pa.NativeFile:
    """Arrow reads ahead on threads of its own, so it gets no Python file."""
    return pa.OSFile(str(content)) if isinstance(content, Path) else pa.BufferReader(content)


def size_of(content: Content) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def sha256_of(content: Content) -> str:
    with opened(content) as file:
        return hashlib.file_digest(cast("io.BufferedReader", file), "sha256").hexdigest()


def part_of(content: Content, start: int, size: int) -> bytes:
    with opened(content) as file:
        file.seek(start)
        return file.read(size)


def first_text(content: Content, size: int) -> bytes:
    """The start of UTF-8 text, as if it had no byte-order mark and no CRLF."""
    return part_of(content, 0, size).removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")


def chunks_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def line_blocks(content: Content, start: int = 0) -> Iterator[bytes]:
    """Only a line that is longer than CHUNK_BYTES is ever cut."""
    with opened(content) as file:
        file.seek(start)
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline(CHUNK_BYTES)


def spooled(chunks: Iterable[bytes], scratch: ExitStack) -> Content:
    """The chunks as one content, which lasts until `scratch` is closed."""
    chunks, first, size = iter(chunks), [], 0
    for chunk in chunks:
        first.append(chunk)
        if (size := size + len(chunk)) > CHUNK_BYTES:
            return _written(chain(first, chunks), scratch)
    return b"".join(first)


def on_disk(content: Content, scratch: ExitStack) -> Path:
    return content if isinstance(content, Path) else _written([content], scratch)


def _written(chunks: Iterable[bytes], scratch: ExitStack) -> Path:
    """The file is closed, since Windows cannot open a temporary file a second time."""
    path = Path(
        scratch.enter_context(TemporaryDirectory(prefix="cellsvm-", ignore_cleanup_errors=True)), "file"
    )
    with path.open("wb") as file:
        file.writelines(chunks)
    return path


@dataclass(frozen=True)
class ReadRequest:
    options: ReadOptions
    limits: ReadLimits
    expected: Sequence[str] | None  # the inputs of the model that the rows are for
    trained: Reading | None  # how that model's training file was read
    scratch: ExitStack  # owns the temporary files
