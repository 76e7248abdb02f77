"""The time and tokens that one request took, for its log line, its headers and the metrics."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from app.handoff import Report
from grammar_cache.service.client import Resolved

TOKEN_KINDS = ("prompt", "cached", "completion", "jumped", "drafted")


@dataclass
class RequestStats:
    """Only its methods write to the fields. Times are from `time.monotonic`."""

    grammar: Resolved | None = None
    grammar_ms: float | None = None
    queue_ms: float = 0.0
    first_token_at: float | None = None
    check_ms: float | None = None
    tokens: Counter[str] = field(default_factory=Counter)
    forward_passes: int = 0
    ran_out_of_tokens: bool = False

    def record_grammar(self, grammar: Resolved, asked_at: float) -> None:
        self.grammar, self.grammar_ms = grammar, ms_since(asked_at)

    def record_first_output(self, metrics: Any, asked_at: float) -> None:
        """Prefer vLLM's metrics, if they are on: outside a stream only they see the first token."""
        scheduled_at = metrics.scheduled_ts if metrics else asked_at
        token_at = metrics.first_token_ts if metrics else time.monotonic()
        self.queue_ms = max(self.queue_ms, (scheduled_at - asked_at) * 1e3)
        self.first_token_at = self.first_token_at or token_at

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
