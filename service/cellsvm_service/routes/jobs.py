"""Jobs, and the one call that uploads a table and trains on it."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response
from fastapi.sse import EventSourceResponse
from starlette.concurrency import run_in_threadpool

from cellsvm.table import read_table
from cellsvm_schema.resources import API_PREFIX, Job, JobSpec, Page
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit, Wait
from cellsvm_service.forms import TrainForm
from cellsvm_service.rules import queues_job, takes_upload

router = APIRouter(tags=["jobs"])


@router.post("/train", status_code=202)
@takes_upload
@queues_job
async def train(
    form: Annotated[TrainForm, Form(media_type="multipart/form-data")],
    service: Context,
    response: Response,
    wait: Wait = 0,
) -> Job:
    """Upload a table and train on it. A request that cannot work is refused before anything is stored."""
    spec = form.spec

    def submit() -> Job:
        table = read_table(form.file.file.read(), form, limits=service.upload_limits)
        return service.jobs.submit_table(table, spec)

    return await _accepted(await run_in_threadpool(submit), service, response, wait)


@router.post("/jobs", status_code=202)
@queues_job
async def create_job(spec: JobSpec, service: Context, response: Response, wait: Wait = 0) -> Job:
    """Train on a stored data set."""
    return await _accepted(await run_in_threadpool(service.jobs.submit, spec), service, response, wait)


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


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, service: Context) -> Job:
    """A cancelled job never yields a model. Refused once the job has succeeded or failed."""
    return service.jobs.cancel(job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, service: Context) -> None:
    """Forget a job that has ended. Its model and its data set stay."""
    service.jobs.delete(job_id)


async def _accepted(job: Job, service: Context, response: Response, wait: float) -> Job:
    response.headers["Location"] = f"{API_PREFIX}/jobs/{job.id}"
    return await service.watch.wait(job.id, wait) if wait else job
