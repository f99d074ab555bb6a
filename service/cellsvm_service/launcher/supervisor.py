"""Child processes that are restarted when they die, and that cannot outlive this one."""

import logging
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

RESTART_SECONDS = 1.0  # the least time between two starts of one child
STOP_SECONDS = 3.0  # that a child gets to exit, after its time to drain

# Leads the children's process group. Its input ends when the supervisor does, even by `kill -9`.
UNDERTAKER = 'trap "" HUP INT TERM; read _; rm -rf -- "$1"; kill -s KILL 0'

log = logging.getLogger(__name__)


@dataclass
class Child:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str] | None = None
    descriptors: Sequence[int] = ()
    started: float = 0.0


class Supervisor:
    def __init__(self, scratch: Path, lock: int, drain_seconds: float) -> None:
        """When the last child has gone, `scratch` is removed and the descriptor `lock` is let go."""
        self._undertaker = subprocess.Popen(
            ["/bin/sh", "-c", UNDERTAKER, "cellsvm-cleanup", scratch],
            stdin=subprocess.PIPE,
            pass_fds=[lock],
            process_group=0,
        )
        self._stop_seconds = drain_seconds + STOP_SECONDS
        self._running: dict[subprocess.Popen[bytes], Child] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the children. The first one started goes last, since the others lean on it."""
        processes = list(self._running)
        for group in (processes[1:], processes[:1]):
            deadline = time.monotonic() + self._stop_seconds
            for process in group:
                process.terminate()
            for process in group:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
        self._undertaker.communicate()
        for process in processes:
            process.kill()
            process.wait()

    def start(self, child: Child) -> None:
        self._running[self._spawn(child)] = child

    def processes(self, name: str) -> list[subprocess.Popen[bytes]]:
        return [process for process, child in self._running.items() if child.name == name]

    def dead(self) -> list[Child]:
        return [child for process, child in self._running.items() if process.poll() is not None]

    def restart_dead(self) -> None:
        self._running = {self._alive(process, child): child for process, child in self._running.items()}

    def _alive(self, process: subprocess.Popen[bytes], child: Child) -> subprocess.Popen[bytes]:
        code = process.poll()
        if code is None or time.monotonic() < child.started + RESTART_SECONDS:
            return process
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        log.warning("The %s stopped (%s). Starting it again.", child.name, cause)
        return self._spawn(child)

    def _spawn(self, child: Child) -> subprocess.Popen[bytes]:
        child.started = time.monotonic()
        return subprocess.Popen(
            child.command,
            env=child.environment,
            stdin=subprocess.DEVNULL,
            pass_fds=child.descriptors,
            restore_signals=False,  # or Redis would die of a write past a limit on the size of files
            process_group=self._undertaker.pid,
        )
