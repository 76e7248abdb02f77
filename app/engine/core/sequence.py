"""One sequence's grammar state, behind vLLM's interface for it."""

from typing import Any

from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from app.engine.core.meter import MeteredMatcher
from app.engine.drafts.drafter import Drafter
from app.engine.handoff import Handle, Report
from grammar_cache.errors import Failure


class SequenceGrammar(StructuredOutputGrammar):
    def __init__(self, handle: Handle, matcher: MeteredMatcher) -> None:
        self.handle = handle
        self.matcher = matcher
        self.drafter: Drafter | None = None
        self.opening: list[int] = []
        """Tokens that were jumped over before the first was sampled, and are not sent yet."""
        self.forward_passes = 0
        self.jumped_tokens = 0
        self.drafted_tokens = 0
        self._length = 0

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """Takes all of them or none."""
        count = self._accept_some(tokens)
        if count < len(tokens) and not self.matcher.is_terminated():
            self.matcher.rollback(count)
            return False
        self._length += count
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = self._accept_some(tokens)
        self.matcher.rollback(count)
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        self._length -= num_tokens
        self.matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self.matcher.fill_mask(bitmask.numpy()[batch_index])

    def is_terminated(self) -> bool:
        return self.matcher.is_terminated()

    def reset(self) -> None:
        self.rollback(self._length)

    def report(
        self, stop_reason: int | str | None, step_cost_tokens: float | None = None
    ) -> Report:
        fault = self.matcher.fault
        return Report(
            stop_reason,
            self.matcher.seconds_per_token,
            self.matcher.is_terminated(),
            Failure.of(fault) if fault else None,
            self.forward_passes,
            self.jumped_tokens,
            step_cost_tokens,
            self.drafted_tokens,
        )

    def _accept_some(self, tokens: list[int]) -> int:
        """After its end a matcher refuses every token."""
        refused = (at for at, token in enumerate(tokens) if not self.matcher.accept(token))
        return next(refused, len(tokens))
