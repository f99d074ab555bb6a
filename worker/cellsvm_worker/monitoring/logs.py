"""How every cellsvm process logs: one line per event, on standard error, with no secret in it."""

import logging
import os
import re
import sys
import threading
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import orjson
from pydantic import SecretStr

from cellsvm_worker.settings import WorkerSettings, keys_in

HIDDEN = "[hidden]"
STORE_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
SHORTEST_SECRET = 4  # a shorter one would be found in ordinary words

# The first goes on to the last @, since a password may hold an unescaped @ or /.
_IN_URL = re.compile(r"(?<=://)([^\s:/@]{0,200}:)(\S{1,1000})(?=@)")
_IN_QUERY = re.compile(r"((?:password|secret|token|signature|key)=)([^\s&'\"]+)", re.IGNORECASE)

_secrets: list[str] = []
request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")

# An event is about the job that it names, whichever thread or library reports it.
_JOB_ID = re.compile(r"job_[0-9a-f]{24}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

log = logging.getLogger(__name__)


def remember_secrets(settings: WorkerSettings) -> None:
    """From now on `redact` hides them wherever they stand, and not only inside a URL."""
    found = [os.environ.get(name, "") for name in STORE_SECRETS]
    for name, value in settings:
        if name.endswith("_url") and value:
            url = value.get_secret_value() if isinstance(value, SecretStr) else value
            passwords = [password for _, password in _IN_URL.findall(url) + _IN_QUERY.findall(url)]
            found += [*passwords, *map(unquote, passwords)]
        elif isinstance(value, SecretStr):
            found += keys_in(value)
    known = {secret for secret in (*_secrets, *found) if len(secret) >= SHORTEST_SECRET}
    _secrets[:] = sorted(known, key=len, reverse=True)  # one may hold another


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, HIDDEN)
    return _IN_QUERY.sub(rf"\1{HIDDEN}", _IN_URL.sub(rf"\1{HIDDEN}", text))


class EventFormatter(logging.Formatter):
    """Pass more fields as `extra={"fields": {...}}`."""

    def __init__(self, process: str, *, as_json: bool) -> None:
        super().__init__()
        self._process = process
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        job = _JOB_ID.search(message)
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "process": self._process,
            "pid": record.process,
            "message": message,
            "request_id": request_id.get().decode() or None,
            "job_id": job and job[0],
            **getattr(record, "fields", {}),
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        event = {name: _cleaned(value) for name, value in fields.items() if value is not None}
        return orjson.dumps(event).decode() if self._as_json else _as_text(event)


def start_logging(process: str, settings: WorkerSettings) -> None:
    remember_secrets(settings)
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(EventFormatter(process, as_json=as_json))
    logging.basicConfig(handlers=[handler])
    for package in ("cellsvm_worker", "cellsvm_service"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: log.critical("The process failed.", exc_info=error)
    threading.excepthook = lambda failure: log.error("A thread failed.", exc_info=failure.exc_value)


def _cleaned(value: Any) -> Any:
    return redact(value).encode(errors="replace").decode() if isinstance(value, str) else value


def _as_text(event: dict[str, Any]) -> str:
    message = _escaped(event["message"])
    request = f" [{event['request_id']}]" if "request_id" in event else ""
    trace = "".join(f"\n  {_escaped(line)}" for line in event.get("exception", "").splitlines())
    return f"{event['time'].astimezone():%Y-%m-%d %H:%M:%S} {event['process']}: {message}{request}{trace}"


def _escaped(text: str) -> str:
    """So that a path or a column's name can neither forge a line nor drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
