"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from cellsvm_schema.problem import MEDIA_TYPE, Problem
from cellsvm_schema.resources import API_PREFIX
from cellsvm_service.context import Service
from cellsvm_service.guard import Guard
from cellsvm_service.problems import answer_errors_as_problems
from cellsvm_service.routes import analysis, datasets, health, jobs, models, names, predictions
from cellsvm_worker.periodic import every
from cellsvm_worker.settings import Settings

RECONCILE_SECONDS = 1.0


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the guard and the error handler do for every route."""
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        document["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"apiKey": []}, {}]
        return document


def create_app(settings: Settings) -> Api:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service = app.state.service = Service(settings)
        service.store.sweep_drafts()
        service.watch.start_listening()
        with every(RECONCILE_SECONDS, service.jobs.reconcile):
            yield

    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    app = Api(
        title="cellsvm",
        summary="Send a raw table, get back a tuned kernel machine that is already being served.",
        version=version("cellsvm"),
        lifespan=lifespan,
        redoc_url=None,
        responses={"default": {"description": "An error. `detail` names the cause.", "content": problem}},
        generate_unique_id_function=lambda route: route.name,
    )
    for resource in (predictions, jobs, datasets, models, names, analysis):  # routes are tried in order
        app.include_router(resource.router, prefix=API_PREFIX)
    app.include_router(health.router)
    app.add_middleware(Guard, settings=settings)
    answer_errors_as_problems(app)
    return app
