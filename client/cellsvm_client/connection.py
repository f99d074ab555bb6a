"""Requests to the service, with its refusals turned into exceptions."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from cellsvm_client.errors import ApiError, ClientError, Unreachable
from cellsvm_schema.loopback import is_loopback
from cellsvm_schema.problem import Problem
from cellsvm_schema.resources import API_PREFIX, Page

CONNECT_SECONDS = 10

Answer = TypeVar("Answer", bound=BaseModel)


class Connection:
    def __init__(self, url: str, api_key: str, timeout: float) -> None:
        self.timeout = timeout
        if not (api_key.isascii() and api_key.isprintable()):  # httpx's own error would quote the key
            raise ClientError("The API key must be printable ASCII.")
        if not url.startswith(("http://", "https://")):
            raise ClientError(f"The service's URL must start with http:// or https://, but it is {url!r}.")
        try:
            self.http = httpx.Client(
                base_url=url.rstrip("/") + API_PREFIX,
                headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
                timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
                # HTTP_PROXY would carry rows that are meant for this machine to another one.
                trust_env=not (url.startswith("http://") and is_loopback(httpx.URL(url).host)),
            )
        except httpx.InvalidURL as error:
            raise ClientError(f"The service's URL is not valid: {error}.") from error

    def send(self, method: str, *path: str, **request: Any) -> httpx.Response:
        """Nothing is retried."""
        for part in path:
            if not re.fullmatch(r"[\w@-]+", part):  # or it could lead to another route
                raise ClientError(f"{part!r} is not an id, a name or name@version.")
        try:
            response = self.http.request(method, "/".join(path), **request)
        except httpx.TransportError as error:
            address = self.http.base_url.netloc.decode()
            raise Unreachable(f"No answer from {address}: {error}. Is `cellsvm serve` running?") from error
        if not response.is_success:
            raise ApiError(response.status_code, _reason(response))
        return response

    def fetch(self, answer: type[Answer], method: str, *path: str, **request: Any) -> Answer:
        return answer.model_validate_json(self.send(method, *path, **request).content)

    def pages(self, page_type: type[Page[Answer]], path: str) -> Iterator[Answer]:
        page = self.fetch(page_type, "GET", path)
        yield from page.items
        while page.next:
            page = self.fetch(page_type, "GET", path, params={"after": page.next})
            yield from page.items


def _reason(response: httpx.Response) -> str:
    try:
        return Problem.model_validate_json(response.content).detail
    except ValidationError:  # a proxy, or some other server
        return f"{response.reason_phrase}, from something that is not cellsvm. Check the URL."
