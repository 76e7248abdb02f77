"""Retries: which failures get them, after how long, and how often."""

import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from app.bulk.errors import Unanswered

TRIES_AFTER_FAULTS = 3
_back_off = wait_random_exponential(min=0.5, max=30)


class Unavailable(Unanswered):
    """The server is busy or down, and the request is not to blame."""

    def __init__(self, message: str, retry_after: str = "") -> None:
        super().__init__(message)
        self.retry_after_s = seconds_until(retry_after)


class Fault(Unanswered):
    """The request may be the cause, so it gets only a few tries."""


def seconds_until(retry_after: str) -> float:
    """Read a `Retry-After` header, which is a number of seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0


def patiently(patience_s: Callable[[], float], on_wait: Callable[[str], None]) -> AsyncRetrying:
    """Return the retry policy for one request."""
    faults = 0

    def wait(state: RetryCallState) -> float:
        error = _error_of(state)
        # The jitter keeps requests that were refused together from retrying together.
        return _back_off(state) + (error.retry_after_s if isinstance(error, Unavailable) else 0)

    def stop(state: RetryCallState) -> bool:
        nonlocal faults
        if isinstance(_error_of(state), Fault):
            faults += 1
            return faults == TRIES_AFTER_FAULTS
        return (state.seconds_since_start or 0) + state.upcoming_sleep > patience_s()

    return AsyncRetrying(
        retry=retry_if_exception_type((Unavailable, Fault)),
        wait=wait,
        stop=stop,
        before_sleep=lambda state: on_wait(str(_error_of(state))),
        reraise=True,
    )


def _error_of(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
