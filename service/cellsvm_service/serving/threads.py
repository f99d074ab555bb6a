"""Where a prediction runs: on the event loop, on a thread for small work, or on one for batches."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from cellsvm.core.resources import usable_cores
from cellsvm.model import Model

Result = TypeVar("Result")

# Within both limits the work takes about as long as handing it to a thread would.
SMALL_BODY_BYTES = 2**14
QUICK_WORK = 2**22
BATCH_NICENESS = 5  # between the event loop and a local worker


def _give_way() -> None:
    """Only on Linux is niceness a thread's own. The threads that it starts inherit it."""
    if sys.platform == "linux":
        os.nice(BATCH_NICENESS)


# Batches queue for threads of their own, so a small request never waits for one.
_batches = ThreadPoolExecutor(usable_cores() + 2, "batch", _give_way)


def is_quick(model: Model, rows: int) -> bool:
    """Whether the event loop itself may predict."""
    return rows * model.work_per_row <= QUICK_WORK and model.is_in_memory


async def in_thread(work: Callable[[], Result], body: bytes) -> Result:
    # A small body that is not text may be packed, and so become a large batch.
    if len(body) <= SMALL_BODY_BYTES and (body.startswith(b"{") or body.isascii()):
        return await run_in_threadpool(work)
    return await asyncio.get_running_loop().run_in_executor(_batches, work)
