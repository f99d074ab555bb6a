"""How much may be submitted. The counts are in Redis and the store, so all API processes share them."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastapi import HTTPException
from redis import RedisError

from cellsvm_service.edge.rules import Rule
from cellsvm_worker.settings import Settings
from cellsvm_worker.state import State

SUBMISSIONS_KEY = "cellsvm:submissions"
PLACES_KEY = "cellsvm:places"
WINDOW_SECONDS = 60
PLACE_SECONDS = 60  # after which the place of a process that died is free again
FULL_QUEUE_RETRY_SECONDS = 10


class Admission:
    """While Redis is down it counts nothing, since a route that needs Redis refuses by itself."""

    def __init__(self, state: State, settings: Settings) -> None:
        self._redis = state.broker.redis
        self._ledger = state.ledger
        self._most_jobs = settings.max_queued_jobs
        self._most_submissions = settings.max_submissions

    def admit(self, rule: Rule) -> None:
        """Called before the body is read, so that a refusal costs no upload."""
        if rule.queues_job:
            self._refuse_if_full(others_arriving=0)
        with suppress(RedisError), self._redis.pipeline() as transaction:
            transaction.set(SUBMISSIONS_KEY, 0, ex=WINDOW_SECONDS, nx=True)
            transaction.incr(SUBMISSIONS_KEY)
            transaction.ttl(SUBMISSIONS_KEY)
            *_, count, seconds_left = transaction.execute()
            if count > self._most_submissions:
                raise _too_many(
                    f"More than {self._most_submissions:,} jobs and uploads came within a minute, which is "
                    "the limit. Wait, or raise --max-submissions.",
                    seconds_left + 1,
                )

    @contextmanager
    def place_in_queue(self) -> Iterator[None]:
        """Held while a job is checked and stored, so that a burst cannot overrun the limit."""
        token, now = secrets.token_hex(8), time.time()
        try:
            with suppress(RedisError), self._redis.pipeline() as transaction:
                transaction.zremrangebyscore(PLACES_KEY, 0, now - PLACE_SECONDS)
                transaction.zadd(PLACES_KEY, {token: now})
                transaction.zcard(PLACES_KEY)
                *_, arriving = transaction.execute()
                self._refuse_if_full(arriving - 1)
            yield
        finally:
            with suppress(RedisError):
                self._redis.zrem(PLACES_KEY, token)

    def _refuse_if_full(self, others_arriving: int) -> None:
        if len(self._ledger.open_ids()) + others_arriving >= self._most_jobs:
            raise _too_many(
                f"{self._most_jobs:,} jobs are queued or running, which is the limit. "
                "Wait for some, cancel some, or raise --max-queued-jobs.",
                FULL_QUEUE_RETRY_SECONDS,
            )


def _too_many(detail: str, retry_seconds: int) -> HTTPException:
    return HTTPException(429, detail, {"Retry-After": str(retry_seconds)})
