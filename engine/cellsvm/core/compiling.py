"""The one-time compilation of the engine: where its result is kept, and saying that it is happening."""

import os
import sys
from functools import cache
from pathlib import Path

NOTICE = "cellsvm is compiling its numerical code for this machine. This happens once, and can take a minute."


def ensure_cache_folder() -> None:
    """numba keeps code beside its source, or else in the user's cache, and fails if it can write neither."""
    if os.environ.get("NUMBA_CACHE_DIR") or _can_create(Path(__file__).parents[1]):
        return
    from platformdirs import user_cache_path

    if _can_create(user_cache_path("numba")):
        return
    os.environ["NUMBA_CACHE_DIR"] = str(_private_temporary_folder())
    if config := sys.modules.get("numba.core.config"):
        config.reload_config()


@cache
def announce_compiling() -> None:
    """numba sends this event only for code that is not in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, compilation: event.Event) -> None:
            is_ours = str(compilation.data["dispatcher"].py_func.__module__).startswith("cellsvm.")
            if is_ours and not self.has_spoken:
                self.has_spoken = True
                print(NOTICE, file=sys.stderr, flush=True)

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Announcer())


def _can_create(folder: Path) -> bool:
    # os.path.exists, unlike Path's, is false where a parent may not be entered.
    nearest = next(filter(os.path.exists, (folder, *folder.absolute().parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_temporary_folder() -> Path:
    """Cached code is run, so a folder that another user could have filled is never used."""
    from tempfile import gettempdir, mkdtemp

    if not hasattr(os, "getuid"):  # Windows gives each user a temporary folder of their own
        return Path(gettempdir()) / "cellsvm-compiled"
    folder = Path(gettempdir()) / f"cellsvm-compiled-{os.getuid()}"
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if is_private else Path(mkdtemp(prefix="cellsvm-compiled-"))
