"""Lets a process start once the default model is compiled, while a helper process compiles the rest."""

import atexit
import fcntl
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO
from zlib import crc32

from platformdirs import user_cache_path

is_warm = threading.Event()
is_warm.set()


class _NotCompiled(BaseException):
    pass


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """numba makes so many objects that the collector would take a seventh of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_rarely()
def warm_up_in_turn(*, training: bool) -> None:
    """With a full cache, this loads everything. Otherwise, what comes too early compiles what it needs."""
    from cellsvm.warmup import warm_up, warm_up_default

    def load_the_rest() -> None:
        try:
            helper.wait()
            warm_up(training)
        finally:
            is_warm.set()

    _compile_in_turn()
    with suppress(_NotCompiled), _only_loading():
        warm_up(training)
        return
    is_warm.clear()
    # A thread would keep the GIL from requests and jobs. What fails in the helper fails again here.
    helper = subprocess.Popen([sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL)
    atexit.register(helper.kill)
    warm_up_default(training)
    threading.Thread(target=load_the_rest, daemon=True).start()


@_collecting_rarely()
def compile_everything() -> None:
    with _turn("everything"):
        from cellsvm.warmup import warm_up

        _compile_in_turn()
        warm_up(training=True)
        warm_up(training=False)


@cache
def _compile_in_turn() -> None:
    """One process compiles a function, and the others wait to load it. Locks follow calls, so never cross."""
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.dispatcher import Dispatcher

    def in_turn(function: Any, signature: Any, load_or_compile: Any = Dispatcher.compile) -> Any:
        if not function.py_func.__module__.startswith("cellsvm"):
            return load_or_compile(function, signature)
        with global_compiler_lock, _turn(f"{function.py_func.__module__}.{function.py_func.__qualname__}"):
            return load_or_compile(function, signature)

    Dispatcher.compile = in_turn  # type: ignore[assignment]


@contextmanager
def _only_loading() -> Iterator[None]:
    from numba.core import event

    class Refuser(event.Listener):
        def on_start(self, _: event.Event) -> None:
            raise _NotCompiled

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Refuser()):
        yield


@contextmanager
def _turn(name: str) -> Iterator[None]:
    """Locks the byte that stands for `name`. Where nothing can be locked, each process works for itself."""
    with ExitStack() as turn:
        if file := _lock_file():
            with suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX, 1, place := crc32(name.encode()))
                turn.callback(fcntl.lockf, file, fcntl.LOCK_UN, 1, place)
        yield


@cache
def _lock_file() -> TextIO | None:
    """It lies where numba may keep the result, since a lock needs a file that is open for writing."""
    beside_code = Path(__file__).with_name("__pycache__")
    for folder in (Path(os.environ.get("NUMBA_CACHE_DIR") or beside_code), user_cache_path("numba")):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            return (folder / "compiling.lock").open("a")
    return None


if __name__ == "__main__":
    compile_everything()
