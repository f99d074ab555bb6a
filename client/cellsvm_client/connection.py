"""Requests to the service: sent again where that is safe, and its refusals turned into exceptions."""

import io
import logging
import re
import ssl
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from cellsvm_client.errors import ApiError, ClientError, NotFound, Unreachable
from cellsvm_client.kinds import Destination
from cellsvm_client.options import as_json, as_text_fields
from cellsvm_client.retries import is_passing, refusal, retried
from cellsvm_schema.loopback import is_loopback
from cellsvm_schema.progress import BYTES, Advance, progress_bar
from cellsvm_schema.resources import API_PREFIX, Page
from cellsvm_schema.saving import replacing

CONNECT_SECONDS = 10
CHUNK_BYTES = 2**20

Answer = TypeVar("Answer", bound=BaseModel)

log = logging.getLogger(__name__)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class RequestBody(NamedTuple):
    rewound: Callable[[], Readable]
    size: int | None  # unknown for what is encoded while it is sent
    read_options: Mapping[str, Any] = {}
    name: str | None = None  # of the file that it comes from

    @classmethod
    def of_bytes(cls, content: bytes, **read_options: Any) -> "RequestBody":
        return cls(lambda: io.BytesIO(content), len(content), read_options)


def route(*parts: str, prefix: str = API_PREFIX) -> str:
    for part in parts:
        if not re.fullmatch(r"[\w@-]+", part):  # or it could lead to another route
            raise ClientError(f"{part!r} is not an id, a name or name@version.")
    return "/".join([prefix, *parts])


class Connection:
    def __init__(self, url: str, api_key: str, timeout: float, retries: int, progress: bool) -> None:
        self.timeout, self.retries, self.progress = timeout, retries, progress
        if not (api_key.isascii() and api_key.isprintable()):  # httpx's own error would quote the key
            raise ClientError("The API key must be printable ASCII.")
        if not url.startswith(("http://", "https://")):
            raise ClientError(f"The service's URL must start with http:// or https://, but it is {url!r}.")
        self._url = url.rstrip("/").removesuffix(API_PREFIX)
        try:
            is_here = url.startswith("http://") and is_loopback(httpx.URL(url).host)
        except httpx.InvalidURL as error:
            raise ClientError(f"The service's URL is not valid: {error}.") from error
        self.http = httpx.Client(
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=httpx.Timeout(timeout, connect=min(CONNECT_SECONDS, timeout)),
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_here else True,  # certificates load slowly
            trust_env=not is_here,  # HTTP_PROXY would carry rows that are meant for this machine to another
        )

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Only for a request that does no harm if it arrives twice."""
        return retried(lambda: self.send_once(method, path, **request), self.retries)

    def send_once(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] = {},
        headers: Mapping[str, str] = {},
        json: object = None,
        body: RequestBody | None = None,
        form: Mapping[str, Any] | None = None,
        stream: bool = False,
        quiet: bool = False,
        timeout: Any = httpx.USE_CLIENT_DEFAULT,
    ) -> httpx.Response:
        """With `form`, the body is its field `file`."""
        is_long = body is not None and (body.size is None or body.size > CHUNK_BYTES)
        content: dict[str, Any] = {}
        with (
            self._answering(),
            progress_bar(self.progress and is_long and not quiet, body and body.size, BYTES) as advance,
        ):
            if body is not None and form is not None:
                file = _Counted(body.rewound(), advance)
                content = {
                    "data": as_text_fields({**body.read_options, **form}),
                    "files": {"file": (body.name or "table", file)},
                }
            elif body is not None:
                file, query = _Counted(body.rewound(), advance), {**body.read_options, **query}
                content = {"content": iter(file.read, b"") if is_long else file.read()}
                headers = {**headers, **({"Content-Length": str(body.size)} if body.size else {})}
            elif json is not None:
                content, headers = {"content": as_json(json)}, {**headers, "Content-Type": "application/json"}
            params = as_text_fields(query) or None
            request = self.http.build_request(
                method, self._url + path, params=params, headers=headers, timeout=timeout, **content
            )
            response = self.http.send(request, stream=stream)
            if not response.is_success:
                response.read()
                raise refusal(response)
        return response

    def fetch(self, answer: type[Answer], method: str, path: str, **request: Any) -> Answer:
        return parsed(answer, self.send(method, path, **request).content)

    def create(self, answer: type[Answer], path: str, key: str | None, **request: Any) -> Answer:
        """Every attempt carries the same key, so the service makes one thing."""
        return self.fetch(
            answer, "POST", path, headers={"Idempotency-Key": key or uuid.uuid4().hex}, **request
        )

    def delete(self, path: str) -> None:
        """If an earlier attempt may have deleted it, then its being gone is a success."""
        may_be_gone = False

        def attempt() -> None:
            nonlocal may_be_gone
            try:
                self.send_once("DELETE", path)
            except ClientError as error:
                if not (may_be_gone and isinstance(error, NotFound)):
                    may_be_gone |= is_passing(error)
                    raise

        retried(attempt, self.retries)

    def pages(self, page_type: type[Page[Answer]], path: str) -> Iterator[Answer]:
        after = None
        while True:
            page = self.fetch(page_type, "GET", path, query={"after": after})
            for damaged in page.damaged:
                log.warning("%s is left out, since its record is damaged. Restore it, or delete it.", damaged)
            yield from page.items
            if not (after := page.next):
                return

    @contextmanager
    def streaming(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """Nothing is sent again once the answer has begun."""
        with closing(self.send(method, path, stream=True, **request)) as response, self._answering():
            yield response

    def download(self, destination: Destination, method: str, path: str, **request: Any) -> None:
        with _writing(destination) as file, self.streaming(method, path, **request) as response:
            size = int(response.headers.get("Content-Length", 0)) or None
            with progress_bar(self.progress, size, BYTES) as advance:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    advance(response.num_bytes_downloaded, "downloading")

    def is_up(self, path: str) -> bool:
        try:
            return self.send_once("GET", path).is_success
        except Unreachable:
            return False
        except ApiError as error:
            if is_passing(error):
                return False
            raise

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            address = httpx.URL(self._url).netloc.decode()
            advice = " Is `cellsvm serve` running?" * isinstance(error, httpx.ConnectError)
            raise Unreachable(f"No answer from {address}: {str(error).rstrip('.')}.{advice}") from error


def parsed(answer: type[Answer], content: bytes | str) -> Answer:
    try:
        return answer.model_validate_json(content)
    except ValidationError as error:
        raise ClientError(
            f"The answer is no {answer.__name__}. Check that the URL is that of cellsvm, in this release."
        ) from error


@dataclass
class _Counted:
    file: Readable
    advance: Advance
    done: int = 0

    def read(self, _: int = 0) -> bytes:
        chunk = self.file.read(CHUNK_BYTES)
        self.done += len(chunk)
        self.advance(self.done, "sending")
        return chunk


@contextmanager
def _writing(destination: Destination) -> Iterator[IO[bytes]]:
    if hasattr(destination, "write"):
        yield destination  # type: ignore[misc]
    else:
        with replacing(Path(destination).expanduser()) as file:
            yield file
