"""Data sets."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from cellsvm.table import read_table
from cellsvm_schema.resources import Dataset, Page
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit
from cellsvm_service.forms import ReadFields
from cellsvm_service.rules import takes_upload
from cellsvm_service.uploads import FILE_CONTENT, uploaded_bytes

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": FILE_CONTENT}})
@takes_upload
async def create_dataset(
    request: Request, options: Annotated[ReadFields, Query()], service: Context
) -> Dataset:
    """Store a table. The answer says how the file was read."""
    data = await uploaded_bytes(request)
    table = await run_in_threadpool(read_table, data, options, limits=service.upload_limits)
    return await run_in_threadpool(service.datasets.add, table)


@router.get("")
def list_datasets(service: Context, limit: Limit = PAGE_SIZE, after: After = None) -> Page[Dataset]:
    return service.datasets.page(limit, after)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, service: Context) -> Dataset:
    return service.datasets.get(dataset_id)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: Context) -> None:
    """Refused while an unfinished job needs it. Its models are not affected."""
    service.jobs.refuse_if_needed(dataset_id)
    service.datasets.delete(dataset_id)
