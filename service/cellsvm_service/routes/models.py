"""Stored models."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from cellsvm.analysis.example import example_of
from cellsvm.model.importing import import_model
from cellsvm.report.page import page_policy, report_page
from cellsvm_schema.names import Name
from cellsvm_schema.report import Report
from cellsvm_schema.resources import API_PREFIX, Example, ModelInfo, Page
from cellsvm_schema.serving import Input, InputSchema
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit, Ref
from cellsvm_service.edge.guard import withheld_outputs
from cellsvm_service.edge.repeats import refuse_repeats
from cellsvm_service.edge.rules import for_prediction_keys, takes_upload
from cellsvm_service.reading.forms import ModelForm
from cellsvm_service.reading.idempotency import Key, ticket_for
from cellsvm_service.reading.uploads import FILE_CONTENT, MOST_FORM_FILES, file_chunks, media_type, spooled
from cellsvm_service.serving.answers import Download

router = APIRouter(prefix="/models", tags=["models"])

_FILE = {media_type: body for media_type, body in FILE_CONTENT.items() if media_type != "text/csv"}


@router.get("")
def list_models(service: Context, limit: Limit = PAGE_SIZE, after: After = None) -> Page[ModelInfo]:
    return service.models.page(limit, after)


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _FILE}})
@takes_upload
async def upload_model(
    request: Request,
    response: Response,
    service: Context,
    key: Key = None,
    name: Annotated[
        Name | None, Query(description="The model becomes the next version of this name.")
    ] = None,
) -> ModelInfo:
    """Import a model file, from the raw body or a multipart form with `file` and, if wanted, `name`."""

    def store() -> ModelInfo:
        ticket = ticket_for(service.store, "model", key, name, file=file)
        return service.models.add(lambda: import_model(file, service.batch_limits.max_bytes), name, ticket)

    async with (
        _file_and_name(request, name) as (chunks, name),
        spooled(chunks, service.store) as file,
        service.importing,
    ):
        info = await run_in_threadpool(store)
    service.cache.forget_refs()
    response.headers["Location"] = f"{API_PREFIX}/models/{info.id}"
    return info


@asynccontextmanager
async def _file_and_name(
    request: Request, name: str | None
) -> AsyncIterator[tuple[AsyncIterator[bytes], str | None]]:
    if media_type(request) != "multipart/form-data":
        yield request.stream(), name
        return
    async with request.form(max_files=MOST_FORM_FILES, max_fields=MOST_FORM_FILES) as fields:
        refuse_repeats(request.query_params, fields)
        form = ModelForm.model_validate({"name": name, **fields})
        yield file_chunks(form.file), form.name


@router.get("/{ref}")
def get_model(ref: Ref, service: Context) -> ModelInfo:
    """What the model takes and gives, and how well it validated."""
    return service.models.resolve(ref)


@router.get("/{ref}/schema")
@for_prediction_keys
async def get_input_schema(ref: Ref, request: Request, service: Context) -> InputSchema:
    """What prediction takes and gives. A prediction key reaches this."""
    model_id, model = await service.cache.get(ref)
    return InputSchema(
        model=model_id,
        scenario=model.scenario,
        inputs=[Input(name=column.name, kind=column.kind, used=column.used) for column in model.inputs],
        classes=model.classes,
        levels=model.levels,
        outputs=sorted(model.outputs.extras - withheld_outputs(request, model)),
    )


@router.get("/{ref}/example")
async def get_example(ref: Ref, service: Context) -> Example:
    """A row that the model accepts, and its columns' categories. They come from the training table."""
    return await run_in_threadpool(example_of, (await service.cache.get(ref)).model.encoder)


@router.get("/{ref}/report")
async def get_report(ref: Ref, service: Context) -> Report:
    return (await service.cache.get(ref)).model.report


@router.get("/{ref}/report.html", response_class=HTMLResponse)
async def get_report_page(ref: Ref, service: Context) -> HTMLResponse:
    """The report with its pictures, as one HTML file that needs no server and no network."""
    model_id, model = await service.cache.get(ref)

    def write() -> HTMLResponse:
        info = service.models.get(model_id)
        title = f"{info.name}@{info.version}" if info.name else info.id
        page = report_page(model.report, title, target=info.target, stored=info.created)
        policy = f"{page_policy()}; frame-ancestors 'none'"
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})

    return await run_in_threadpool(write)


@router.get("/{ref}/file", response_class=Download, status_code=200)
def download_model(ref: Ref, service: Context) -> Download:
    """The file that `cellsvm.load` opens. It holds training rows, so it is as sensitive as its data."""
    info = service.models.resolve(ref)
    name = f"{info.name or info.id}.cellsvm"
    return Download.of_file(name, info.file_bytes, service.models.stream_file(info.id))


@router.delete("/{ref}", status_code=204)
async def delete_model(ref: Ref, service: Context) -> None:
    """Delete one model, unless an alias or a job needs it. Its name then means the newest version left."""
    service.cache.drop(await run_in_threadpool(service.models.delete, ref, service.jobs.refuse_if_needed))
