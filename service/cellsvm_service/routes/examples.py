"""Glimpses of a data set and of a model's inputs."""

from typing import Annotated

import pyarrow as pa
from fastapi import APIRouter, Query
from starlette.concurrency import run_in_threadpool

from cellsvm.analysis.example import example_of
from cellsvm.table.sparse import is_sparse
from cellsvm.table.spelling import text_of
from cellsvm_schema.resources import Example, FirstRows
from cellsvm_service.context import Context, Ref

LONGEST_CELL = 200

router = APIRouter()


@router.get("/datasets/{dataset_id}/rows", tags=["datasets"])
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


@router.get("/models/{ref}/example", tags=["models"])
async def get_example(ref: Ref, service: Context) -> Example:
    """A row that the model accepts, and its columns' categories. They come from the training table."""
    return await run_in_threadpool(example_of, (await service.cache.get(ref)).model.encoder)
