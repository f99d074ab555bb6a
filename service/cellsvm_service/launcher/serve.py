"""Start everything, say when it is ready, and keep it running until a signal comes."""

import errno
import fcntl
import logging
import os
import platform
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import httpx
from pydantic import SecretStr
from redis import RedisError

from cellsvm_schema.loopback import is_loopback
from cellsvm_service.launcher.redis_server import redis_command
from cellsvm_service.launcher.supervisor import Child, Supervisor
from cellsvm_worker.errors import StartError
from cellsvm_worker.monitoring.logs import start_logging
from cellsvm_worker.periodic import every
from cellsvm_worker.scheduling.broker import Broker
from cellsvm_worker.scheduling.roster import BEAT_SECONDS, list_workers
from cellsvm_worker.settings import Settings
from cellsvm_worker.state import prepare
from cellsvm_worker.storage.store import Store

TICK_SECONDS = 0.05
BACKLOG = 2048

log = logging.getLogger(__name__)


def serve(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """`on_ready` is given the service's URL, on a thread of its own."""
    os.umask(0o077)
    start_logging("serve", settings)
    settings = settings.model_copy(update={"data_dir": settings.data_dir.expanduser().absolute()})
    with claim_address(settings) as listener, claim_folder(settings.data_dir) as lock:
        prepare(Store(settings))  # fails here, rather than in every child
        scratch = _scratch_folder()
        with Supervisor(scratch, lock.fileno(), settings.drain_seconds) as supervisor:
            if settings.redis_url:
                Broker(settings).require_connection()
            else:
                settings = _start_redis(settings, supervisor, scratch / "redis.sock")
            stop = _stop_on_signals()
            _start_api_and_workers(settings, supervisor, listener)
            ready = _announce_when_ready(_url_of(listener), settings, on_ready)
            with every(BEAT_SECONDS, _Watchdog(settings, supervisor).check):
                while not stop:
                    if ready.is_set():
                        supervisor.restart_dead()
                    elif dead := supervisor.dead():
                        raise StartError(f"The {dead[0].name} stopped while starting. Its error is above.")
                    time.sleep(TICK_SECONDS)
            log.info("Stopping. Unfinished jobs will run at the next start.")


class _Watchdog:
    """Kills a worker that has frozen, so that it is started again."""

    def __init__(self, settings: Settings, supervisor: Supervisor) -> None:
        self._redis, self._supervisor = Broker(settings).redis, supervisor
        self._most_misses = 2 * settings.lease_seconds / BEAT_SECONDS
        self._misses: dict[int, int] = {}  # counted, since the clock runs on while a whole machine sleeps

    def check(self) -> None:
        with suppress(RedisError):
            listed = {worker.pid for worker in list_workers(self._redis) if worker.host == platform.node()}
            before, self._misses = self._misses, {}
            for process in self._supervisor.processes("worker"):
                if process.pid in listed:
                    self._misses[process.pid] = 0
                elif process.pid in before:  # one that was never listed may still be compiling
                    self._misses[process.pid] = before[process.pid] + 1
                    if before[process.pid] >= self._most_misses:
                        log.warning("A worker has stopped answering. Replacing it.")
                        process.kill()


def _scratch_folder() -> Path:
    """For Redis's socket, whose path must be short. The second place is for when the disk is full."""
    for parent in ("/tmp", "/dev/shm"):
        with suppress(OSError):
            return Path(tempfile.mkdtemp(prefix="cellsvm-", dir=parent))
    raise StartError("Cannot make a folder in /tmp. Free some space there, or make it writable.")


def _start_redis(settings: Settings, supervisor: Supervisor, address: Path) -> Settings:
    folder = settings.data_dir / "redis"
    supervisor.start(Child("Redis server", redis_command(folder, address)))
    settings = settings.model_copy(update={"redis_url": SecretStr(f"unix://{address}")})
    redis = Broker(settings).redis
    while not supervisor.dead():
        with suppress(RedisError), redis:
            redis.ping()
            return settings
        time.sleep(TICK_SECONDS / 5)
    raise StartError(
        f"Redis stopped while starting; {folder / 'redis.log'} says why. "
        f"If its files are damaged, remove {folder}: data sets, models and jobs are kept elsewhere."
    )


def _start_api_and_workers(settings: Settings, supervisor: Supervisor, listener: socket.socket) -> None:
    environment = os.environ | settings.as_environment()
    module = [sys.executable, "-P", "-m"]  # -P: never import from the user's current folder
    descriptor = listener.fileno()
    for _ in range(settings.api_processes):
        supervisor.start(
            Child("API", [*module, "cellsvm_service", str(descriptor)], environment, [descriptor])
        )
    for _ in range(settings.workers):
        supervisor.start(Child("worker", [*module, "cellsvm_worker"], environment))


def _stop_on_signals() -> list[int]:
    """The signals received so far. A list, since a handler must not take a lock."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # honour nohup
            signal.signal(number, lambda number, _: received.append(number))
    return received


def _announce_when_ready(url: str, settings: Settings, on_ready: Callable[[str], None]) -> threading.Event:
    ready = threading.Event()

    def announce() -> None:
        probe, broker = "/readyz" if settings.workers else "/healthz", Broker(settings)
        with suppress(RedisError):  # asking the API so early would fill its log with 503s
            while settings.workers and not broker.live_workers():
                time.sleep(TICK_SECONDS)
        with suppress(httpx.TransportError), httpx.Client(timeout=None, trust_env=False) as http:
            while not http.get(url + probe).is_success:
                time.sleep(TICK_SECONDS)
            ready.set()
        if ready.is_set():
            places = f"console: {url}/, routes: {url}/docs, data: {settings.data_dir}"
            print(f"cellsvm is serving at {url} ({places})", flush=True)
            on_ready(url)

    threading.Thread(target=announce, daemon=True).start()
    return ready


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
