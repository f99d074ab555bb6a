"""What the guard demands of a request to each route. An unmarked route needs the full key.

A mark goes below the route's own decorator:

    @router.post("/{ref}/predict")
    @for_prediction_keys
    async def predict(...): ...

A mounted `StaticFiles` is open to all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from re import Pattern
from typing import Any, Literal, TypeVar

from fastapi import FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

Role = Literal["anyone", "prediction", "metrics", "full"]
BodyKind = Literal["options", "rows", "upload"]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

REMEMBERED_PATHS = 512


@dataclass(frozen=True, slots=True)
class Rule:
    route: str = "unmatched"
    """The path's template, which names the route in metrics."""
    role: Role = "full"
    """Who may call it, besides the holder of the full key."""
    body: BodyKind = "rows"
    """Which limit of size applies."""
    is_submission: bool = False
    queues_job: bool = False


def _mark(**changes: Any) -> Callable[[Endpoint], Endpoint]:
    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["rule"] = replace(getattr(endpoint, "rule", Rule()), **changes)
        return endpoint

    return mark


open_to_all = _mark(role="anyone")
for_prediction_keys = _mark(role="prediction")
"""Neither the route's answers nor its errors may quote anything from the training table but names."""
for_metrics_key = _mark(role="metrics")
takes_upload = _mark(body="upload", is_submission=True)
"""The route never holds its whole body in memory."""
stores_something = _mark(is_submission=True)
queues_job = _mark(is_submission=True, queues_job=True)


def hot(endpoint: Endpoint) -> Endpoint:
    """Takes the fast path. The endpoint takes `request` and its path's parameters, and returns a Response."""
    vars(endpoint)["is_hot"] = True
    return endpoint


def rule_finder(app: FastAPI) -> Callable[[str, str], Rule]:
    """From a method and a path to the rule of the route that the router would choose."""
    routes = list(_routes(app))

    @lru_cache(REMEMBERED_PATHS)
    def find(method: str, path: str) -> Rule:
        asked = {method, "GET"} if method == "HEAD" else {method}
        return next((rule for methods, at, rule in routes if asked & methods and at.match(path)), Rule())

    return find


def rule_of(route: RouteContext) -> Rule:
    rule: Rule = getattr(route.endpoint, "rule", Rule())
    if rule.body == "rows" and getattr(route, "body_field", None):  # FastAPI parses it on the event loop
        rule = replace(rule, body="options")
    return replace(rule, route=route.path_format or "")


def _routes(app: FastAPI) -> Iterator[tuple[set[str], Pattern[str], Rule]]:
    for route in iter_route_contexts(app.routes):
        rule = rule_of(route)
        is_static = isinstance(route.original_route, Mount) and isinstance(route.app, StaticFiles)
        if is_static or route.path == app.openapi_url:
            rule = replace(rule, role="anyone")
        yield route.methods or {"GET"}, route.path_regex, rule
