"""Who may call a route, and from where."""

from functools import lru_cache
from hmac import compare_digest

from fastapi import HTTPException, Request
from starlette.types import Scope

from cellsvm_schema.loopback import is_loopback
from cellsvm_service.rules import Role, Rule
from cellsvm_worker.settings import Settings, keys_in

HeaderMap = dict[bytes, bytes]

REACH: dict[Role, str] = {
    "prediction": "A prediction key may only predict and read a model's input schema.",
    "metrics": "The metrics key may only read /metrics.",
}


class Guard:
    def __init__(self, settings: Settings) -> None:
        keys: dict[Role, list[str]] = {
            "full": keys_in(settings.api_key),
            "prediction": keys_in(settings.prediction_keys),
            "metrics": keys_in(settings.metrics_key),
        }
        self._keys = [(key.encode(), role) for role, found in keys.items() for key in found]

    def admit(self, rule: Rule, headers: HeaderMap) -> Role:
        """The caller's role, or the HTTPException that refuses them."""
        host = headers.get(b"host", b"")
        # A page can point its own name at 127.0.0.1, which makes its requests same-origin.
        if not self._keys and not _names_this_machine(host):
            raise HTTPException(
                403, "With no API key set, the Host header must be localhost or a loopback address."
            )
        if rule.role == "anyone":
            return "anyone"
        if _is_from_another_site(headers, host):
            raise HTTPException(403, "Requests from a web page of another origin are refused.")
        role = self._role_of(headers.get(b"authorization", b"")) if self._keys else "full"
        if role != "full" and role != rule.role:
            raise HTTPException(403, f"{REACH[role]} This needs the full API key.")
        return role

    def _role_of(self, authorization: bytes) -> Role:
        if authorization[:7].lower() == b"bearer ":
            given = authorization[7:].lstrip()
            for key, role in self._keys:
                if compare_digest(given, key):
                    return role
        detail = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def has_full_key(request: Request | Scope) -> bool:
    """Also true where the service has no key."""
    return bool(request["role"] == "full")


@lru_cache(64)
def _names_this_machine(header: bytes) -> bool:
    host = header.decode("latin-1")
    name, _, port = host.rpartition(":")
    return is_loopback((name if port.isdigit() else host).strip("[]"))


def _is_from_another_site(headers: HeaderMap, host: bytes) -> bool:
    if origin := headers.get(b"origin"):
        return origin.lower().partition(b"://")[2] != host.lower()
    # Images and scripts send no Origin.
    return headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
