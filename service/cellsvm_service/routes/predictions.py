"""Prediction: the hot route. Its rows and its answer bypass pydantic."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from cellsvm_schema.resources import Predictions, Rows
from cellsvm_service.context import Context, Ref
from cellsvm_service.forms import PredictQuery
from cellsvm_service.request_rows import RequestRows
from cellsvm_service.uploads import FILE_CONTENT

router = APIRouter(prefix="/models", tags=["predictions"])

_CONTENT = {"application/json": {"schema": Rows.model_json_schema()}, **FILE_CONTENT}


@router.post(
    "/{ref}/predict",
    response_model=Predictions,
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
async def predict(
    ref: Ref, request: Request, query: Annotated[PredictQuery, Query()], service: Context
) -> Response:
    """Predict for `{"rows": [...]}`, or for a file in any format that training reads."""
    model_id, model = await service.cache.get(ref)
    rows = await RequestRows.receive(request, query, service.max_body_size)

    def answer() -> Response:
        prediction = model.predict(rows.for_model(model), query.outputs, query.coverage)
        body = orjson.dumps({"model": model_id, **prediction.as_json()}, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    return answer() if rows.is_quick_for(model) else await run_in_threadpool(answer)
