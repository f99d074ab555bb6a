"""Every error leaves the API as RFC 9457 problem details."""

import logging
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


def answer_errors_as_problems(app: FastAPI) -> None:
    refusals = HTTPException, RequestValidationError, ValidationError
    for kind in (*STATUSES, *refusals, RedisError, ClientDisconnect, MemoryError, Exception):
        app.add_exception_handler(kind, answer_error)


async def answer_error(request: Request, error: Exception) -> Response:
    status, detail = _status_and_detail(request, error)
    detail = (redact(detail) if status >= 500 else detail).encode(errors="replace").decode()
    choices = error.choices if isinstance(error, ChoiceError) else None
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, choices=choices)
    body = problem.model_dump(exclude_none=True)
    if f"{request.scope['path']}/".startswith(f"{V2_PREFIX}/"):
        body["error"] = detail  # where clients of the Open Inference Protocol read the cause
    headers = error.headers if isinstance(error, HTTPException) else None
    headers = {"Retry-After": "2"} if isinstance(error, RedisError) else headers
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)


def _status_and_detail(request: Request, error: Exception) -> tuple[int, str]:
    match error:
        case OSError() | HTTPException(__cause__=OSError()) if is_lack_of_room(error.__cause__ or error):
            return 507, "The temporary folder's disk is full. Free some space there, or set TMPDIR."
        case HTTPException(status_code=405, headers={"Allow": allowed}):
            return 405, f"This route does not take {request.method}. Try {allowed}."
        case HTTPException(status_code=404 | 405):
            route = f"{request.method} {request.url.path[:200]}"
            return error.status_code, f"There is no route {route}. /docs lists them all."
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError() if isinstance(error.body, bytes | str):
            return 400, NOT_JSON
        case RequestValidationError() | ValidationError():
            return 422, explain(error.errors())
        case RedisError():
            return 503, "The job queue is not answering. Try again shortly."
        case ClientDisconnect():
            return 400, "The connection closed before the body was complete."
        case MemoryError():
            return 413, "The service has too little memory free for this request. Send fewer rows."
        case StoreError():
            log.warning("%s", error)
            if request.scope.get("role") != "full":  # it may name the store's place, or quote what is in it
                return STATUSES.get(type(error), 500), "The store failed. The service's log says why."
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    return 500, "The service met a bug. Its log has the details."
