"""Keeps keys and passwords out of text that is logged or shown."""

import os
import re
from urllib.parse import unquote

from pydantic import SecretStr

from cellsvm_worker.settings import WorkerSettings, keys_in

HIDDEN = "[hidden]"
STORE_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
SHORTEST_SECRET = 4  # a shorter one would be found in ordinary words

# The first goes on to the last @, since a password may hold an unescaped @ or /.
_IN_URL = re.compile(r"(?<=://)([^\s:/@]{0,200}:)(\S{1,1000})(?=@)")
_IN_QUERY = re.compile(r"((?:password|secret|token|signature|key)=)([^\s&'\"]+)", re.IGNORECASE)

_secrets: list[str] = []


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
