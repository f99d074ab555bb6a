"""A real Redis with no set-up: the one on PATH, or conda-forge's Valkey in the user's cache."""

import asyncio
import fcntl
import logging
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from cellsvm_worker.errors import StartError

log = logging.getLogger(__name__)


def redis_command(folder: Path, socket: Path) -> list[str]:
    """No TCP port, and every write on disk before it is acknowledged."""
    folder.mkdir(exist_ok=True)
    program = shutil.which("valkey-server") or shutil.which("redis-server") or _cached_valkey()
    options = {
        "port": 0,
        "unixsocket": socket,
        "unixsocketperm": 700,
        "dir": folder,
        "appendonly": "yes",
        "appendfsync": "always",
        "save": "",
        "logfile": folder / "redis.log",
        "loglevel": "warning",
    }
    return [program, *(word for name, value in options.items() for word in (f"--{name}", str(value)))]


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
                    f"There is no Redis on PATH, and Valkey could not be installed: {error}\n"
                    "Run `apt install redis-server` or `brew install valkey`, or set CELLSVM_REDIS_URL."
                ) from error
            complete.touch()
    return str(prefix / "bin" / "valkey-server")


async def _install_valkey(prefix: Path) -> None:
    import rattler

    platform = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["valkey-server>=8,<10"], virtual_packages=platform)
    await rattler.install(packages, prefix, show_progress=False)
