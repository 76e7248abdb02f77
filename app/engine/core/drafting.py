"""The schedulers that propose likely text as speculative drafts."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request

from app.engine.core.drafts.drafter import Drafter
from app.engine.core.drafts.move_counts import MoveCounts
from app.engine.core.drafts.repeats import RepeatDrafter
from app.engine.core.forcing import is_seeded, lengthen
from app.engine.core.jumping import JumpingScheduler

logger = logging.getLogger("vllm.railbed")

T = TypeVar("T")

# A request that sits out every other step gains only if a step gives it two tokens or more.
_HIT_RATE_WORTH_WAITING = 0.5
# A step that does not overlap the one before it is slower for all, so a few requests get none.
_SHARE_WORTH_STALLING = 0.25


class DraftingScheduler(JumpingScheduler):
    """Where the engine jumps too, it does so only over more text than a draft could cover."""

    dynamic_sd_lookup: list[int] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._move_counts = MoveCounts()
        self._repeats: WeakKeyDictionary[Request, RepeatDrafter] = WeakKeyDictionary()
        # With a table of draft counts, vLLM stops padding new requests with dummy drafts.
        if self.dynamic_sd_lookup is None:
            self.dynamic_sd_lookup = [self.num_spec_tokens] * (self.max_num_running_reqs + 1)

    def _prepare(self, request: Request) -> None:
        """Propose our drafts, and keep the operator's where they extend ours."""
        super()._prepare(request)
        if request.is_prefill_chunk or request.num_in_flight_tokens:
            return
        limit = min(self.num_spec_tokens, self.tokens_left(request) - 1)
        # Recurrent state cannot be wound back in a step that computes a jump.
        has_jumped = request.request_id in self._ahead_of_workers
        if not _can_verify_drafts(request) or (has_jumped and self.has_mamba_layers):
            request.spec_token_ids = []
        elif not request.use_structured_output:
            request.spec_token_ids = request.spec_token_ids or self._repeat(request, limit)
        elif (ours := self._draft(request, limit)) != request.spec_token_ids[: len(ours)]:
            request.spec_token_ids = ours

    def _add_opening(self, request: Request, step: SchedulerOutput, room: int) -> None:
        """The step that ends a prompt can verify drafts too, unless it has recurrent state."""
        if self.has_mamba_layers:
            super()._add_opening(request, step, room)
        elif _can_verify_drafts(request) and (
            draft := self._draft(request, min(room, self.num_spec_tokens))
        ):
            step.scheduled_spec_decode_tokens[request.request_id] = draft
            lengthen(step, request, len(draft))

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        grammar = self.guiding_grammar(request)
        tokens, stopped = super()._update_request_with_output(request, new_token_ids, is_stale)
        if repeats := self._repeats.get(request):
            repeats.observe(tokens)
        if grammar:
            grammar.drafted_tokens += len(new_token_ids) - 1
            self._ask_drafter(request, lambda drafter: drafter.observe(tokens))
        return tokens, stopped

    def _drafts_per_step(self, request: Request) -> int:
        return super()._drafts_per_step(request) if _can_verify_drafts(request) else 0

    def _draft(self, request: Request, limit: int) -> list[int]:
        share = self.costs.step_share(len(self.running))
        draft = self._ask_drafter(request, lambda drafter: drafter.propose(limit, share)) or []
        grammar = self.guiding_grammar(request)
        if grammar and self.end_token(request, grammar) is not None:
            # The answer will end without the model once it has sampled such a token.
            while draft and self._forced_after(request, grammar, draft).ends_answer:
                draft.pop()
        return draft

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


class AsyncDraftingScheduler(DraftingScheduler, AsyncScheduler):
    """A draft continues the last sampled token, which async scheduling does not wait for. So a
    request whose drafts pay waits for its step in flight, and all other requests overlap."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._not_worth_waiting: WeakSet[Request] = WeakSet()

    def should_schedule(self) -> bool:
        waiting = sum(map(self._waits_for_its_step, self.running))
        is_stalled = waiting > 0 and waiting >= _SHARE_WORTH_STALLING * len(self.running)
        return not is_stalled and super().should_schedule()

    def _prepare(self, request: Request) -> None:
        super()._prepare(request)
        if self._waits_for_its_step(request):
            request.next_decode_eligible_step = self.current_step + 2

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        super()._update_after_schedule(scheduler_output)
        scheduler_output.has_structured_output_spec_decode = False

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        kept = super()._update_request_with_output(request, new_token_ids, is_stale)
        hit_rate = self._ask_drafter(request, lambda drafter: drafter.hit_rate)
        if hit_rate is not None and not is_stale:
            saved_passes = sum(hit_rate**at for at in range(1, self.num_spec_tokens + 1))
            pays = hit_rate >= _HIT_RATE_WORTH_WAITING and self.costs.weigh_jump(
                saved_passes, len(self.running)
            )
            (self._not_worth_waiting.discard if pays else self._not_worth_waiting.add)(request)
        return kept

    def _drafts_per_step(self, request: Request) -> int:
        return 0 if request in self._not_worth_waiting else super()._drafts_per_step(request)

    def _waits_for_its_step(self, request: Request) -> bool:
        return bool(
            request.num_output_placeholders
            and self._drafts_per_step(request)
            and self.guiding_grammar(request)
        )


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
