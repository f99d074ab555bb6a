"""Liveness and readiness."""

from fastapi import APIRouter, HTTPException

from cellsvm_schema.resources import Health
from cellsvm_service.context import Context
from cellsvm_service.edge.rules import open_to_all

router = APIRouter(tags=["health"])


@router.get("/healthz")
@open_to_all
async def check_alive() -> Health:
    """The API is answering, and can predict."""
    return Health(status="alive")


@router.get("/readyz")
@open_to_all
def check_ready(service: Context) -> Health:
    """A job sent now would be run: the store and Redis answer, and a warm worker is alive."""
    service.ledger.open_ids()
    if not service.broker.live_workers():
        raise HTTPException(503, "No worker is ready yet. Jobs are accepted, and wait for one.")
    return Health(status="ready")
