"""Who may call a route, from where, and what they may be told."""

import re
from collections.abc import Collection, Iterable, Set
from functools import lru_cache
from hmac import compare_digest

from fastapi import HTTPException, Request

from cellsvm.model import Model
from cellsvm_schema.loopback import is_loopback
from cellsvm_service.edge.rules import Role, Rule
from cellsvm_worker.settings import Settings, keys_in

HeaderMap = dict[bytes, bytes]

SCORED_BY_NEAREST_ROW = ("clustering", "feature_line")
REACH: dict[Role, str] = {
    "prediction": "A prediction key may only predict and read a model's input schema.",
    "metrics": "The metrics key may only read /metrics.",
}
_FORWARDING = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"})
_FORWARDED_NAME = re.compile(rb"(?:for|host)=([^;,]*)", re.IGNORECASE)


class Guard:
    def __init__(self, settings: Settings) -> None:
        keys: dict[Role, list[str]] = {
            "full": keys_in(settings.api_key),
            "prediction": keys_in(settings.prediction_keys),
            "metrics": keys_in(settings.metrics_key),
        }
        self._keys = [(key.encode(), role) for role, found in keys.items() for key in found]

    def admit(self, rule: Rule, headers: HeaderMap, lines: Iterable[tuple[bytes, bytes]]) -> Role:
        """The caller's role, or the HTTPException that refuses them. `lines` keep repeated headers."""
        host = headers.get(b"host", b"")
        # A page can point its own name at 127.0.0.1, which makes its requests same-origin.
        if not self._keys and not _names_this_machine(host):
            raise HTTPException(
                403, "With no API key set, the Host header must be localhost or a loopback address."
            )
        if rule.role == "anyone":
            return "anyone"
        if not self._keys and not _FORWARDING.isdisjoint(headers) and _is_forwarded_from_outside(lines):
            raise HTTPException(
                403, "A proxy forwarded this request from another machine. Set CELLSVM_API_KEY to allow that."
            )
        if _is_from_another_site(headers, host, bool(self._keys)):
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


def withheld_outputs(request: Request, model: Model, asked: Collection[str] = ()) -> Set[str]:
    """The outputs that this caller may not have. Asking for one is refused."""
    if request.scope["role"] == "full" or model.scenario not in SCORED_BY_NEAREST_ROW:
        return frozenset()
    if refused := model.outputs.extras.intersection(asked):
        raise HTTPException(
            403,
            f"A {model.scenario} model's {min(refused)} come from distances to single training rows, and "
            "would locate them. A prediction key gets its labels only.",
        )
    return model.outputs.extras


@lru_cache(64)
def _names_this_machine(header: bytes) -> bool:
    host = header.decode("latin-1")
    name, _, port = host.rpartition(":")
    address = (name if port.isdigit() else host).strip("[]").removeprefix("::ffff:")
    return is_loopback(host) or is_loopback(address)


def _is_forwarded_from_outside(lines: Iterable[tuple[bytes, bytes]]) -> bool:
    return not all(
        _names_this_machine(host.strip(b' \t"'))
        for name, value in lines
        if name in _FORWARDING
        for host in (_FORWARDED_NAME.findall(value) if name == b"forwarded" else value.split(b","))
    )


def _is_from_another_site(headers: HeaderMap, host: bytes, has_keys: bool) -> bool:
    if (site := headers.get(b"sec-fetch-site")) == b"same-origin":  # whatever a proxy did to Host
        return False
    if origin := headers.get(b"origin"):
        page = origin.lower().partition(b"://")[2]
        # Over plain HTTP a browser says no more, and a proxy may drop Host's port. No page has the key.
        is_portless = has_keys and site is None and page.rpartition(b":")[0] == host.lower()
        return page != host.lower() and not is_portless
    # Images and scripts send no Origin.
    return site in (b"cross-site", b"same-site")
