"""Evaluating a model, selecting another decision, and explaining predictions. All work off the event loop."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import NonNegativeInt
from starlette.concurrency import run_in_threadpool

from cellsvm import analysis
from cellsvm_schema.analysis import EvaluateOptions, Evaluation, ExplainOptions, Explanation, Selection
from cellsvm_schema.resources import API_PREFIX, ModelInfo
from cellsvm_service.context import Context, Ref
from cellsvm_service.edge.rules import stores_something
from cellsvm_service.reading.forms import ReadFields
from cellsvm_service.reading.idempotency import Key, ticket_for
from cellsvm_service.reading.request_rows import ROWS_BODY, RequestRows
from cellsvm_service.serving.threads import in_thread

router = APIRouter(prefix="/models", tags=["analysis"])


class EvaluateQuery(ReadFields, EvaluateOptions):
    pass


class ExplainQuery(ReadFields, ExplainOptions):
    start: NonNegativeInt = 0
    """Explain only the rows from this position on, counted from 0."""
    stop: NonNegativeInt | None = None
    """And only those before this position."""


@router.post("/{ref}/evaluate", openapi_extra=ROWS_BODY, response_model_exclude_none=True)
async def evaluate(
    ref: Ref, request: Request, query: Annotated[EvaluateQuery, Query()], service: Context
) -> Evaluation:
    """The metrics that suit the model, on rows that have its target."""
    model_id, model = await service.cache.get(ref)
    rows = await RequestRows.receive(request, query, service.batch_limits)
    found = await in_thread(
        lambda: analysis.evaluate(model, rows.for_model(model), query.coverage, costs=query.costs), rows.body
    )
    return found.model_copy(update={"model": model_id})


@router.post("/{ref}/select", status_code=201)
@stores_something
async def select(
    ref: Ref, selection: Selection, response: Response, service: Context, key: Key = None
) -> ModelInfo:
    """Store a new model that decides differently, without training. It is the next version of the name."""
    source_id, model = await service.cache.get(ref)

    def store() -> ModelInfo:
        name = service.models.get(source_id).name
        ticket = ticket_for(service.store, "model", key, ref, selection)
        return service.models.add(lambda: analysis.select(model, selection), name, ticket)

    info = await run_in_threadpool(store)
    service.cache.forget_refs()
    response.headers["Location"] = f"{API_PREFIX}/models/{info.id}"
    return info


@router.post("/{ref}/explain", openapi_extra=ROWS_BODY, response_model_exclude_none=True)
async def explain(
    ref: Ref, request: Request, query: Annotated[ExplainQuery, Query()], service: Context
) -> Explanation:
    """Each column's contribution to each row's score, and the most influential training rows."""
    model_id, model = await service.cache.get(ref)
    rows = await RequestRows.receive(request, query, service.batch_limits)
    async with service.explaining:
        found = await run_in_threadpool(
            lambda: analysis.explain(model, rows.for_model(model)[query.start : query.stop], query)
        )
    return found.model_copy(update={"model": model_id})
