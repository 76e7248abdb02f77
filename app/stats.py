"""The time and tokens that one request took, for its log line, its headers and the metrics."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field

from app.handoff import Report
from grammar_cache.service.client import Resolved

TOKEN_KINDS = ("prompt", "cached", "completion", "jumped", "drafted")


@dataclass
class RequestStats:
    """Only its methods write to the fields. Times are from `time.monotonic`."""

    grammar: Resolved | None = None
    grammar_ms: float | None = None
    waits: list[tuple[float, float]] = field(default_factory=list)
    """Each is the start and the end of one sequence's wait for the engine."""
    first_token_at: float | None = None
    check_ms: float | None = None
    tokens: Counter[str] = field(default_factory=Counter)
    forward_passes: int = 0
    ran_out_of_tokens: bool = False

    def record_grammar(self, grammar: Resolved, asked_at: float) -> None:
        self.grammar, self.grammar_ms = grammar, ms_since(asked_at)

    def record_wait(self, began: float, ended: float) -> None:
        self.waits.append((began, ended))

    @asynccontextmanager
    async def waiting_for(self, slot: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        """Hold the slot. The wait for it counts even if the client leaves first."""
        began = time.monotonic()
        async with AsyncExitStack() as held:
            try:
                await held.enter_async_context(slot)
            finally:
                self.record_wait(began, time.monotonic())
            yield

    @property
    def queue_ms(self) -> float:
        """Return for how long at least one sequence was waiting."""
        total = counted_until = 0.0
        for began, ended in sorted(self.waits):
            total += max(ended - max(began, counted_until), 0)
            counted_until = max(counted_until, ended)
        return total * 1e3

    def prepare_ms(self, arrived_at: float) -> float | None:
        """Return the time for the body, its images and its tokens, if it reached the engine."""
        if not self.waits:
            return None
        return max((min(self.waits)[0] - arrived_at) * 1e3 - (self.grammar_ms or 0), 0)

    def record_token(self, sampled_at: float) -> None:
        self.first_token_at = min(self.first_token_at or sampled_at, sampled_at)

    def record_prompt(self, tokens: int, cached: int = 0) -> None:
        self.tokens.update(prompt=tokens, cached=cached)

    def record_completion(self, tokens: int, *, ran_out: bool = False) -> None:
        self.tokens["completion"] += tokens
        self.ran_out_of_tokens |= ran_out

    def record_report(self, report: Report) -> None:
        self.forward_passes += report.forward_passes
        self.tokens.update(jumped=report.jumped_tokens, drafted=report.drafted_tokens)

    @contextmanager
    def timing_check(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.check_ms = (self.check_ms or 0) + ms_since(began)


def ms_since(began: float) -> float:
    return (time.monotonic() - began) * 1e3
