"""How large and how slow a request's body may be, and how much memory large ones may take together."""

import asyncio
from tempfile import TemporaryFile
from time import monotonic
from typing import IO

from fastapi import HTTPException
from pydantic import ByteSize
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from cellsvm_service.edge.rules import BodyKind
from cellsvm_worker.settings import Settings

MAX_OPTIONS_SIZE = ByteSize(2**21)
UNMETERED_BYTES = 2**20
TURN_SECONDS = 60  # the longest wait for a turn
MOST_WAITING = 16  # times the largest batch
LEAST_BYTES_A_SECOND = 2**13
MOST_SECONDS_BEHIND = 30

ADVICE: dict[BodyKind, str] = {
    "options": "This route takes options only. Send tables to /datasets.",
    "rows": "Send fewer rows at once, predict with a job, or raise --max-batch-size.",
    "upload": "Send less at once, or start the service with a larger --max-body-size.",
}


class BodyLimits:
    def __init__(self, settings: Settings) -> None:
        sizes: dict[BodyKind, ByteSize] = {
            "options": MAX_OPTIONS_SIZE,
            "rows": settings.max_batch_size,
            "upload": settings.max_body_size,
        }
        self.sizes = {body: min(size, settings.max_body_size) for body, size in sizes.items()}
        self.unmetered_bytes = min(UNMETERED_BYTES, *self.sizes.values())
        # Large batches share room for one of the largest. Beyond that, one at a time may go on.
        self.room = int(self.sizes["rows"])
        self.turn = asyncio.Lock()

    def check(self, body: BodyKind, size: int) -> None:
        if size > (limit := self.sizes[body]):
            advice = ADVICE["upload" if limit == self.sizes["upload"] else body]
            raise HTTPException(
                413, f"The body is larger than the limit of {limit.human_readable()}. {advice}"
            )


class MeteredBody:
    """Stands in for ASGI's `receive` where a body is large, states no length, or is still on its way."""

    def __init__(self, limits: BodyLimits, body: BodyKind, receive: Receive) -> None:
        self._limits = limits
        self._body = body
        self._receive = receive
        self._received = 0
        self._held = 0
        self._is_complete = False
        self._has_turn = False
        self._rest: IO[bytes] | None = None
        self._seconds_left: float = MOST_SECONDS_BEHIND

    async def __call__(self) -> Message:
        if self._rest and not self._rest.closed:
            if not (chunk := await run_in_threadpool(self._rest.read, UNMETERED_BYTES)):
                self._rest.close()
            return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}
        if self._is_complete:  # the route is listening for a disconnect
            return await self._receive()
        if self._held <= UNMETERED_BYTES or self._limits.room >= 0:
            return await self._next()
        # The rest arrives on disk before the turn is taken, so that a slow sender never holds that.
        self._rest = TemporaryFile()  # noqa: SIM115
        while not self._is_complete:
            if -self._limits.room > (MOST_WAITING - 1) * self._limits.sizes["rows"]:
                raise _crowded()
            if (message := await self._next())["type"] != "http.request":
                raise ClientDisconnect
            await run_in_threadpool(self._rest.write, message.get("body", b""))
        try:
            async with asyncio.timeout(TURN_SECONDS):
                self._has_turn = await self._limits.turn.acquire()
        except TimeoutError:
            raise _crowded() from None
        self._rest.seek(0)
        return await self()

    async def _next(self) -> Message:
        began = monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                message = await self._receive()
        except TimeoutError:
            detail = f"The body stalled, or came slower than {LEAST_BYTES_A_SECOND:,} bytes a second."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        self._is_complete = not message.get("more_body")
        self._received += (size := len(message.get("body", b"")))
        earned = size / LEAST_BYTES_A_SECOND - (monotonic() - began)
        self._seconds_left = min(self._seconds_left + earned, MOST_SECONDS_BEHIND)
        if self._body == "rows":
            self._held += size
            self._limits.room -= size
        self._limits.check(self._body, self._received)
        return message

    def close(self) -> None:
        self._limits.room += self._held
        if self._rest:
            self._rest.close()
        if self._has_turn:
            self._limits.turn.release()


def _crowded() -> HTTPException:
    detail = "Other large batches are using the memory for them. Try again shortly."
    return HTTPException(429, detail, {"Retry-After": "5"})
