"""Local files that are being written. Each is locked by its writer, so a dead writer's are easy to tell."""

import fcntl
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

UNLOCKED_SECONDS = 10  # a draft is made a moment before it is locked


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """An empty file, which is removed when the block ends."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / uuid.uuid4().hex
    with path.open("x+b") as held:  # on NFS, a shared lock needs a file that is open for reading
        try:
            fcntl.flock(held, fcntl.LOCK_SH)
            yield path
        finally:
            path.unlink(missing_ok=True)


def sweep_drafts(folder: Path) -> None:
    """Remove what killed processes left half written."""
    for path in folder.glob("*"):
        with suppress(BlockingIOError, FileNotFoundError), path.open("r+b") as file:
            if path.stat().st_mtime < time.time() - UNLOCKED_SECONDS:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
