"""Lets one process compile the engine, while the others wait to load the result."""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from platformdirs import user_cache_path


def warm_up_in_turn(*, training: bool) -> None:
    from cellsvm.warmup import warm_up

    # The lock lies where numba may keep the result, since on NFS it needs a file that is open for writing.
    beside_code = Path(__file__).with_name("__pycache__")
    with ExitStack() as turn:
        for folder in (Path(os.environ.get("NUMBA_CACHE_DIR") or beside_code), user_cache_path("numba")):
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                fcntl.flock(turn.enter_context((folder / "compiling.lock").open("a")), fcntl.LOCK_EX)
                break
        warm_up(training)
