"""Which failures pass, and how long to wait before the next attempt."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import httpx
from pydantic import ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from cellsvm_client.errors import ApiError, NotFound, Unreachable
from cellsvm_schema.problem import Problem

Result = TypeVar("Result")

PASSING_STATUSES = {408, 429, 502, 503, 504}
LONGEST_PAUSE_SECONDS = 65  # the service counts submissions by the minute
_backoff = wait_random_exponential(0.25, min=0.1, max=8)


def refusal(response: httpx.Response) -> ApiError:
    reason = f"{response.reason_phrase}, from something that is not cellsvm. Check the URL."
    with suppress(ValidationError):
        reason = Problem.model_validate_json(response.content).detail
    kind = NotFound if response.status_code == 404 else ApiError
    seconds = response.headers.get("Retry-After", "")
    return kind(response.status_code, reason, int(seconds) if seconds.isdecimal() else None)


def is_passing(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        return error.status in PASSING_STATUSES and (error.retry_after or 0) <= LONGEST_PAUSE_SECONDS
    # A request that stalled has had all the time that the caller allowed.
    return isinstance(error, Unreachable) and not isinstance(error.__cause__, httpx.ReadTimeout)


def retried(attempt: Callable[[], Result], retries: int) -> Result:
    stop = stop_after_attempt(1 + retries)
    return Retrying(stop=stop, wait=_pause, retry=retry_if_exception(is_passing), reraise=True)(attempt)


def _pause(state: RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return _backoff(state) + (asked or 0)
