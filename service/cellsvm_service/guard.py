"""The door: who may call, from where, and with how large a body. It runs before any route."""

from hmac import compare_digest

from fastapi import HTTPException, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cellsvm_schema.loopback import is_loopback
from cellsvm_service.problems import problem
from cellsvm_worker.settings import Settings

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._key = settings.api_key.get_secret_value().strip().encode() if settings.api_key else b""
        self._limit = settings.max_body_size
        self._too_large = (
            f"The body is larger than the limit of {self._limit.human_readable()}. "
            "Send less at once, or start the service with a larger --max-body-size."
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        else:
            app = self._refusal(scope["path"], Headers(scope=scope)) or self._app
            await app(scope, self._counting(receive), send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        # A page can point its own name at 127.0.0.1, which makes its requests same-origin.
        if not self._key and not is_loopback(_without_port(host)):
            return problem(
                403, "With no API key set, the Host header must be localhost or a loopback address."
            )
        if path in OPEN_PATHS:
            return None
        if _is_from_another_site(headers, host):
            return problem(403, "Requests from a web page of another origin are refused.")
        if self._key and not self._has_key(headers):
            detail = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._limit:
            return problem(413, self._too_large)
        return None

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and compare_digest(key.strip().encode("latin-1"), self._key)

    def _counting(self, receive: Receive) -> Receive:
        """A chunked body does not state its length."""
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._limit:
                raise HTTPException(413, self._too_large)
            return message

        return receive_within_limit


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if port.isdigit() else host).strip("[]")


def _is_from_another_site(headers: Headers, host: str) -> bool:
    if origin := headers.get("origin"):
        return origin.lower().partition("://")[2] != host
    return headers.get("sec-fetch-site") in ("cross-site", "same-site")  # images and scripts send no Origin
