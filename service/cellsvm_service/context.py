"""What a route can reach, and the parameters that routes share."""

import asyncio
from typing import Annotated

from fastapi import Depends, Path, Query, Request

from cellsvm.table.limits import ReadLimits
from cellsvm_schema.resources import MAX_WAIT_SECONDS
from cellsvm_service.edge.admission import Admission
from cellsvm_service.job_watch import JobWatch
from cellsvm_service.serving.model_cache import ModelCache
from cellsvm_worker.settings import Settings
from cellsvm_worker.state import State

PAGE_SIZE = 100
EXPLANATIONS_AT_ONCE = 2  # each can hold a thread for seconds, and predictions need those threads
IMPORTS_AT_ONCE = 2  # each can hold a largest batch in memory


class Service(State):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        in_memory = min(settings.max_batch_size, settings.max_body_size)
        self.upload_limits = ReadLimits(settings.max_body_size, settings.max_rows, max_whole_bytes=in_memory)
        self.batch_limits = ReadLimits(in_memory, settings.max_batch_rows)
        self.admission = Admission(self, settings)
        self.cache = ModelCache(self.models, settings.model_cache_size)
        self.watch = JobWatch(self, on_new_model=self.cache.forget_refs)
        self.explaining = asyncio.Semaphore(EXPLANATIONS_AT_ONCE)
        self.importing = asyncio.Semaphore(IMPORTS_AT_ONCE)


async def service_of(request: Request) -> Service:
    service: Service = request.scope["app"].state["service"]
    return service


Context = Annotated[Service, Depends(service_of)]
Ref = Annotated[
    str, Path(description="A model's id, a name (its newest version), name@version or name@alias.")
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on one page.")]
After = Annotated[str | None, Query(description="The `next` of the page before.")]
Wait = Annotated[
    float,
    Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job to end before answering."),
]
