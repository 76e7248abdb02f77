"""The schedulers that append forced text themselves, to be computed like a piece of prompt."""

from dataclasses import replace
from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import NewRequestData, SchedulerOutput
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.request import Request

from app.engine.core.forced_text import MAX_FORCED_TOKENS, ForcedRun, trying
from app.engine.core.forcing import ForcedTextScheduler, is_seeded, lengthen, needs_models_tokens
from app.engine.core.scheduler import grammar_of
from app.engine.core.sequence import SequenceGrammar

_LISTS_BY_REQUEST = (
    "req_ids",
    "new_token_ids",
    "new_block_ids",
    "num_computed_tokens",
    "num_output_tokens",
)


class JumpingScheduler(ForcedTextScheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._ahead_of_workers: set[str] = set()

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        for request in self.running:
            self._prepare(request)
        return super().schedule(*args, **kwargs)

    def _prepare(self, request: Request) -> None:
        if request.request_id in self._ahead_of_workers:
            request.spec_token_ids = []  # They were proposed for the place before the jump.

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        for request_id in scheduler_output.num_scheduled_tokens:
            request = self.requests[request_id]
            if (room := self.room_for_opening(request, scheduler_output)) > 0:
                self._add_opening(request, scheduler_output, room)
        if jumped := self._ahead_of_workers.intersection(scheduler_output.num_scheduled_tokens):
            self._ahead_of_workers -= jumped
            self._send_again(jumped, scheduler_output)
        super()._update_after_schedule(scheduler_output)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        """Return the tokens that vLLM then gives to the grammar and to the client."""
        sampled, stopped = super()._update_request_with_output(request, new_token_ids, is_stale)
        if (grammar := grammar_of(request)) is None:
            return sampled, stopped
        jump: list[int] = []
        if not (stopped or is_stale) and self.guiding_grammar(request):
            jump, stopped = self._jump(request, self._worthwhile_jump(request, grammar, sampled))
        opening, grammar.opening = grammar.opening, []
        grammar.rollback(len(opening))
        grammar.jumped_tokens += len(opening) + len(jump)
        return [*opening, *sampled, *jump], stopped

    def _free_request(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        self._ahead_of_workers.discard(request.request_id)
        return super()._free_request(request, *args, **kwargs)

    def _may_jump(self, request: Request, grammar: SequenceGrammar) -> bool:
        params = request.sampling_params
        return self.setup.jumps and not (
            needs_models_tokens(request, grammar)
            or is_seeded(request)
            or params.logit_bias
            # The workers would lose these when they get the request again.
            or params.prompt_logprobs is not None
            or params.thinking_token_budget is not None
            or request.prompt_embeds is not None
        )

    def _state_survives_resending(self, request: Request, sampled: list[int]) -> bool:
        """Speculation leaves a recurrent state for each draft. A worker that gets the request
        again reads the first of them, in the block of the last computed token."""
        if not (self.has_mamba_layers and self.num_spec_tokens):
            return True
        in_flight, block = request.num_in_flight_tokens, self.cache_config.mamba_block_size
        if len(sampled) > 1 and not in_flight:
            return False
        # Until a dropped step returns, vLLM takes its drafts off the tokens whose state it caches.
        if in_flight > request.num_output_tokens:
            return False
        computed = min(request.num_computed_tokens, request.num_tokens)
        return bool((computed - 1) // block == (computed + self.num_spec_tokens) // block)

    def _drafts_per_step(self, request: Request) -> int:
        return int(self.num_spec_tokens)

    def _add_opening(self, request: Request, step: SchedulerOutput, room: int) -> None:
        """The opening is computed in the prompt's last step, and is sent with the first token."""
        grammar = self.guiding_grammar(request)
        if grammar is None or not self._may_jump(request, grammar):
            return
        stop_tokens = request.sampling_params.all_stop_token_ids
        opening = self.speller.forced_run(grammar.matcher, stop_tokens, room).tokens
        opening = grammar.watched.safe_part(opening) if grammar.watched else opening
        if opening and grammar.accept_tokens(request.request_id, opening):
            grammar.opening = opening
            request.append_output_token_ids(opening)
            lengthen(step, request, len(opening))
            self._ahead_of_workers.add(request.request_id)

    def _forced_after(
        self, request: Request, grammar: SequenceGrammar, tokens: list[int]
    ) -> ForcedRun:
        """Return the text that can follow these tokens without a pass."""
        with trying(grammar.matcher) as trial:
            is_valid = all(map(trial.accept, tokens))
            if not is_valid or grammar.needs_a_pass(tokens, grammar.matcher.forced_bytes()):
                return ForcedRun([], ends_answer=False)
            stop_tokens = request.sampling_params.all_stop_token_ids
            return self.speller.forced_run(grammar.matcher, stop_tokens, MAX_FORCED_TOKENS)

    def _worthwhile_jump(
        self, request: Request, grammar: SequenceGrammar, sampled: list[int]
    ) -> list[int]:
        run = self._forced_after(request, grammar, sampled)
        if run.ends_answer and (end := self.end_token(request, grammar)) is not None:
            return [*run.tokens, end]
        if not (
            self._may_jump(request, grammar) and self._state_survives_resending(request, sampled)
        ):
            return []
        tokens = grammar.watched.safe_part(run.tokens) if grammar.watched else run.tokens
        # Without the jump, drafts would cover forced text, and a step in flight would be of use.
        passes_without = (len(tokens) + 1) / (self._drafts_per_step(request) + 1)
        saved_passes = passes_without - 1 - bool(request.num_in_flight_tokens)
        pays = saved_passes > 0 and self.costs.weigh_jump(saved_passes, len(self.running))
        return tokens if pays else []

    def _jump(self, request: Request, tokens: list[int]) -> tuple[list[int], bool]:
        if not tokens:
            return [], False
        # A step in flight computes the last sampled token, which stands. What it samples does not.
        computed = min(request.num_computed_tokens, request.num_tokens)
        for count, token in enumerate(tokens, 1):
            request.append_output_token_ids(token)
            if check_stop(request, self.max_model_len):
                return tokens[:count], True
        request.num_computed_tokens = computed
        request.num_output_placeholders = 0
        request.num_output_placeholder_steps = 0
        request.num_stale_output_tokens = request.num_in_flight_tokens
        request.drop_stale_output = True
        self._ahead_of_workers.add(request.request_id)
        return tokens, False

    def _send_again(self, request_ids: set[str], step: SchedulerOutput) -> None:
        """Workers keep their own copy of a running request's tokens, and take others only with a
        new request. Its blocks and its computed tokens stay, as they do for streamed input."""
        cached = step.scheduled_cached_reqs
        kept = [at for at, request_id in enumerate(cached.req_ids) if request_id not in request_ids]
        lists = {name: getattr(cached, name) for name in _LISTS_BY_REQUEST}
        step.scheduled_cached_reqs = replace(
            cached, **{name: [items[at] for at in kept] for name, items in lists.items() if items}
        )
        new = [data for data in step.scheduled_new_reqs if data.req_id not in request_ids]
        for request_id in sorted(request_ids):
            request = self.requests[request_id]
            blocks = self.kv_cache_manager.get_block_ids(request_id)
            tokens = request.all_token_ids.copy()
            new.append(NewRequestData.from_request(request, blocks, tokens, self.model_uses_mrope))
        step.scheduled_new_reqs = new


class AsyncJumpingScheduler(JumpingScheduler, AsyncScheduler):
    """vLLM's async scheduling is the default on GPUs."""
