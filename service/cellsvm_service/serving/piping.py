"""Answers that are sent while they are being written."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import chain
from typing import IO

CHUNK_BYTES = 2**20


def piped(write: Callable[[IO[bytes]], None]) -> Iterator[bytes]:
    """What `write` writes. An early error is raised here, and a later one cuts the answer short."""
    reading, writing = os.pipe()
    written: Future[None] = Future()

    def produce() -> None:
        try:
            with os.fdopen(writing, "wb") as file:
                write(file)
            written.set_result(None)
        except Exception as error:  # a broken pipe too, once the client has gone
            written.set_exception(error)

    def consume() -> Iterator[bytes]:
        with os.fdopen(reading, "rb") as file:
            while len(chunk := file.read(CHUNK_BYTES)) == CHUNK_BYTES:
                yield chunk
        written.result()
        yield chunk

    threading.Thread(target=produce, daemon=True).start()
    chunks = consume()
    return chain([next(chunks)], chunks)
