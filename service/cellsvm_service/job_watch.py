"""Follows jobs for the requests that wait on them. News from Redis wakes them; the store tells the truth."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from redis import RedisError
from starlette.concurrency import run_in_threadpool

from cellsvm_schema.resources import Job
from cellsvm_worker.state import State

POLL_SECONDS = 1.0  # news is lost while Redis restarts


class JobWatch:
    def __init__(self, state: State, on_new_model: Callable[[], None]) -> None:
        self._state = state
        self._on_new_model = on_new_model
        self._waiters: dict[asyncio.Event, str] = {}
        self._is_closing = False

    def start_listening(self) -> None:
        loop = asyncio.get_running_loop()

        def listen() -> None:
            while True:
                with suppress(RedisError):
                    for job_id in self._state.broker.news():
                        if not self._is_closing:
                            loop.call_soon_threadsafe(self._wake, job_id)
                time.sleep(POLL_SECONDS)

        threading.Thread(target=listen, daemon=True).start()

    def release_waiters(self) -> None:
        """End every wait, so that the server can stop."""
        self._is_closing = True
        for news in self._waiters:
            news.set()

    async def follow(self, job_id: str, seconds: float = float("inf")) -> AsyncIterator[Job]:
        """The job now, and after each change, until it ends or the time is up."""
        deadline = time.monotonic() + seconds
        news = asyncio.Event()
        self._waiters[news] = job_id
        previous = None
        try:
            while True:
                news.clear()
                job = await run_in_threadpool(self._state.jobs.get, job_id)
                if job.model and job.kind == "train":
                    self._on_new_model()  # whoever learns of a model here finds it under its name
                if job != previous:
                    yield job
                previous = job
                if job.finished or self._is_closing or (left := deadline - time.monotonic()) <= 0:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), min(left, POLL_SECONDS))
        finally:
            del self._waiters[news]

    async def wait(self, job_id: str, seconds: float) -> Job:
        return [job async for job in self.follow(job_id, seconds)][-1]

    def _wake(self, job_id: str) -> None:
        for news, awaited in self._waiters.items():
            if awaited == job_id:
                news.set()
