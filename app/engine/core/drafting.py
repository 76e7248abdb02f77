"""The scheduler that proposes what a grammar makes likely as speculative drafts."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.outputs import DraftTokenIds
from vllm.v1.request import Request

from app.engine.core.scheduler import GrammarScheduler, grammar_of
from app.engine.drafts.drafter import Drafter, least_chance
from app.engine.drafts.habits import Habits
from app.engine.drafts.situation import Speller

logger = logging.getLogger("vllm.railbed")

T = TypeVar("T")


class DraftingScheduler(GrammarScheduler):
    dynamic_sd_lookup: list[int] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._speller = Speller(self.backend.engines)
        self._habits = Habits()
        # With a table of draft counts, vLLM stops padding new requests with dummy drafts.
        if self.dynamic_sd_lookup is None:
            self.dynamic_sd_lookup = [self.num_spec_tokens] * (self.max_num_running_reqs + 1)
        # Recurrent layers and KV transfer both assume that a prompt's step holds only the prompt.
        self._drafts_with_prompt = not self.has_mamba_layers and self.connector is None
        if self._drafts_with_prompt:
            self.num_lookahead_tokens = self.num_spec_tokens  # reserves their KV slots

    def update_draft_token_ids(self, draft_token_ids: DraftTokenIds) -> None:
        """After each step: our drafts, then the operator's where they agree with ours."""
        super().update_draft_token_ids(draft_token_ids)
        for request_id in draft_token_ids.req_ids:
            request = self.requests.get(request_id)
            if request is None or request.is_finished() or request.is_prefill_chunk:
                continue
            if not _can_verify_drafts(request):
                request.spec_token_ids = []
            elif (ours := self._draft(request)) != request.spec_token_ids[: len(ours)]:
                request.spec_token_ids = ours

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        if self._drafts_with_prompt:
            for request_id in scheduler_output.num_scheduled_tokens:
                self._draft_first_tokens(self.requests[request_id], scheduler_output)
        super()._update_after_schedule(scheduler_output)

    def _draft_first_tokens(self, request: Request, step: SchedulerOutput) -> None:
        """The step that ends a prompt can verify the opening of the answer too."""
        scheduled = step.num_scheduled_tokens[request.request_id]
        if (
            request.num_output_tokens
            or request.num_computed_tokens + scheduled != request.num_tokens
            or request.mm_features
            or request.sampling_params is None
            or request.sampling_params.skip_reading_prefix_cache  # it wants prompt logprobs
            or not _can_verify_drafts(request)
        ):
            return
        room = self.max_num_scheduled_tokens - step.total_num_scheduled_tokens
        if draft := self._draft(request)[:room]:
            step.scheduled_spec_decode_tokens[request.request_id] = draft
            step.num_scheduled_tokens[request.request_id] += len(draft)
            step.total_num_scheduled_tokens += len(draft)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        """Learn from the sampled tokens, and end the answer if the grammar leaves only one way."""
        rest = self._ask_drafter(request, lambda drafter: drafter.observe(new_token_ids))
        if rest is not None and (stop := self._stop_without_model(request)) is not None:
            ended = [*new_token_ids, *rest, stop]
            if len(ended) <= self._tokens_left(request):
                new_token_ids = ended
        return super()._update_request_with_output(request, new_token_ids, is_stale)

    def _stop_without_model(self, request: Request) -> int | None:
        """The end token, unless the client could tell our spelling from the model's sampling."""
        params, grammar = request.sampling_params, grammar_of(request)
        if (
            params is None
            or grammar is None
            or grammar.handle.exact_tokens
            or params.num_logprobs is not None
            or params.min_tokens
            or params.bad_words
            or params.allowed_token_ids
            or not params.all_stop_token_ids.issubset(self.setup.vocabulary.stop_tokens)
        ):
            return None
        return params.eos_token_id

    def _draft(self, request: Request) -> list[int]:
        limit = min(self.num_spec_tokens, self._tokens_left(request) - 1)
        threshold = least_chance(len(self.running), self.setup.step_cost_tokens)
        return self._ask_drafter(request, lambda drafter: drafter.propose(limit, threshold)) or []

    def _tokens_left(self, request: Request) -> int:
        budget = request.max_tokens - request.num_output_tokens
        return int(min(budget, self.max_model_len - request.num_tokens))

    def _ask_drafter(self, request: Request, ask: Callable[[Drafter], T]) -> T | None:
        grammar = grammar_of(request)
        if grammar is None or grammar.handle.prefix or request.sampling_params is None:
            return None
        if not grammar.matcher.has_slack:
            return None
        if self.structured_output_manager._get_constraint_bounds(request, ()).constraint_start:
            return None  # still reasoning
        try:
            if grammar.drafter is None:
                grammar.drafter = Drafter(
                    grammar.matcher,
                    self._speller,
                    self._habits.of(grammar.handle.key),
                    request.prompt_token_ids or [],
                    request.sampling_params.all_stop_token_ids,
                )
            return ask(grammar.drafter)
        except Exception:
            logger.exception("The drafter failed, so this step has no drafts.")
            return None


def _can_verify_drafts(request: Request) -> bool:
    params = request.sampling_params
    return not (
        params is None
        # vLLM does not apply these at drafted positions.
        or params.min_p
        or params.logit_bias
        or request.num_output_tokens < params.min_tokens
        # Drafts vary with load and history, and would shift the seeded random numbers.
        or (params.seed is not None and params.temperature > 0)
    )
