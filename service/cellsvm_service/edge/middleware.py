"""What every request passes through, outside all else: its id, the guard, the limits, metrics and the log.

It is plain ASGI, and a small request costs it a few microseconds.
"""

import itertools
import logging
import re
import secrets
from collections.abc import Awaitable
from functools import lru_cache
from time import perf_counter
from typing import Any

from fastapi import FastAPI, Request
from fastapi.routing import iter_route_contexts
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cellsvm.errors import CellsvmError
from cellsvm_service.edge.guard import Guard
from cellsvm_service.edge.limits import BodyLimits, MeteredBody
from cellsvm_service.edge.problems import answer_error
from cellsvm_service.edge.repeats import refuse_repeats_in_query
from cellsvm_service.edge.rules import REMEMBERED_PATHS, Rule, rule_finder
from cellsvm_worker.monitoring.logs import request_id
from cellsvm_worker.monitoring.metrics import REQUESTS
from cellsvm_worker.settings import Settings

METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
ID_HEADER = b"x-request-id"
NO_ANSWER = 499  # what proxies log for a caller who left first

_is_usable_id = re.compile(rb"[\w.:=/+-]{1,128}").fullmatch

log = logging.getLogger(__name__)


class EdgeMiddleware:
    def __init__(self, inside: ASGIApp, app: FastAPI, settings: Settings) -> None:
        self._inside = inside
        self._app = app
        self._rule_for = rule_finder(app)
        self._guard = Guard(settings)
        self._limits = BodyLimits(settings)
        self._ids = itertools.count(secrets.randbits(40) << 40)
        self._logs_everything = settings.log_level == "debug"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self._app
        if scope["type"] != "http":
            return await self._inside(scope, receive, send)
        started = perf_counter()
        headers = dict(scope["headers"])
        method = scope["method"] if scope["method"] in METHODS else "OTHER"
        rule = self._rule_for(method, scope["path"])
        given = headers.get(ID_HEADER)
        own_id = given if given and _is_usable_id(given) else b"%020x" % next(self._ids)
        request_id.set(own_id)
        start: Message = {}

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal start
            if not start:
                # A copy, since a route may send the same message for every request.
                message = start = {**message, "headers": [*message["headers"], (ID_HEADER, own_id)]}
            return send(message)

        metered = None
        try:
            scope["role"] = self._guard.admit(rule, headers, scope["headers"])
            if b"&" in scope["query_string"]:
                refuse_repeats_in_query(scope["query_string"])
            length, is_chunked = int(headers.get(b"content-length", 0)), b"transfer-encoding" in headers
            if is_chunked or length > self._limits.unmetered_bytes or not scope.get("has_whole_body"):
                self._limits.check(rule.body, length)
                receive = metered = MeteredBody(self._limits, rule.body, receive)
            if rule.is_submission:
                await run_in_threadpool(self._app.state.service.admission.admit, rule)
            await self._inside(scope, receive, send_with_id)
        except Exception as error:
            response = await answer_error(Request(scope), error)
            if start or (response.status_code == 500 and not isinstance(error, CellsvmError)):
                log.exception("The request failed.")
            if not start:
                await response(scope, receive, send_with_id)
        finally:
            if metered:
                metered.close()
            status, seconds = start.get("status", NO_ANSWER), perf_counter() - started
            REQUESTS.observe((method, rule.route, status), seconds)
            # Predictions and probes that went well are too many to log, and are counted instead.
            if status >= 400 or rule.role == "full" or self._logs_everything:
                _log_request(scope, rule, start, seconds)


def _log_request(scope: Scope, rule: Rule, start: Message, seconds: float) -> None:
    """Never the query, a header or the body, which may hold keys or rows."""
    status = start.get("status", NO_ANSWER)
    location = dict(start.get("headers", ())).get(b"location")
    fields = {
        "route": rule.route,
        "status": status,
        "ms": round(seconds * 1000, 1),
        "client": (scope.get("client") or [None])[0],
        "role": scope.get("role"),
    }
    made = f" {location.decode('latin-1')}" if location and status in (201, 202) else ""
    level = logging.WARNING if status >= 500 else logging.INFO
    log.log(level, "%s %s %d%s", scope["method"], scope["path"], status, made, extra={"fields": fields})


class FastPathMiddleware:
    """Takes requests for the hot routes straight to their endpoints, past FastAPI's router and middleware."""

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
