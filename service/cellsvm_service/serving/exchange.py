"""The hot routes' way from a request's body to its answer, without FastAPI's conversions."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from cellsvm.core.resources import usable_cores
from cellsvm.model import Model
from cellsvm_service.reading.uploads import body_chunks

Result = TypeVar("Result")

# Within both limits the work takes about as long as handing it to a thread would.
SMALL_BODY_BYTES = 2**14
QUICK_WORK = 2**22
BATCH_NICENESS = 5  # between the event loop and a local worker
LONGEST_JOINED = 2**22  # on the event loop


def _give_way() -> None:
    """Only on Linux is niceness a thread's own. The threads that it starts inherit it."""
    if sys.platform == "linux":
        os.nice(BATCH_NICENESS)


# Batches queue for threads of their own, so a small request never waits for one.
_batches = ThreadPoolExecutor(usable_cores() + 2, "batch", _give_way)


class Answer(Response):
    def __init__(self, body: bytes, *headers: tuple[bytes, bytes]) -> None:
        self.status_code, self.body, self.background = 200, body, None
        self.raw_headers = [*headers, (b"content-length", b"%d" % len(body))]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body})


async def whole_body(request: Request, headers: dict[bytes, bytes]) -> bytes:
    """The raw body, or the multipart field `file`."""
    if headers.get(b"content-type", b"")[:10].lower() == b"multipart/":
        chunks = [chunk async for chunk in body_chunks(request)]
    else:
        chunks, receive = [], request.receive
        while True:
            message = await receive()
            if message["type"] != "http.request":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            if not message.get("more_body"):
                break
    if len(chunks) > 1 and sum(map(len, chunks)) > LONGEST_JOINED:
        return await run_in_threadpool(b"".join, chunks)
    return b"".join(chunks)


def is_quick(model: Model, rows: int) -> bool:
    """Whether the event loop itself may predict."""
    return rows * model.work_per_row <= QUICK_WORK and model.is_in_memory


async def in_thread(work: Callable[[], Result], body: bytes) -> Result:
    # A small body that is not text may be packed, and so become a large batch.
    if len(body) <= SMALL_BODY_BYTES and (body.startswith(b"{") or body.isascii()):
        return await run_in_threadpool(work)
    return await asyncio.get_running_loop().run_in_executor(_batches, work)
