"""Data sets."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import pyarrow as pa
from anyio import from_thread
from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from cellsvm.table.sparse import is_sparse
from cellsvm.table.spelling import text_of
from cellsvm_schema.resources import Dataset, FirstRows, Page
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit
from cellsvm_service.edge.rules import takes_upload
from cellsvm_service.reading.forms import ReadFields
from cellsvm_service.reading.idempotency import Key, ticket_for
from cellsvm_service.reading.uploads import FILE_CONTENT, LONGEST_NAME, body_chunks, spooled, upload_of
from cellsvm_service.serving.answers import Download

LONGEST_CELL = 200  # that is shown of the first rows

router = APIRouter(prefix="/datasets", tags=["datasets"])


class DatasetQuery(ReadFields):
    name: Annotated[str, Field(max_length=LONGEST_NAME)] | None = None
    """What to call it. Unset: the name of the form's file."""


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": FILE_CONTENT}})
@takes_upload
async def create_dataset(
    request: Request, options: Annotated[DatasetQuery, Query()], service: Context, key: Key = None
) -> Dataset:
    """Store a table. The answer says how the file was read."""

    def store() -> Dataset:
        ticket = ticket_for(service.store, "dataset", key, options, file=file)
        name = options.name or getattr(request.state, "file_name", None)
        upload = upload_of(file, name, options, service.upload_limits)
        batches = upload.batches if key else _while_awaited(upload.batches, request)
        return service.datasets.upload(upload._replace(batches=batches), ticket)

    async with spooled(body_chunks(request), service.store) as file:
        return await run_in_threadpool(store)


def _while_awaited(batches: Iterable[pa.Table], request: Request) -> Iterator[pa.Table]:
    """A sender that has left cannot learn the id, unless it comes back with its Idempotency-Key."""
    for batch in batches:
        yield batch
        if from_thread.run(request.is_disconnected):
            raise ClientDisconnect


@router.get("")
def list_datasets(service: Context, limit: Limit = PAGE_SIZE, after: After = None) -> Page[Dataset]:
    return service.datasets.page(limit, after)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, service: Context) -> Dataset:
    return service.datasets.get(dataset_id)


@router.get("/{dataset_id}/rows")
def get_first_rows(
    dataset_id: str,
    service: Context,
    limit: Annotated[int, Query(ge=1, le=20, description="The most rows to give.")] = 5,
) -> FirstRows:
    """The first rows as text, to check how the file was read."""
    table = service.datasets.table(dataset_id, service.datasets.get(dataset_id).reading).read((0, limit))
    return FirstRows(rows=[list(row) for row in zip(*map(_texts, table.columns), strict=True)])


def _texts(column: pa.ChunkedArray) -> list[str | None]:
    if is_sparse(column.type):
        return [None] * len(column)
    return [text_of(cell)[:LONGEST_CELL] for cell in column.to_pylist()]


@router.get("/{dataset_id}/file", response_class=Download, status_code=200)
def download_dataset(dataset_id: str, service: Context) -> Download:
    """The table as it was read, in Parquet. A text file's cells stay as they were written."""
    return Download.of_file(f"{dataset_id}.parquet", *service.datasets.stream_file(dataset_id))


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: Context) -> None:
    """Refused while an unfinished job needs it. Its models are not affected."""
    service.datasets.delete(dataset_id, service.jobs.refuse_if_needed)
