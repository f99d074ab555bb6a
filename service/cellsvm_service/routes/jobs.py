"""Jobs, and the one call that uploads a table and trains on it."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Form, Header, HTTPException, Request, Response
from fastapi.sse import EventSourceResponse
from starlette.concurrency import run_in_threadpool

from cellsvm.outputs.writers import write_predictions
from cellsvm_schema.resources import API_PREFIX, AnyJobSpec, Job, Page, Predictions, RetrainSpec
from cellsvm_schema.serving import MEDIA_TYPES
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit, Ref, Wait
from cellsvm_service.edge.repeats import refuse_repeated_keys, refuse_repeats
from cellsvm_service.edge.rules import queues_job, takes_upload
from cellsvm_service.reading.forms import RetrainForm, TrainForm
from cellsvm_service.reading.idempotency import Key, ticket_for
from cellsvm_service.reading.request_rows import parse_json
from cellsvm_service.reading.uploads import MOST_FORM_FILES, file_chunks, media_type, spooled, upload_of
from cellsvm_service.serving.answers import TABLE_ANSWERS, Download, accepted_format, piped
from cellsvm_service.specification.schemas import reference_to

router = APIRouter(tags=["jobs"])

_RETRAIN_BODIES = {
    "application/json": {"schema": reference_to(RetrainSpec)},
    "multipart/form-data": {"schema": reference_to(RetrainForm)},
}
# Known by its shape, since `curl -d` labels JSON as a form.
_NAMES_DATASET = re.compile(rb'\s*\{[^{\[]{0,100}"dataset"[^{\[]{0,200}\}\s*')


async def _only_wait_in_query(request: Request) -> None:
    """Or `?ignore=...` would be dropped, and the wrong model trained."""
    if stray := next((key for key in request.query_params if key != "wait"), None):
        raise HTTPException(422, f"{stray[:80]}: The query takes only `wait`. Options go in the body.")


@router.post("/train", status_code=202, dependencies=[Depends(_only_wait_in_query)])
@takes_upload
@queues_job
async def train(
    form: Annotated[TrainForm, Form(media_type="multipart/form-data")],
    service: Context,
    response: Response,
    wait: Wait = 0,
    key: Key = None,
) -> Job:
    """Upload a table and train on it. A request that cannot work is refused before anything is stored."""

    @service.admission.place_in_queue()
    def submit() -> Job:
        ticket = ticket_for(service.store, "job", key, form.model_dump(exclude={"file"}), file=file)
        upload = upload_of(file, form.file.filename, form, service.upload_limits)
        return service.jobs.submit_table(upload, form.spec, ticket)

    async with spooled(file_chunks(form.file), service.store) as file:
        await form.file.close()
        job = await run_in_threadpool(submit)
    return await _accepted(job, service, response, wait)


@router.post(
    "/models/{ref}/retrain",
    status_code=202,
    openapi_extra={"requestBody": {"required": True, "content": _RETRAIN_BODIES}},
)
@takes_upload
@queues_job
async def retrain(
    ref: Ref, request: Request, service: Context, response: Response, wait: Wait = 0, key: Key = None
) -> Job:
    """Train the name's next version with this model's roles and options, on its rows and new ones.

    They come as a file, in a form or as the raw body, or as a data set's id. Options may be in the query too.
    """
    fields: dict[str, Any] = {name: value for name, value in request.query_params.items() if name != "wait"}
    async with AsyncExitStack() as stack:
        if media_type(request) == "multipart/form-data":
            given = await stack.enter_async_context(
                request.form(max_files=MOST_FORM_FILES, max_part_size=2**18)
            )
            refuse_repeats(request.query_params, given)
            fields |= given
            sent = RetrainForm.model_validate(fields).file
            chunks = file_chunks(sent) if sent else None
        else:
            chunks = request.stream()
        file = await stack.enter_async_context(spooled(chunks, service.store)) if chunks else b""
        if isinstance(file, bytes) and _NAMES_DATASET.fullmatch(file):
            refuse_repeated_keys(file)
            fields, file = fields | parse_json(file, None), b""
        form = RetrainForm.model_validate(fields)
        if bool(file) == bool(form.dataset):
            raise HTTPException(422, "Send the new rows either as a `file`, or as the id of a `dataset`.")

        @service.admission.place_in_queue()
        def submit() -> Job:
            ticket = ticket_for(service.store, "job", key, ref, form.model_dump(exclude={"file"}), file=file)
            new = form.dataset or upload_of(
                file, form.file.filename if form.file else None, form, service.upload_limits
            )
            return service.jobs.retrain(ref, new, form.keep_rows, ticket)

        job = await run_in_threadpool(submit)
    return await _accepted(job, service, response, wait)


@router.post("/jobs", status_code=202, dependencies=[Depends(_only_wait_in_query)])
@queues_job
async def create_job(
    spec: Annotated[AnyJobSpec, Body()], service: Context, response: Response, wait: Wait = 0, key: Key = None
) -> Job:
    """Train on a stored data set, or with `"kind": "predict"` score one."""
    submit = service.admission.place_in_queue()(service.jobs.submit)
    job = await run_in_threadpool(submit, spec, ticket_for(service.store, "job", key, spec))
    return await _accepted(job, service, response, wait)


@router.get("/jobs")
def list_jobs(service: Context, limit: Limit = PAGE_SIZE, after: After = None) -> Page[Job]:
    return service.jobs.page(limit, after)


@router.get("/jobs/{job_id}")
async def get_job(job_id: str, service: Context, wait: Wait = 0) -> Job:
    return await service.watch.wait(job_id, wait)


def _existing_job(job_id: str, service: Context) -> Job:
    return service.jobs.get(job_id)


@router.get("/jobs/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(job: Annotated[Job, Depends(_existing_job)], service: Context) -> AsyncIterator[Job]:
    """Server-sent events: the job now and after each change. The stream ends when the job does."""
    async for change in service.watch.follow(job.id):
        yield change


@router.get("/jobs/{job_id}/result", response_model=Predictions, responses=TABLE_ANSWERS)
def get_result(
    job_id: str, service: Context, accept: Annotated[str, Header(include_in_schema=False)] = ""
) -> Response:
    """A prediction job's answers, in the data set's order, and in the format that `Accept` asks for."""
    format, (job, batches) = accepted_format(accept), service.jobs.result(job_id)
    chunks = piped(lambda file: write_predictions(batches, format, file, job.model))
    return Download(chunks, media_type=MEDIA_TYPES[format])


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, service: Context) -> Job:
    """A cancelled job never yields a model. Refused once the job has succeeded or failed."""
    return service.jobs.cancel(job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, service: Context) -> None:
    """Forget a job that has ended, and its result. Its model and its data set stay."""
    service.jobs.delete(job_id)


async def _accepted(job: Job, service: Context, response: Response, wait: float) -> Job:
    response.headers["Location"] = f"{API_PREFIX}/jobs/{job.id}"
    return await service.watch.wait(job.id, wait) if wait else job
