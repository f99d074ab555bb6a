"""Limits on what a connection may cost before, and after, the guard has seen its request."""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cellsvm_service.edge.corking import Corked

MAX_HEAD_BYTES = 2**16
HEAD_SECONDS = 30
DISCARD_SECONDS = 5  # many clients send their whole body before they look for an answer


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn's keeps headers of any size, waits for them for ever, and reads a refused body to its end."""

    _head_bytes = 0
    _closing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", Corked(transport, self.loop))
        self._close_in(HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stay_open()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        previous = self.cycle
        self._head_bytes += len(data)
        super().data_received(data)
        if self.cycle is not previous:  # a request's head is complete
            self._head_bytes = 0
            self._stay_open()
        elif self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's address and headers exceed {MAX_HEAD_BYTES:,} bytes.")
        elif previous is None or previous.response_complete:
            self._close_in(HEAD_SECONDS if self._head_bytes else DISCARD_SECONDS)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def _close_in(self, seconds: float) -> None:
        self._closing = self._closing or self.loop.call_later(seconds, self.transport.close)

    def _stay_open(self) -> None:
        if self._closing:
            self._closing.cancel()
            self._closing = None
