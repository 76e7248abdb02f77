"""The base of the schedulers for drafts and for jumps."""

import time
from collections import deque
from typing import Any

from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request

from app.engine.core.costs import StepCosts
from app.engine.core.scheduler import GrammarScheduler, grammar_of
from app.engine.core.sequence import SequenceGrammar

_MAX_OPENING_TOKENS = 16


class ForcedTextScheduler(GrammarScheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.speller = self.backend.speller
        self.costs = StepCosts(self.setup.step_cost_tokens)
        self._scheduled_at: deque[float] = deque()
        self._last_output_at = 0.0
        # KV transfer assumes that a prompt's step holds only the prompt.
        self._opening_tokens = _MAX_OPENING_TOKENS if self.connector is None else 0
        self.num_lookahead_tokens += self._opening_tokens  # This reserves an opening's KV slots.

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        super()._update_after_schedule(scheduler_output)
        if scheduler_output.total_num_scheduled_tokens:
            self._scheduled_at.append(time.perf_counter())

    def update_from_output(
        self, scheduler_output: SchedulerOutput, model_runner_output: Any
    ) -> Any:
        outputs = super().update_from_output(scheduler_output, model_runner_output)
        if tokens := scheduler_output.total_num_scheduled_tokens:
            # Under async scheduling a step waits for the one before it.
            began = max(self._scheduled_at.popleft(), self._last_output_at)
            self._last_output_at = time.perf_counter()
            sequences = len(scheduler_output.num_scheduled_tokens)
            self.costs.record(self._last_output_at - began, tokens, sequences)
        return outputs

    def step_cost_tokens(self) -> float | None:
        return self.costs.prices.step

    def guiding_grammar(self, request: Request) -> SequenceGrammar | None:
        """Return the grammar if it masks the next token and has budget to look ahead."""
        grammar = grammar_of(request)
        if grammar is None or not grammar.matcher.has_slack:
            return None
        bounds = self.structured_output_manager._get_constraint_bounds(request, ())
        return None if bounds.constraint_start else grammar  # The model may still be reasoning.

    def room_for_opening(self, request: Request, step: SchedulerOutput) -> int:
        """Return how many tokens of the answer can join this step, if it ends the prompt."""
        computed = request.num_computed_tokens + step.num_scheduled_tokens[request.request_id]
        if request.num_output_tokens or computed != request.num_tokens:
            return 0
        if request.sampling_params.prompt_logprobs is not None:
            return 0  # The workers would take the opening for a part of such a prompt.
        room = self.max_num_scheduled_tokens - step.total_num_scheduled_tokens
        if self.has_mamba_layers:  # A block's state must be that at its end, so no step crosses it.
            room = min(room, -computed % self.cache_config.mamba_block_size)
        return int(min(room, self._opening_tokens, self.tokens_left(request) - 1))

    def end_token(self, request: Request, grammar: SequenceGrammar) -> int | None:
        """Return the token with which we may end an answer whose rest is forced."""
        params = request.sampling_params
        if (
            needs_models_tokens(request, grammar)
            or params.min_tokens
            or not params.all_stop_token_ids.issubset(self.setup.vocabulary.stop_tokens)
        ):
            return None
        token: int | None = params.eos_token_id
        return token

    def tokens_left(self, request: Request) -> int:
        budget = request.max_tokens - request.num_output_tokens
        return int(min(budget, self.max_model_len - request.num_tokens))


def needs_models_tokens(request: Request, grammar: SequenceGrammar) -> bool:
    """Return whether the client could tell our tokens for a text from the model's own."""
    params = request.sampling_params
    return bool(
        grammar.handle.exact_tokens
        or params.num_logprobs is not None
        or params.bad_words
        or params.allowed_token_ids
    )


def is_seeded(request: Request) -> bool:
    """Drafts and jumps vary with the load, and would shift such a request's random numbers."""
    params = request.sampling_params
    return bool(params.seed is not None and params.temperature > 0)


def lengthen(step: SchedulerOutput, request: Request, tokens: int) -> None:
    step.num_scheduled_tokens[request.request_id] += tokens
    step.total_num_scheduled_tokens += tokens
