"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from starlette.types import ASGIApp

from cellsvm_schema.resources import API_PREFIX
from cellsvm_service.context import Service
from cellsvm_service.edge.middleware import EdgeMiddleware, FastPathMiddleware
from cellsvm_service.edge.problems import answer_errors_as_problems
from cellsvm_service.edge.repeats import refuse_repeats_in_body
from cellsvm_service.pages import add_pages
from cellsvm_service.reading.uploads import MOST_FORM_FILES
from cellsvm_service.routes import (
    analysis,
    datasets,
    health,
    inference,
    jobs,
    lifecycle,
    metrics,
    models,
    names,
    predictions,
    workers,
)
from cellsvm_service.specification import complete
from cellsvm_worker.monitoring.metrics import sharing_timings
from cellsvm_worker.periodic import every
from cellsvm_worker.settings import Settings
from cellsvm_worker.sweeping import sweeping

RECONCILE_SECONDS = 1.0


class Api(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """Nothing may stand outside the guard."""
        return EdgeMiddleware(
            FastPathMiddleware(super().build_middleware_stack(), self), self, self.state.settings
        )

    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            complete(super().openapi(), self)
        return super().openapi()


def create_app(settings: Settings) -> Api:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service = app.state.service = Service(settings)
        service.watch.start_listening()
        with (
            every(RECONCILE_SECONDS, service.dispatch.reconcile),
            sweeping(service),
            service.traffic.shared(),
            sharing_timings(service.broker.redis),
        ):
            yield

    app = Api(
        title="cellsvm",
        summary="Send a raw table, get back a tuned kernel machine that is already being served.",
        version=version("cellsvm"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page loads its scripts from another site
        redoc_url=None,
        form_limits={"max_files": MOST_FORM_FILES, "max_part_size": 2**18},
        telemetry={"tracing": False, "metrics": False, "logs": False},  # even unused, it slows each request
        generate_unique_id_function=lambda route: route.name,
    )
    resources = (predictions, jobs, datasets, models, names, analysis, lifecycle, workers)
    for resource in resources:  # tried in order
        app.include_router(resource.router, prefix=API_PREFIX, dependencies=[Depends(refuse_repeats_in_body)])
    app.include_router(inference.router)
    app.include_router(health.router)
    app.include_router(metrics.router)
    add_pages(app)
    app.state.settings = settings
    answer_errors_as_problems(app)
    return app
