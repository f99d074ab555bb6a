"""A table in a request: the raw body, or the multipart field `file`."""

import asyncio
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from cellsvm.table import ReadLimits, read_batches
from cellsvm.table.content import CHUNK_BYTES, Content
from cellsvm_schema.reading import ReadOptions
from cellsvm_service.specification.schemas import BINARY
from cellsvm_worker.storage.datasets import Upload
from cellsvm_worker.storage.store import Store

MOST_FORM_FILES = 4  # one is used, and each is held in memory up to a megabyte
LONGEST_NAME = 255  # of a data set


# Reading a small file is mostly Python's work. More at once would only keep the GIL from predictions.
_small_uploads = asyncio.Semaphore(3)

# These bodies bypass FastAPI's parsing, so the specification has to be told about them.
FILE_CONTENT: dict[str, Any] = {
    "text/csv": {"schema": BINARY},
    "application/octet-stream": {"schema": BINARY},
    "multipart/form-data": {
        "schema": {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}
    },
}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def body_chunks(request: Request) -> AsyncIterator[bytes]:
    if media_type(request) != "multipart/form-data":
        async for chunk in request.stream():
            yield chunk
        return
    async with request.form(max_files=MOST_FORM_FILES, max_fields=MOST_FORM_FILES) as form:
        if [name for name, _ in form.multi_items()] != ["file"] or not isinstance(form["file"], UploadFile):
            raise HTTPException(
                422, "Send one file, in the field `file` (curl -F file=@rows.csv). Options go in the query."
            )
        request.state.file_name = form["file"].filename
        async for chunk in file_chunks(form["file"]):
            yield chunk


def upload_of(file: Content, name: str | None, options: ReadOptions, limits: ReadLimits) -> Upload:
    return Upload(name[:LONGEST_NAME] if name else None, file, read_batches(file, options, limits=limits))


async def whole_body(request: Request, headers: dict[bytes, bytes]) -> bytes:
    """The raw body, or the multipart field `file`."""
    body = io.BytesIO()  # it grows in place and gives its bytes up, where joining chunks would double them
    if headers.get(b"content-type", b"")[:10].lower() == b"multipart/":
        async for chunk in body_chunks(request):
            body.write(chunk)
        return body.getvalue()
    while (message := await request.receive())["type"] == "http.request":
        body.write(message.get("body", b""))
        if not message.get("more_body"):
            return body.getvalue()
    raise ClientDisconnect


async def file_chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(CHUNK_BYTES):
        yield chunk


@asynccontextmanager
async def spooled(chunks: AsyncIterator[bytes], store: Store) -> AsyncIterator[Content]:
    """An upload that can be read more than once: in memory if it is small, and else a draft."""

    async def next_block() -> list[bytes]:
        block, size = [], 0
        while size < CHUNK_BYTES and (chunk := await anext(chunks, None)) is not None:
            block.append(chunk)
            size += len(chunk)
        return block

    if sum(map(len, block := await next_block())) < CHUNK_BYTES:
        async with _small_uploads:
            yield b"".join(block)
        return
    with store.draft() as path:
        with path.open("wb") as file:
            while block:
                await run_in_threadpool(file.writelines, block)
                block = await next_block()
        yield path
