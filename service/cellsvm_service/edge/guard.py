"""Who may call a route, from where, and what they may be told."""

from collections.abc import Collection, Set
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
    return is_loopback((name if port.isdigit() else host).strip("[]"))


def _is_from_another_site(headers: HeaderMap, host: bytes) -> bool:
    if origin := headers.get(b"origin"):
        return origin.lower().partition(b"://")[2] != host.lower()
    # Images and scripts send no Origin.
    return headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
