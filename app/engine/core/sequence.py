"""One sequence's grammar state, behind vLLM's interface for it."""

from typing import Any

from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from app.engine.core.drafts.drafter import Drafter
from app.engine.core.forced_text import Speller
from app.engine.core.meter import MeteredMatcher
from app.engine.core.overruling import WatchedPositions
from app.handoff import Handle, Report
from grammar_cache.errors import Failure


class SequenceGrammar(StructuredOutputGrammar):
    def __init__(self, handle: Handle, matcher: MeteredMatcher, speller: Speller) -> None:
        self.handle = handle
        self.matcher = matcher
        self.watched = WatchedPositions(handle, speller.texts) if handle.listener else None
        self.tokens: list[int] = []
        self.watched_rows: set[int] = set()
        """These rows of the step's masks need all their logits. The scheduler empties it."""
        self._value_ends = speller.value_ends
        self.drafter: Drafter | None = None
        self.opening: list[int] = []
        """These tokens were jumped over before the first was sampled, and are not sent yet."""
        self.forward_passes = 0
        self.jumped_tokens = 0
        self.drafted_tokens = 0

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """Accept all of the tokens, or none."""
        count = self._accept_some(tokens)
        if count < len(tokens) and not self.matcher.is_terminated():
            self.matcher.rollback(count)
            return False
        self.tokens += tokens[:count]
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = self._accept_some(tokens)
        self.matcher.rollback(count)
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        del self.tokens[len(self.tokens) - num_tokens :]
        self.matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self.matcher.fill_mask(mask := bitmask.numpy()[batch_index])
        if self.handle.ends_value and not self.tokens and (mask & self._value_ends).any():
            mask &= self._value_ends
        if self.watched is not None:
            self.watched.note_mask(self.tokens, mask, self.matcher)
            if len(self.tokens) in self.watched:
                self.watched_rows.add(batch_index)

    def needs_a_pass(self, sampled: list[int], forced: bytes) -> bool:
        """Return whether the model must be asked before `forced` text follows these tokens."""
        tokens = [*self.tokens[-1:], *sampled]
        return self.watched is not None and self.watched.may_cut_value(tokens, forced)

    def is_terminated(self) -> bool:
        return self.matcher.is_terminated()

    def reset(self) -> None:
        self.rollback(len(self.tokens))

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
