"""A user's rows as a request's body, which can be sent again from its start."""

import io
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from cellsvm_client.connection import RequestBody
from cellsvm_client.kinds import File, TableLike, is_file, is_list
from cellsvm_client.options import as_json


@contextmanager
def file_body(source: File) -> Iterator[RequestBody]:
    """It is never read into memory. A pipe, which cannot be read twice, is copied to disk first."""
    if isinstance(source, bytes):
        yield RequestBody.of_bytes(source)
        return
    with ExitStack() as stack:
        file: Any = (
            source if hasattr(source, "read") else stack.enter_context(Path(source).expanduser().open("rb"))
        )
        path = getattr(file, "name", None)  # a number, or <stdin>, for what is no file on a disk
        name = (
            Path(path).name.encode(errors="replace").decode()
            if isinstance(path, str) and Path(path).is_file()
            else None
        )
        if isinstance(file, io.TextIOBase):
            raise TypeError('The file is open as text. Open it with "rb", or give its path.')
        if not (
            isinstance(file, io.BufferedReader | io.BufferedRandom) and file.seekable() and not file.tell()
        ):
            shutil.copyfileobj(file, file := stack.enter_context(TemporaryFile()))

        def rewound() -> Any:
            file.seek(0)
            return file

        yield RequestBody(rewound, file.seek(0, io.SEEK_END), name=name)


@contextmanager
def table_body(table: TableLike) -> Iterator[RequestBody]:
    """For a route that stores a table."""
    if is_file(table):
        with file_body(table) as body:
            yield body
    elif is_list(table) and (not table or isinstance(table[0], Mapping)):
        yield RequestBody.of_bytes(as_json(table))
    else:
        from cellsvm_client.in_memory import InMemoryTable  # NumPy and Arrow are slow to import

        yield InMemoryTable.of(table).streamed()


@contextmanager
def rows_body(rows: TableLike) -> Iterator[RequestBody]:
    """For a route that gives rows to a model."""
    if is_list(rows):
        yield RequestBody.of_bytes(as_json({"rows": rows}))
    else:
        with table_body(rows) as body:
            yield body


@contextmanager
def windows_on(rows: Any) -> Iterator[Callable[[int, int], tuple[RequestBody, dict[str, int]] | None]]:
    """From a span of rows to its body and query, or None past the end. Only the service can cut a file."""
    if is_file(rows):
        with file_body(rows) as body:
            yield lambda start, stop: (body, {"start": start, "stop": stop})
        return
    if not is_list(rows):
        from cellsvm_client.in_memory import InMemoryTable

        rows = InMemoryTable.of(rows)

    def window(start: int, stop: int) -> tuple[RequestBody, dict[str, int]] | None:
        if start and start >= len(rows):
            return None
        part = rows[start:stop]
        return RequestBody.of_bytes(as_json({"rows": part})) if is_list(rows) else part.whole(), {}

    yield window
