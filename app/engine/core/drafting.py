"""The scheduler that proposes likely text as speculative drafts."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.outputs import DraftTokenIds
from vllm.v1.request import Request

from app.engine.core.drafts.drafter import Drafter
from app.engine.core.drafts.move_counts import MoveCounts
from app.engine.core.drafts.repeats import RepeatDrafter
from app.engine.core.forcing import ForcedTextScheduler, is_seeded, lengthen
from app.engine.core.scheduler import grammar_of

logger = logging.getLogger("vllm.railbed")

T = TypeVar("T")


class DraftingScheduler(ForcedTextScheduler):
    dynamic_sd_lookup: list[int] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._move_counts = MoveCounts()
        self._repeats: WeakKeyDictionary[Request, RepeatDrafter] = WeakKeyDictionary()
        # With a table of draft counts, vLLM stops padding new requests with dummy drafts.
        if self.dynamic_sd_lookup is None:
            self.dynamic_sd_lookup = [self.num_spec_tokens] * (self.max_num_running_reqs + 1)
        # KV transfer assumes that a prompt's step holds only the prompt.
        if self.connector is None:
            self.num_lookahead_tokens = self.num_spec_tokens  # This reserves an opening's KV slots.

    def update_draft_token_ids(self, draft_token_ids: DraftTokenIds) -> None:
        """Propose our drafts, and keep the operator's where they extend ours."""
        super().update_draft_token_ids(draft_token_ids)
        for request_id in draft_token_ids.req_ids:
            request = self.requests.get(request_id)
            if request is None or request.is_finished() or request.is_prefill_chunk:
                continue
            limit = min(self.num_spec_tokens, self.tokens_left(request) - 1)
            if not _can_verify_drafts(request):
                request.spec_token_ids = []
            elif not request.use_structured_output:
                request.spec_token_ids = request.spec_token_ids or self._repeat(request, limit)
            elif (ours := self._draft(request, limit)) != request.spec_token_ids[: len(ours)]:
                request.spec_token_ids = ours

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        """The step that ends a prompt can verify the opening of the answer too."""
        for request_id in scheduler_output.num_scheduled_tokens:
            request = self.requests[request_id]
            room = self.room_for_opening(request, scheduler_output)
            if room > 0 and _can_verify_drafts(request) and (draft := self._draft(request, room)):
                scheduler_output.scheduled_spec_decode_tokens[request_id] = draft
                lengthen(scheduler_output, request, len(draft))
        super()._update_after_schedule(scheduler_output)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        """Learn from the sampled tokens, and end the answer if the grammar leaves only one way."""
        if repeats := self._repeats.get(request):
            repeats.observe(new_token_ids)
        rest = self._ask_drafter(request, lambda drafter: drafter.observe(new_token_ids))
        grammar = grammar_of(request)
        forced = self.backend.engines.encoder.decode(rest or [])
        if rest is not None and grammar and not grammar.needs_a_pass(new_token_ids, forced):
            end = self.end_token(request, grammar)
            if end is not None and len(new_token_ids) + len(rest) < self.tokens_left(request):
                new_token_ids = [*new_token_ids, *rest, end]
        kept, stopped = super()._update_request_with_output(request, new_token_ids, is_stale)
        if grammar and kept:
            grammar.drafted_tokens += len(kept) - 1
        return kept, stopped

    def _draft(self, request: Request, limit: int) -> list[int]:
        share = self.costs.step_share(len(self.running))
        return self._ask_drafter(request, lambda drafter: drafter.propose(limit, share)) or []

    def _repeat(self, request: Request, limit: int) -> list[int]:
        if request not in self._repeats:
            self._repeats[request] = RepeatDrafter(self._move_counts, request.all_token_ids)
        return self._repeats[request].propose(limit, self.costs.step_share(len(self.running)))

    def _ask_drafter(self, request: Request, ask: Callable[[Drafter], T]) -> T | None:
        if (grammar := self.guiding_grammar(request)) is None:
            return None
        try:
            if grammar.drafter is None:
                grammar.drafter = Drafter(
                    grammar.matcher,
                    self.speller,
                    self._move_counts.of(grammar.handle.key),
                    request.prompt_token_ids or [],
                    request.sampling_params.all_stop_token_ids,
                    grammar.handle.prefix,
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
        or is_seeded(request)
    )
