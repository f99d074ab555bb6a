"""Prediction: the hot route."""

from contextlib import nullcontext
from typing import Any

from fastapi import APIRouter, Request, Response

from cellsvm.analysis.scoring import kept_columns
from cellsvm.model import Model
from cellsvm.model.pieces import row_count
from cellsvm.outputs.prediction import Prediction
from cellsvm.outputs.writers import prediction_bytes
from cellsvm.table.frames import InPieces
from cellsvm_schema.resources import Predictions
from cellsvm_schema.serving import MEDIA_TYPES, MODEL_HEADER, AnswerFormat
from cellsvm_service.context import Ref, Service, service_of
from cellsvm_service.edge.guard import withheld_outputs
from cellsvm_service.edge.rules import for_prediction_keys, hot
from cellsvm_service.reading.forms import PredictQuery
from cellsvm_service.reading.request_rows import ROWS_BODY, RequestRows
from cellsvm_service.reading.uploads import whole_body
from cellsvm_service.serving.answers import TABLE_ANSWERS, Answer, accepted_format, refuse_large_answer
from cellsvm_service.serving.threads import SMALL_BODY_BYTES, in_thread, is_quick
from cellsvm_worker.errors import NotFound

router = APIRouter(prefix="/models", tags=["predictions"])

_OPENAPI = {"parameters": PredictQuery.openapi_parameters(), **ROWS_BODY}
_MODEL_HEADER = MODEL_HEADER.encode()
_CONTENT_TYPES = {
    format: (b"content-type", media_type.encode() + b"; charset=utf-8" * (format == "csv"))
    for format, media_type in MEDIA_TYPES.items()
}


@router.post("/{ref}/predict", response_model=Predictions, responses=TABLE_ANSWERS, openapi_extra=_OPENAPI)
@for_prediction_keys
@hot
async def predict(ref: Ref, request: Request) -> Response:
    """Predict for `{"rows": [...]}`, or for a file in any format that training reads.

    `Accept` chooses the answer's format.
    """
    service, headers = await service_of(request), dict(request.scope["headers"])
    query = PredictQuery.parse(request.scope["query_string"])
    format = accepted_format(headers.get(b"accept", b"").decode("latin-1"))
    given = RequestRows(
        await whole_body(request, headers), query, service.batch_limits, headers.get(b"content-type", b"")
    )
    model_id, model = await service.cache.get(ref)
    withheld_outputs(request, model, query.outputs)
    rows = given.parsed() if len(given.body) <= SMALL_BODY_BYTES else None
    if rows is not None and is_quick(model, len(rows)):
        return _answer(service, model_id, model, rows, query, format)

    def answer() -> Response:
        with given.in_pieces_for(model) if rows is None else nullcontext(rows) as data:
            return _answer(service, model_id, model, data, query, format)

    try:
        return await in_thread(answer, given.body)
    except NotFound:  # its cells were in the store, and it has been deleted, so the ref may have moved on
        service.cache.drop(model_id)
        model_id, model = await service.cache.get(ref)
        withheld_outputs(request, model, query.outputs)
        return await in_thread(answer, given.body)


def _answer(
    service: Service, model_id: str, model: Model, data: Any, query: PredictQuery, format: AnswerFormat
) -> Response:
    refuse_large_answer(model, count := row_count(data), query.outputs, service.batch_limits)
    found = service.traffic.predict(model_id, model, data, query.outputs, query.coverage)
    if query.keep:  # a kept column's type is known only after its last piece
        found = [whole := Prediction.join(list(found))]
        whole.kept = kept_columns(model, data.pieces() if isinstance(data, InPieces) else [data], query.keep)
    body = prediction_bytes(found if count > model.rows_at_once else list(found), format, model_id)
    return Answer([body], _CONTENT_TYPES[format], (_MODEL_HEADER, model_id.encode()))
