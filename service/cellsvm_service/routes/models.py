"""Stored models."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from cellsvm_schema.report import Report
from cellsvm_schema.resources import ModelInfo, Page
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit, Ref

router = APIRouter(prefix="/models", tags=["models"])


class ModelFile(StreamingResponse):
    media_type = "application/octet-stream"


@router.get("")
def list_models(service: Context, limit: Limit = PAGE_SIZE, after: After = None) -> Page[ModelInfo]:
    return service.models.page(limit, after)


@router.get("/{ref}")
def get_model(ref: Ref, service: Context) -> ModelInfo:
    """What the model takes and gives, and how well it validated."""
    return service.models.resolve(ref)


@router.get("/{ref}/report")
async def get_report(ref: Ref, service: Context) -> Report:
    return (await service.cache.get(ref)).model.report


@router.get("/{ref}/file", response_class=ModelFile, status_code=200)
def download_model(ref: Ref, service: Context) -> ModelFile:
    """The file that `cellsvm.load` opens. It holds training rows, so it is as sensitive as its data."""
    info = service.models.resolve(ref)
    headers = {
        "Content-Disposition": f'attachment; filename="{info.name or info.id}.cellsvm"',
        "Content-Length": str(info.file_bytes),
    }
    return ModelFile(service.models.stream_file(info.id), headers=headers)


@router.delete("/{ref}", status_code=204)
async def delete_model(ref: Ref, service: Context) -> None:
    """Delete one model. Its name then means the newest version that is left."""
    service.cache.drop(await run_in_threadpool(service.models.delete, ref))
