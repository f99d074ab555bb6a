"""Prediction: the hot route. Its query, rows and answer bypass FastAPI's conversions."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from cellsvm.outputs.writers import prediction_bytes
from cellsvm_schema.resources import Predictions
from cellsvm_schema.serving import MEDIA_TYPES, MODEL_HEADER
from cellsvm_service.answers import TABLE_ANSWERS, accepted_format
from cellsvm_service.context import Ref, service_of
from cellsvm_service.forms import PredictQuery
from cellsvm_service.request_rows import ROWS_BODY, RequestRows
from cellsvm_service.rules import for_prediction_keys

router = APIRouter(prefix="/models", tags=["predictions"])

_OPENAPI = {"parameters": PredictQuery.openapi_parameters(), **ROWS_BODY}


@router.post("/{ref}/predict", response_model=Predictions, responses=TABLE_ANSWERS, openapi_extra=_OPENAPI)
@for_prediction_keys
async def predict(ref: Ref, request: Request) -> Response:
    """Predict for `{"rows": [...]}`, or for a file in any format that training reads."""
    service = await service_of(request)
    query = PredictQuery.parse(request.scope["query_string"])
    format = accepted_format(request.headers.get("accept", ""))
    model_id, model = await service.cache.get(ref)
    rows = await RequestRows.receive(request, query, service.batch_limits)

    def answer() -> Response:
        prediction = model.predict(rows.for_model(model), query.outputs, query.coverage)
        body = prediction_bytes(prediction, format, model_id)
        return Response(body, headers={MODEL_HEADER: model_id}, media_type=MEDIA_TYPES[format])

    return answer() if rows.is_quick_for(model) else await run_in_threadpool(answer)
