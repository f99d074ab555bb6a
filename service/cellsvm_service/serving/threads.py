"""Where a prediction runs. Each kind of work has threads of its own, so none waits behind uploads."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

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


_BATCHES = ThreadPoolExecutor(usable_cores() + 2, "batch", _give_way)
SMALL_WORK = ThreadPoolExecutor(32, "small")  # it may wait for cells in the store
LOOKUPS = ThreadPoolExecutor(16, "lookup")
LOADS = ThreadPoolExecutor(4, "load")  # each may fill the model cache


async def run_on(threads: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)


def is_quick(model: Model, rows: int) -> bool:
    """Whether the event loop itself may predict."""
    return rows * model.work_per_row <= QUICK_WORK and model.is_in_memory


async def in_thread(work: Callable[[], Result], body: bytes) -> Result:
    # A small body that is not text may be packed, and so become a large batch.
    is_small = len(body) <= SMALL_BODY_BYTES and (body.startswith(b"{") or body.isascii())
    return await run_on(SMALL_WORK if is_small else _BATCHES, work)
