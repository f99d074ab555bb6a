"""The workers."""

from fastapi import APIRouter

from cellsvm_schema.resources import Page, Worker
from cellsvm_service.context import Context
from cellsvm_worker.scheduling import roster

router = APIRouter(prefix="/workers", tags=["workers"])


@router.get("")
def list_workers(service: Context) -> Page[Worker]:
    """Every worker that is connected, with its devices, on one page. A dead one drops out within 10 s."""
    return Page(items=roster.list_workers(service.broker.redis), next=None)
