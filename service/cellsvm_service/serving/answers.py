"""Predictions as a response: their format by the `Accept` header, sent whole or while they are written."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import chain
from typing import IO, Any, Self

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from cellsvm.errors import LimitError
from cellsvm.model import Model
from cellsvm.table.limits import ReadLimits
from cellsvm_schema.serving import MEDIA_TYPES, AnswerFormat
from cellsvm_service.specification.schemas import BINARY

CHUNK_BYTES = 2**20

_FORMATS: dict[str, AnswerFormat] = {
    **{media_type: format for format, media_type in MEDIA_TYPES.items()},
    "application/x-parquet": "parquet",
    "application/parquet": "parquet",
    "application/*": "json",
    "text/*": "csv",
    "*/*": "json",
}
# For a route's `responses`.
TABLE_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            media_type: {"schema": BINARY} for format, media_type in MEDIA_TYPES.items() if format != "json"
        }
    }
}


@lru_cache(maxsize=64)
def accepted_format(accept: str) -> AnswerFormat:
    """The highest `q` wins, then a type that is spelt out, then the first."""
    offers = [
        (-quality, "*" in media_type, position, _FORMATS[media_type])
        for position, (media_type, quality) in enumerate(map(_media_range, (accept or "*/*").split(",")))
        if media_type in _FORMATS and quality > 0
    ]
    if not offers:
        known = ", ".join(MEDIA_TYPES.values())
        raise HTTPException(406, f"Predictions cannot be given as {accept[:200]!r}. Accept one of {known}.")
    return min(offers)[3]


def _media_range(text: str) -> tuple[str, float]:
    media_type, *parameters = "".join(text.lower().split()).split(";")
    try:
        return media_type, next((float(each[2:]) for each in parameters if each.startswith("q=")), 1.0)
    except ValueError:
        return media_type, 0.0


def refuse_large_answer(model: Model, rows: int, outputs: Collection[str], limits: ReadLimits) -> None:
    row_bytes = model.answer_bytes["predictions"]
    for name in outputs:
        row_bytes += model.answer_bytes.get(name, 0)
    if limits.max_bytes and rows * row_bytes > limits.max_bytes:
        raise LimitError(
            f"The answer would take about {rows * row_bytes:,} bytes, and the limit is {limits.max_bytes:,}. "
            f"Send at most {limits.max_bytes // row_bytes:,} rows at once, ask for fewer outputs, predict "
            "with a job, or raise --max-batch-size."
        )


class Answer(Response):
    def __init__(self, chunks: list[bytes], *headers: tuple[bytes, bytes]) -> None:
        size = sum(map(len, chunks))
        self._chunks = chunks if size > CHUNK_BYTES else [b"".join(chunks)]
        self.status_code, self.background = 200, None
        self.raw_headers = [*headers, (b"content-length", b"%d" % size)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        for chunk in self._chunks[:-1]:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": self._chunks[-1]})


class Download(StreamingResponse):
    """Lets go of what it sends as soon as the caller has left. Starlette leaves that to the collector."""

    media_type = "application/octet-stream"

    def __init__(self, chunks: Iterable[bytes], **options: Any) -> None:
        """An error before the first chunk is raised here, and a later one cuts the answer short."""
        self._chunks = (chunk for chunk in chunks)
        super().__init__(chain([next(self._chunks, b"")], self._chunks), **options)

    @classmethod
    def of_file(cls, name: str, size: int, chunks: Iterable[bytes]) -> Self:
        disposition = f'attachment; filename="{name}"'
        return cls(chunks, headers={"Content-Disposition": disposition, "Content-Length": str(size)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._chunks):
            await super().__call__(scope, receive, send)


def piped(write: Callable[[IO[bytes]], None]) -> Iterator[bytes]:
    """What `write` writes, on a thread of its own. Closing this breaks the pipe, which ends the thread."""
    reading, writing = os.pipe()
    errors: list[Exception] = []

    def produce() -> None:
        try:
            with os.fdopen(writing, "wb") as file:
                write(file)
        except BrokenPipeError:
            pass
        except Exception as error:
            errors.append(error)

    with os.fdopen(reading, "rb") as file:
        (writer := threading.Thread(target=produce, daemon=True)).start()
        while len(chunk := file.read(CHUNK_BYTES)) == CHUNK_BYTES:
            yield chunk
    writer.join()
    if errors:
        raise errors.pop()
    yield chunk
