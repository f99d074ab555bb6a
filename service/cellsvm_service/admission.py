"""How much may be submitted. The counts are in Redis and the store, so all API processes share them."""

from contextlib import suppress

from fastapi import HTTPException
from redis import RedisError

from cellsvm_service.rules import Rule
from cellsvm_worker.settings import Settings
from cellsvm_worker.state import State

SUBMISSIONS_KEY = "cellsvm:submissions"
WINDOW_SECONDS = 60
FULL_QUEUE_RETRY_SECONDS = 10


def admit_submission(rule: Rule, state: State, settings: Settings) -> None:
    """Called before the body is read, so that a refusal costs no upload."""
    if rule.queues_job and len(state.ledger.open_ids()) >= settings.max_queued_jobs:
        raise _too_many(
            f"{settings.max_queued_jobs:,} jobs are queued or running, which is the limit. "
            "Wait for some, cancel some, or raise --max-queued-jobs.",
            FULL_QUEUE_RETRY_SECONDS,
        )
    with suppress(RedisError):  # a route that needs Redis refuses by itself
        count, seconds_left = _count_submission(state)
        if count > settings.max_submissions:
            raise _too_many(
                f"More than {settings.max_submissions:,} jobs and uploads came within a minute, which is "
                "the limit. Wait, or raise --max-submissions.",
                seconds_left,
            )


def _count_submission(state: State) -> tuple[int, int]:
    with state.broker.redis.pipeline() as transaction:
        transaction.set(SUBMISSIONS_KEY, 0, ex=WINDOW_SECONDS, nx=True)
        transaction.incr(SUBMISSIONS_KEY)
        transaction.ttl(SUBMISSIONS_KEY)
        _, count, seconds_left = transaction.execute()
    return count, seconds_left + 1


def _too_many(detail: str, retry_seconds: int) -> HTTPException:
    return HTTPException(429, detail, {"Retry-After": str(retry_seconds)})
