"""A matcher that is safe in the step loop: it has a budget, and never raises."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from grammar_cache.engines.matcher import Matcher
from grammar_cache.errors import (
    ConstraintTooComplex,
    InternalError,
    InvalidConstraint,
    RailbedError,
)

T = TypeVar("T")

# Unused budget is saved up to this many tokens' worth, since lazy engines pay for first masks.
_SAVED_TOKENS = 25


class MeteredMatcher:
    """After a fault it refuses every token, which makes vLLM end the sequence."""

    def __init__(self, make_matcher: Callable[[], Matcher], ms_per_token: float) -> None:
        self.fault: RailbedError | None = None
        try:
            self._matcher = make_matcher()
        except InvalidConstraint as error:
            self.fault = error
        except Exception as error:
            self.fault = InternalError.of(error)
        self._allowance_s = ms_per_token / 1e3
        self._balance_s = self._allowance_s * _SAVED_TOKENS
        self._spent_s = 0.0
        self._length = 0
        self._longest = 0

    @property
    def seconds_per_token(self) -> float:
        return self._spent_s / max(self._longest, 1)

    @property
    def has_slack(self) -> bool:
        """Return whether there is budget for drafting, which must never fail a sequence."""
        return self._balance_s > self._allowance_s * _SAVED_TOKENS * 0.8

    def accept(self, token: int) -> bool:
        if not self._call(False, lambda: self._matcher.accept(token)):
            return False
        self._length += 1
        if self._length > self._longest:  # A position earns once, however often drafts try it.
            self._longest = self._length
            saved = self._balance_s + self._allowance_s
            self._balance_s = min(saved, self._allowance_s * _SAVED_TOKENS)
        return True

    def rollback(self, count: int) -> None:
        if count:
            self._length -= count
            self._call(None, lambda: self._matcher.rollback(count))

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        self._call(None, lambda: self._matcher.fill_mask(row))
        if self.fault:
            row.fill(-1)  # The sampler needs some token, which is then refused.

    def can_stop(self) -> bool:
        return self._call(False, lambda: self._matcher.can_stop())

    def is_terminated(self) -> bool:
        return self._call(False, lambda: self._matcher.is_terminated())

    def forced_bytes(self) -> bytes:
        return self._call(b"", lambda: self._matcher.forced_bytes()) if self.has_slack else b""

    def _call(self, after_fault: T, call: Callable[[], T]) -> T:
        if self.fault:
            return after_fault
        # A busy machine is not the grammar's fault, so this is CPU time.
        began = time.thread_time()
        try:
            result = call()
        except RailbedError as error:
            self.fault = error
            return after_fault
        except Exception as error:
            self.fault = InternalError.of(error)
            return after_fault
        spent_s = time.thread_time() - began
        self._spent_s += spent_s
        self._balance_s -= spent_s
        if self._balance_s < 0:
            self.fault = ConstraintTooComplex(
                f"The grammar passed the mask budget of {self._allowance_s * 1e3:g} ms per token."
            )
        return result
