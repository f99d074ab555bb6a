"""What one service must have to itself: its address and its data folder."""

import errno
import fcntl
import socket
from pathlib import Path
from typing import IO

from cellsvm_schema.loopback import is_loopback
from cellsvm_worker.errors import StartError
from cellsvm_worker.settings import Settings

BACKLOG = 2048


def claim_address(settings: Settings) -> socket.socket:
    """The launcher holds the socket, so requests wait rather than fail while the API restarts."""
    host, port = settings.host, settings.port
    if not is_loopback(host) and not (settings.api_key and settings.api_key.get_secret_value().strip()):
        raise StartError(
            f"Other machines could reach {host!r}, so the service needs an API key. "
            "Set CELLSVM_API_KEY, for example to the output of `openssl rand -hex 24`."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"Port {port} is already in use. Choose another with --port.") from error
        raise StartError(f"Cannot listen on {host!r}, port {port}: {error}") from error


def claim_folder(folder: Path) -> IO[str]:
    """The claim lasts while any process holds the returned file open."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "serve.lock").open("a")
    except OSError as error:
        raise StartError(
            f"Cannot keep data in {folder}: {error.strerror}. Choose another --data-dir."
        ) from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise StartError(
            f"Another `cellsvm serve` is using {folder}. Stop it, or choose another --data-dir."
        ) from None
    return lock
