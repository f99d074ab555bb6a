"""The Open Inference Protocol, version 2. A model's version is a number or an alias."""

from collections.abc import Set
from importlib.metadata import version as version_of
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.model.pieces import row_count
from cellsvm.table.names import listed
from cellsvm.table.spelling import shown
from cellsvm_schema.inference import (
    JSON_LENGTH_HEADER,
    V2_PREFIX,
    InferenceRequest,
    InferenceResponse,
    ModelHealth,
    ModelMetadata,
    RequestParameters,
    ServerHealth,
    ServerMetadata,
)
from cellsvm_schema.resources import ModelInfo
from cellsvm_service.context import Context, Ref, Service, service_of
from cellsvm_service.edge.guard import withheld_outputs
from cellsvm_service.edge.rules import for_prediction_keys, hot, open_to_all
from cellsvm_service.reading.uploads import whole_body
from cellsvm_service.serving.answers import Answer, refuse_large_answer
from cellsvm_service.serving.threads import SMALL_BODY_BYTES, SMALL_WORK, in_thread, is_quick, run_on
from cellsvm_service.specification.schemas import BINARY, reference_to
from cellsvm_service.tensors.decoding import read_request, rows_for
from cellsvm_service.tensors.encoding import Signature
from cellsvm_worker.errors import NotFound

router = APIRouter(prefix=V2_PREFIX, tags=["open inference protocol"])

MOST_VERSIONS = 100
MOST_SIGNATURES = 256
_BODIES = {
    "application/json": {"schema": reference_to(InferenceRequest)},
    "application/octet-stream": {"schema": BINARY},
}
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "openapi_extra": {"requestBody": {"required": True, "content": _BODIES}},
}
_DEFAULTS = RequestParameters()
_NOT_EXTRAS = ("predictions", "warnings")
_signatures: dict[str, Signature] = {}  # by model id, since models never change


@router.post("/models/{ref}/infer", **_INFER)
@for_prediction_keys
@hot
async def infer(ref: Ref, request: Request) -> Response:
    """Predict for one tensor of shape [rows, columns], or one for each column."""
    service, headers = await service_of(request), dict(request.scope["headers"])
    body = await whole_body(request, headers)
    info, model, signature = await _served(service, ref)

    def read() -> tuple[InferenceRequest, Any]:
        asked, tensors = read_request(body, headers, service.batch_limits)
        return asked, rows_for(model, tensors, (asked.parameters or _DEFAULTS).zero_based)

    small = read() if len(body) <= SMALL_BODY_BYTES and b"content-encoding" not in headers else None

    def answer() -> Response:
        asked, rows = small or read()
        withheld = withheld_outputs(request, model, [output.name for output in asked.outputs or ()])
        return _answer(service, info, model, signature, asked, rows, withheld)

    if small and is_quick(model, row_count(small[1])):
        return answer()
    try:
        return await in_thread(answer, body)
    except NotFound:  # as in `predict`
        service.cache.drop(info.id)
        info, model, signature = await _served(service, ref)
        return await in_thread(answer, body)


@router.post("/models/{name}/versions/{version}/infer", **_INFER)
@for_prediction_keys
@hot
async def infer_with_version(name: str, version: str, request: Request) -> Response:
    return await infer(f"{name}@{version}", request)


@router.get("")
@for_prediction_keys
def get_server_metadata() -> ServerMetadata:
    return ServerMetadata(name="cellsvm", version=version_of("cellsvm"), extensions=["binary_tensor_data"])


@router.get("/health/live")
@router.get("/health/ready", name="check_ready_to_infer")
@open_to_all
async def check_live() -> ServerHealth:
    """Prediction needs neither Redis nor a worker, so a live service is ready."""
    return ServerHealth()


@router.get("/models/{ref}", response_model_exclude_none=True)
@for_prediction_keys
async def get_model_metadata(ref: Ref, service: Context) -> ModelMetadata:
    info, _, signature = await _served(service, ref)
    versions = []
    if info.name:
        page = await run_in_threadpool(service.models.page_of_versions, info.name, MOST_VERSIONS, None)
        versions = page.items
    return ModelMetadata(
        name=signature.name,
        versions=[str(each.version) for each in reversed(versions)],
        inputs=signature.inputs,
        outputs=list(signature.outputs.values()),
    )


@router.get("/models/{name}/versions/{version}", response_model_exclude_none=True)
@for_prediction_keys
async def get_version_metadata(name: str, version: str, service: Context) -> ModelMetadata:
    return await get_model_metadata(f"{name}@{version}", service)


@router.get("/models/{ref}/ready")
@for_prediction_keys
async def check_model_ready(ref: Ref, service: Context) -> ModelHealth:
    """Loads the model, if it is not in memory."""
    _, _, signature = await _served(service, ref)
    return ModelHealth(name=signature.name)


@router.get("/models/{name}/versions/{version}/ready")
@for_prediction_keys
async def check_version_ready(name: str, version: str, service: Context) -> ModelHealth:
    return await check_model_ready(f"{name}@{version}", service)


async def _served(service: Service, ref: str) -> tuple[ModelInfo, Model, Signature]:
    info, model = await service.cache.find(ref)
    if (signature := _signatures.get(info.id)) is None:
        if len(_signatures) >= MOST_SIGNATURES:
            del _signatures[next(iter(_signatures))]
        signature = _signatures[info.id] = await run_on(SMALL_WORK, Signature, info, model)
    return info, model, signature


def _answer(
    service: Service,
    info: ModelInfo,
    model: Model,
    signature: Signature,
    asked: InferenceRequest,
    rows: Any,
    withheld: Set[str],
) -> Response:
    parameters = asked.parameters or _DEFAULTS
    wanted = _wanted(signature, asked, parameters.binary_data_output)
    for name in withheld:
        wanted.pop(name, None)
    extras = [name for name in wanted if name not in _NOT_EXTRAS]
    refuse_large_answer(model, row_count(rows), extras, service.batch_limits)
    pieces = service.traffic.predict(info.id, model, rows, extras, parameters.coverage)
    text, contents = signature.response(asked.id, pieces, wanted)
    if not contents:
        return Answer(text, (b"content-type", b"application/json"))
    length = (JSON_LENGTH_HEADER.encode(), b"%d" % sum(map(len, text)))
    return Answer(text + contents, (b"content-type", b"application/octet-stream"), length)


def _wanted(signature: Signature, asked: InferenceRequest, are_binary: bool) -> dict[str, bool]:
    """Each output to give, and whether as binary data."""
    if not asked.outputs:
        return dict.fromkeys(signature.outputs, are_binary)
    wanted = {}
    for output in asked.outputs:
        if output.name not in signature.outputs:
            offered = listed(list(signature.outputs))
            raise DataError(f"The model has no output {shown(output.name)}. It has {offered}.")
        is_binary = output.parameters.binary_data if output.parameters else None
        wanted[output.name] = are_binary if is_binary is None else is_binary
    return wanted
