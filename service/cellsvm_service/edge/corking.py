"""Sends a response's head together with its body. Two writes take longer than predicting a row does."""

import asyncio
from typing import Any


class Corked:
    """Stands in for a transport. A head waits for the next write, or else for the loop's next turn."""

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
