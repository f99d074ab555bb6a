"""A model's life after training: comparing, promoting, rolling back, and drift."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from cellsvm import analysis
from cellsvm.analysis.drifting import Reference
from cellsvm.table.content import sha256_of
from cellsvm_schema.lifecycle import AliasChange, CompareOptions, Comparison, Drift, Promotion
from cellsvm_schema.names import AliasName
from cellsvm_schema.resources import Page
from cellsvm_schema.serving import Alias
from cellsvm_service.context import Context, Ref
from cellsvm_service.reading.forms import ReadFields
from cellsvm_service.reading.idempotency import Key
from cellsvm_service.reading.request_rows import ROWS_BODY, RequestRows
from cellsvm_service.serving.model_cache import Served
from cellsvm_service.serving.threads import in_thread

router = APIRouter(prefix="/models", tags=["lifecycle"])


class CompareQuery(ReadFields, CompareOptions):
    other: Annotated[str, Field(alias="with")]
    """The model to compare with: an id, a name, name@version or name@alias."""


class PromoteQuery(ReadFields, CompareOptions):
    alias: AliasName
    """An alias of the model's name."""


@router.post("/{ref}/compare", openapi_extra=ROWS_BODY)
async def compare(
    ref: Ref, request: Request, query: Annotated[CompareQuery, Query()], service: Context
) -> Comparison:
    """Two models on the same labelled rows, and whether this one is better."""
    pair = await service.cache.get(ref), await service.cache.get(query.other)
    rows = await RequestRows.receive(request, query, service.batch_limits)
    return await in_thread(lambda: _compared(*pair, rows, query), rows.body)


@router.post("/{ref}/promote", openapi_extra=ROWS_BODY)
async def promote(
    ref: Ref, request: Request, query: Annotated[PromoteQuery, Query()], service: Context
) -> Promotion:
    """Move the alias to this model, only if these labelled rows show it `better` than the alias's own."""
    (info, model), loop = await service.cache.find(ref), asyncio.get_running_loop()
    rows = await RequestRows.receive(request, query, service.batch_limits)

    def compare_with(other_id: str) -> Comparison:
        other = asyncio.run_coroutine_threadsafe(service.cache.get(other_id), loop).result()
        return _compared(Served(info.id, model), other, rows, query)

    promotion = await in_thread(lambda: service.models.promote(info, query.alias, compare_with), rows.body)
    service.cache.forget_refs()
    return promotion


@router.post("/{name}/aliases/{alias}/rollback")
async def rollback(name: str, alias: str, service: Context, key: Key = None) -> Alias:
    """Undo the alias's last move. Another rollback undoes the one before."""
    moved = await run_in_threadpool(service.models.rollback, name, alias, key)
    service.cache.forget_refs()
    return moved


@router.get("/{name}/aliases/{alias}/history")
def list_alias_changes(name: str, alias: str, service: Context) -> Page[AliasChange]:
    """The alias's moves, all on one page."""
    return service.models.history(name, alias)


@router.get("/{ref}/drift")
async def get_drift(ref: Ref, service: Context) -> Drift:
    """How far the last day's traffic is from the training rows."""
    model_id, model = await service.cache.get(ref)

    def judge() -> Drift:
        reference = Reference.of(model)
        service.traffic.share()
        return reference.judge(service.traffic.counts(model_id, reference))

    return (await run_in_threadpool(judge)).model_copy(update={"model": model_id})


@router.post("/{ref}/drift", openapi_extra=ROWS_BODY)
async def measure_drift(
    ref: Ref, request: Request, query: Annotated[ReadFields, Query()], service: Context
) -> Drift:
    """How far these rows are from the training rows. They do not count as traffic."""
    model_id, model = await service.cache.get(ref)
    rows = await RequestRows.receive(request, query, service.batch_limits)
    found = await in_thread(lambda: analysis.drift(model, rows.for_model(model)), rows.body)
    return found.model_copy(update={"model": model_id})


def _compared(ours: Served, theirs: Served, rows: RequestRows, options: CompareOptions) -> Comparison:
    found = analysis.compare(ours.model, theirs.model, rows.for_model(ours.model), options)
    sha256 = sha256_of(rows.body)
    warnings = [
        f"{model_id} was trained on this very file, which flatters it. Compare on rows that neither has seen."
        for model_id, model in (ours, theirs)
        if model.origin and any(data.sha256 == sha256 for data in model.origin.datasets)
    ]
    return found.model_copy(update={"model": ours.id, "other": theirs.id, "warnings": warnings})
