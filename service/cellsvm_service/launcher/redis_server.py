"""A real Redis with no set-up: the one on PATH, or conda-forge's Valkey in the user's cache."""

import asyncio
import fcntl
import logging
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from cellsvm_worker.errors import StartError
from cellsvm_worker.scheduling.broker import is_new_enough

SNAPSHOT_SECONDS = 10

log = logging.getLogger(__name__)


def redis_command(folder: Path, socket: Path) -> list[str]:
    """No TCP port. Nothing in it is the only copy, so snapshots will do, and a full disk need not stop it."""
    folder.mkdir(exist_ok=True)
    program = _on_path() or _cached_valkey()
    options = {
        "port": 0,
        "unixsocket": socket,
        "unixsocketperm": 700,
        "dir": folder,
        "stop-writes-on-bgsave-error": "no",
        "logfile": folder / "redis.log",
        "loglevel": "warning",
    }
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return [program, *words, "--save", str(SNAPSHOT_SECONDS), "1"]


def _on_path() -> str | None:
    names, folders = ("valkey-server", "redis-server"), os.get_exec_path()
    for program in filter(None, (shutil.which(name, path=folder) for name in names for folder in folders)):
        with suppress(OSError, subprocess.SubprocessError):
            told = subprocess.check_output([program, "--version"], text=True, timeout=10)
            if (version := re.search(r"v=(\S+)", told)) and is_new_enough(version[1]):
                return program
        log.info("Passing over %s, which is not Redis 6.2 or newer.", program)
    return None


def _cached_valkey() -> str:
    cache = user_cache_path("cellsvm", ensure_exists=True)
    prefix = cache / "valkey"
    complete = prefix / "complete"
    with (cache / "valkey.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            log.info("Installing Valkey from conda-forge into %s. This happens once.", prefix)
            try:
                asyncio.run(_install_valkey(prefix))
            except Exception as error:  # rattler's errors share no base class
                raise StartError(
                    f"There is no Redis 6.2 or newer on PATH, and Valkey could not be installed: {error}\n"
                    "Install Valkey or a newer Redis with your package manager, or set CELLSVM_REDIS_URL."
                ) from error
            complete.touch()
    return str(prefix / "bin" / "valkey-server")


async def _install_valkey(prefix: Path) -> None:
    import rattler

    platform = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["valkey-server>=8,<10"], virtual_packages=platform)
    await rattler.install(packages, prefix, show_progress=False)
