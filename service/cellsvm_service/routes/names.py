"""Model names, their versions and their aliases."""

from typing import Annotated

from fastapi import APIRouter, Path
from starlette.concurrency import run_in_threadpool

from cellsvm_schema.names import AliasName
from cellsvm_schema.resources import ModelInfo, Page
from cellsvm_schema.serving import Alias, AliasMove, NameInfo
from cellsvm_service.context import PAGE_SIZE, After, Context, Limit

router = APIRouter(tags=["names"])

ModelName = Annotated[str, Path(description="A model's name, without a version.")]


@router.get("/names")
def list_names(service: Context, limit: Limit = PAGE_SIZE, after: After = None) -> Page[NameInfo]:
    """The names that have a model, in alphabetical order."""
    return service.models.page_of_names(limit, after)


@router.get("/models/{name}/versions")
def list_versions(
    name: ModelName, service: Context, limit: Limit = PAGE_SIZE, after: After = None
) -> Page[ModelInfo]:
    return service.models.page_of_versions(name, limit, after)


@router.get("/models/{name}/aliases")
def list_aliases(name: ModelName, service: Context) -> Page[Alias]:
    """All on one page, in alphabetical order."""
    return service.models.aliases(name)


@router.put("/models/{name}/aliases/{alias}")
async def set_alias(name: ModelName, alias: AliasName, move: AliasMove, service: Context) -> Alias:
    """Make `name@alias` mean this version. Every API process follows within a second."""
    moved = await run_in_threadpool(service.models.set_alias, name, alias, move.version)
    service.cache.forget_refs()
    return moved


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
async def delete_alias(name: ModelName, alias: str, service: Context) -> None:
    """The version that it meant stays."""
    await run_in_threadpool(service.models.delete_alias, name, alias)
    service.cache.forget_refs()
