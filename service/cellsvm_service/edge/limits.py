"""How large a request's body may be, and how much memory large ones may take together."""

import asyncio

from fastapi import HTTPException
from pydantic import ByteSize
from starlette.types import Message, Receive

from cellsvm_service.edge.rules import BodyKind
from cellsvm_worker.settings import Settings

MAX_OPTIONS_SIZE = ByteSize(2**21)
UNMETERED_BYTES = 2**20
TURN_SECONDS = 60  # the longest wait for a turn
SILENCE_SECONDS = 30  # the longest pause within a body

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
    """Stands in for ASGI's `receive` where a body is large, or is chunked and so states no length."""

    def __init__(self, limits: BodyLimits, body: BodyKind, receive: Receive) -> None:
        self._limits = limits
        self._body = body
        self._receive = receive
        self._received = 0
        self._held = 0
        self._is_complete = False
        self._has_turn = False

    async def __call__(self) -> Message:
        if self._is_complete:  # the route is listening for a disconnect
            return await self._receive()
        if self._held > UNMETERED_BYTES and self._limits.room < 0 and not self._has_turn:
            await self._take_turn()
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, f"No more of the body came for {SILENCE_SECONDS} seconds.") from None
        self._is_complete = not message.get("more_body")
        self._received += (size := len(message.get("body", b"")))
        if self._body == "rows":
            self._held += size
            self._limits.room -= size
        self._limits.check(self._body, self._received)
        return message

    def close(self) -> None:
        self._limits.room += self._held
        if self._has_turn:
            self._limits.turn.release()

    async def _take_turn(self) -> None:
        """Until then the rest of the body waits at its sender."""
        try:
            async with asyncio.timeout(TURN_SECONDS):
                self._has_turn = await self._limits.turn.acquire()
        except TimeoutError:
            detail = "Other large batches are using the memory for them. Try again shortly."
            raise HTTPException(429, detail, {"Retry-After": "5"}) from None
