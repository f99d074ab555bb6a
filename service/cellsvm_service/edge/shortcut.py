"""Takes requests for the hot routes straight to their endpoints, past FastAPI's router and middleware.

It stands inside the door, which answers their errors. The routes stay in the router, and so in the
specification. A hot endpoint takes `request` and its path's parameters as text, and returns a Response.
"""

from collections.abc import Awaitable
from functools import lru_cache
from typing import Any

from fastapi import FastAPI, Request
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Receive, Scope, Send

from cellsvm_service.edge.rules import REMEMBERED_PATHS, Endpoint


def hot(endpoint: Endpoint) -> Endpoint:
    vars(endpoint)["is_hot"] = True
    return endpoint


class Shortcut:
    def __init__(self, inside: ASGIApp, app: FastAPI) -> None:
        self._inside = inside
        self._routes = [each for each in iter_route_contexts(app.routes) if hasattr(each.endpoint, "is_hot")]
        self._find = lru_cache(REMEMBERED_PATHS)(self._match)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        found = self._find(scope["path"]) if scope.get("method") == "POST" else None
        return self._answer(*found, scope, receive, send) if found else self._inside(scope, receive, send)

    def _match(self, path: str) -> tuple[Any, dict[str, str]] | None:
        matches = ((route.endpoint, route.path_regex.fullmatch(path)) for route in self._routes)
        return next(((endpoint, match.groupdict()) for endpoint, match in matches if match), None)

    async def _answer(
        self, endpoint: Any, parameters: dict[str, str], scope: Scope, receive: Receive, send: Send
    ) -> None:
        response = await endpoint(request=Request(scope, receive), **parameters)
        await response(scope, receive, send)
