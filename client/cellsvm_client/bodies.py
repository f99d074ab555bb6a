"""A user's rows as a request's body, which can be sent again from its start."""

import io
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, Protocol

from cellsvm_client.kinds import Destination, File, Rows, is_file, is_list
from cellsvm_client.options import as_json
from cellsvm_schema.saving import replacing


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Body(NamedTuple):
    rewound: Callable[[], Readable]
    size: int | None  # unknown for what is encoded while it is sent
    read_options: Mapping[str, Any] = {}

    @classmethod
    def of_bytes(cls, content: bytes, **read_options: Any) -> "Body":
        return cls(lambda: io.BytesIO(content), len(content), read_options)


@contextmanager
def file_body(source: File) -> Iterator[Body]:
    """It is never read into memory. A pipe, which cannot be read twice, is copied to disk first."""
    if isinstance(source, bytes):
        yield Body.of_bytes(source)
        return
    with ExitStack() as stack:
        file: Any = source if hasattr(source, "read") else stack.enter_context(_path(source).open("rb"))
        if isinstance(file, io.TextIOBase):
            raise TypeError('The file is open as text. Open it with "rb", or give its path.')
        if not (
            isinstance(file, io.BufferedReader | io.BufferedRandom) and file.seekable() and not file.tell()
        ):
            shutil.copyfileobj(file, file := stack.enter_context(TemporaryFile()))

        def rewound() -> Any:
            file.seek(0)
            return file

        yield Body(rewound, file.seek(0, io.SEEK_END))


@contextmanager
def table_body(table: Rows) -> Iterator[Body]:
    """For a route that stores a table."""
    if is_file(table):
        with file_body(table) as body:
            yield body
    elif is_list(table) and (not table or isinstance(table[0], Mapping)):
        yield Body.of_bytes(as_json(table))
    else:
        from cellsvm_client.held import Held  # NumPy and Arrow are slow to import

        yield Held.of(table).streamed()


@contextmanager
def rows_body(rows: Rows) -> Iterator[Body]:
    """For a route that gives rows to a model."""
    if is_list(rows):
        yield Body.of_bytes(as_json({"rows": rows}))
    else:
        with table_body(rows) as body:
            yield body


@contextmanager
def writing(destination: Destination) -> Iterator[IO[bytes]]:
    if hasattr(destination, "write"):
        yield destination  # type: ignore[misc]
    else:
        with replacing(_path(destination)) as file:
            yield file


def _path(path: Any) -> Path:
    return Path(path).expanduser()
