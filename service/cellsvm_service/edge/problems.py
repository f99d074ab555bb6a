"""Every error leaves the API as RFC 9457 problem details."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cellsvm.errors import ChoiceError, DataError, LimitError, ModelFileError
from cellsvm_schema.inference import V2_PREFIX
from cellsvm_schema.problem import MEDIA_TYPE, Problem, explain
from cellsvm_worker.errors import Conflict, NotFound, StoreError, StoreFull
from cellsvm_worker.monitoring.logs import redact
from cellsvm_worker.storage.store import is_lack_of_room

STATUSES: dict[type[Exception], int] = {
    NotFound: 404,
    Conflict: 409,
    LimitError: 413,
    DataError: 422,
    ModelFileError: 422,
    StoreFull: 507,
    StoreError: 500,
}
NOT_JSON = "The body is not a JSON object. Send one, with the header Content-Type: application/json."

log = logging.getLogger(__name__)


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **choices: list[str]
) -> Response:
    printable = (redact(detail) if status >= 500 else detail).encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=printable, choices=choices or None)
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def answer_errors_as_problems(app: FastAPI) -> None:
    refusals = HTTPException, RequestValidationError, ValidationError
    for kind in (*STATUSES, *refusals, RedisError, ClientDisconnect, MemoryError, Exception):
        app.add_exception_handler(kind, answer_error)


async def answer_error(request: Request, error: Exception) -> Response:
    response = _problem_for(request, error)
    if not f"{request.scope['path']}/".startswith(f"{V2_PREFIX}/"):
        return response
    # Clients of the Open Inference Protocol read the cause from `error`.
    details = orjson.loads(bytes(response.body))
    response.body = orjson.dumps({**details, "error": details["detail"]})
    response.headers["content-length"] = str(len(response.body))
    return response


def _problem_for(request: Request, error: Exception) -> Response:
    match error:
        case OSError() | HTTPException(__cause__=OSError()) if is_lack_of_room(error.__cause__ or error):
            return problem(507, "The temporary folder's disk is full. Free some space there, or set TMPDIR.")
        case HTTPException(status_code=405, headers={"Allow": allowed}):
            return problem(405, f"This route does not take {request.method}. Try {allowed}.", error.headers)
        case HTTPException(status_code=404 | 405):
            detail = f"There is no route {request.method} {request.url.path[:200]}. /docs lists them all."
            return problem(error.status_code, detail, error.headers)
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError() if isinstance(error.body, bytes | str):
            return problem(400, NOT_JSON)
        case RequestValidationError() | ValidationError():
            return problem(422, explain(error.errors()))
        case ChoiceError():
            return problem(422, str(error), None, **error.choices)
        case RedisError():
            return problem(503, "The job queue is not answering. Try again shortly.", {"Retry-After": "2"})
        case ClientDisconnect():
            return problem(400, "The connection closed before the body was complete.")
        case MemoryError():
            return problem(413, "The service has too little memory free for this request. Send fewer rows.")
        case StoreError():
            log.warning("%s", error)
            if request.scope.get("role") != "full":  # it may name the store's place, or quote what is in it
                return problem(
                    STATUSES.get(type(error), 500), "The store failed. The service's log says why."
                )
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return problem(status, str(error))
    return problem(500, "The service met a bug. Its log has the details.")
