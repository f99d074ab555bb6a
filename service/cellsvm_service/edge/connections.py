"""Limits on what a connection may cost before, and after, the guard has seen its request."""

import asyncio
import sys
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**16
HEAD_SECONDS = 30
DISCARD_SECONDS = 5  # many clients send their whole body before they look for an answer
UNREAD_SECONDS = 60  # after which an answer that the caller takes nothing of is dropped


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn's keeps headers of any size, and waits for ever for them and for an answer to be read.

    It also reads a refused body to its end, and drops the body of a request that offers an upgrade.
    """

    _head_bytes = 0
    _offer_ends: int | None = None
    _closing: asyncio.TimerHandle | None = None
    _dropping: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", _CoalescingTransport(transport, self.loop))
        self._close_in(HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stay_open()
        self.resume_writing()
        super().connection_lost(exc)

    def pause_writing(self, unsent_before: int = 0) -> None:
        super().pause_writing()
        if (unsent := self.transport.get_write_buffer_size()) == unsent_before:
            self.transport.abort()
        else:
            self._dropping = self.loop.call_later(UNREAD_SECONDS, self.pause_writing, unsent)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._dropping:
            self._dropping.cancel()

    def data_received(self, data: bytes) -> None:
        previous = self.cycle
        self._head_bytes += len(data)
        super().data_received(data)
        while self._offer_ends is not None:
            data, self._offer_ends = self._head_without_offer() + data[self._offer_ends :], None
            self.parser = httptools.HttpRequestParser(self)
            super().data_received(data)
        if self.cycle is not previous:  # a request's head is complete
            self.cycle.scope["has_whole_body"] = not self.cycle.more_body  # type: ignore[typeddict-unknown-key]
            self._head_bytes = 0
            self._stay_open()
        elif self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's address and headers exceed {MAX_HEAD_BYTES:,} bytes.")
        elif previous is None or previous.response_complete:
            self._close_in(HEAD_SECONDS if self._head_bytes else DISCARD_SECONDS)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def _should_upgrade(self) -> bool:
        """Makes uvicorn hold the request back, and call `handle_websocket_upgrade`."""
        return b"upgrade" in dict(self.headers)

    def handle_websocket_upgrade(self) -> None:
        """The request is parsed again without its offer, which RFC 9110, 7.8 lets a server ignore."""
        self._offer_ends = cast("httptools.HttpParserUpgrade", sys.exception()).args[0]

    def _head_without_offer(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(lines))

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
