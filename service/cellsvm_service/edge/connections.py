"""Limits on what a connection may cost before, and after, the guard has seen its request."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**16
HEAD_SECONDS = 30
DISCARD_SECONDS = 5  # many clients send their whole body before they look for an answer


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn's keeps headers of any size, waits for them for ever, and reads a refused body to its end."""

    _head_bytes = 0
    _closing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", _CoalescingTransport(transport, self.loop))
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


class _CoalescingTransport:
    """Sends a response's head with its body, since two writes take longer than predicting a row does."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._call_soon, self._head = transport, loop.call_soon, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if head := self._head:
            self._head = b""
            self._transport.writelines((head, data))
        elif data[:13] == b"HTTP/1.1 200 ":
            self._head = data
            self._call_soon(self._flush)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")
