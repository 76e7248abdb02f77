"""Sharing the engine's sequences, its KV cache and each step's tokens between callers.

vLLM takes requests in the order of its two lists, and preempts from the end of the running one.
So we sort the lists before each step, and leave the rest to it.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakSet

from vllm.v1.core.sched.request_queue import SchedulingPolicy
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from app.handoff import CALLER_ARGUMENT

# A request gives way only to one with less than half its share, so that two never swap back.
_LEAD_TO_PREEMPT = 2
_LEAST_CHUNK_TOKENS = 32

_Caller = tuple[str, bool]


class _Rank(NamedTuple):
    is_low_priority: bool
    share: float
    """The caller's earlier requests take this much of the sequences or, if more, of the cache."""
    arrival: float

    def gives_way_to(self, other: "_Rank") -> bool:
        """A caller's first request never gives way, so every caller makes progress."""
        lead = other.is_low_priority, _LEAD_TO_PREEMPT * other.share
        return self.share > 0 and (self.is_low_priority, self.share) > lead


class Turns:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._cache = scheduler, scheduler.kv_cache_manager
        self._were_given_room: WeakSet[Request] = WeakSet()

    @contextmanager
    def next_step(self) -> Iterator[None]:
        """Schedule the step inside this block. A caller who is alone gets all of it."""
        scheduler, config = self._scheduler, self._scheduler.scheduler_config
        is_shared = len(set(map(_caller, scheduler.requests.values()))) > 1
        if not is_shared or scheduler.policy != SchedulingPolicy.FCFS:
            yield
            return
        ranks = self._ranks()
        scheduler.running.sort(key=ranks.__getitem__)
        waiting = sorted(scheduler.waiting, key=ranks.__getitem__)
        chunk = self._chunk_tokens(waiting)
        admitted = list(self._admit(waiting, ranks, chunk))
        left_out = set(scheduler.waiting).difference(admitted)
        scheduler.waiting.clear()
        scheduler.waiting.extend(admitted)
        usual = config.long_prefill_token_threshold
        if config.enable_chunked_prefill and not config.disable_chunked_mm_input:
            config.long_prefill_token_threshold = min(usual or chunk, chunk)
        try:
            yield
        finally:
            config.long_prefill_token_threshold = usual
            scheduler.waiting.extend(sorted(left_out, key=ranks.__getitem__))

    def _ranks(self) -> dict[Request, _Rank]:
        scheduler, ranks = self._scheduler, {}
        cache_tokens = len(self._cache.block_pool.blocks) * scheduler.block_size
        sequences, tokens = Counter[_Caller](), Counter[_Caller]()
        for queue in (scheduler.running, scheduler.waiting):
            for request in sorted(queue, key=lambda each: each.arrival_time):
                caller = _, is_low_priority = _caller(request)
                shares = sequences[caller] / self._slots, tokens[caller] / cache_tokens
                ranks[request] = _Rank(is_low_priority, max(shares), request.arrival_time)
                sequences[caller] += 1
                tokens[caller] += request.num_tokens
        return ranks

    def _chunk_tokens(self, waiting: list[Request]) -> int:
        """A caller gets less than two chunks of prompt in a step, so those of all callers fit.
        A short step also keeps the others' answers coming."""
        scheduler = self._scheduler
        prefilling = (request for request in scheduler.running if request.is_prefill_chunk)
        callers = len({*map(_caller, prefilling), *map(_caller, waiting)})
        least = max(_LEAST_CHUNK_TOKENS, 2 * getattr(scheduler, "prefill_chunk_alignment", 1))
        return int(max(scheduler.max_num_scheduled_tokens // (2 * max(callers, 2)), least))

    def _admit(
        self, waiting: list[Request], ranks: dict[Request, _Rank], chunk: int
    ) -> Iterator[Request]:
        """Yield the waiting requests that may start, and preempt where they are owed room."""
        scheduler, running = self._scheduler, self._scheduler.running
        spent = Counter[_Caller]()
        for request in (request for request in running if request.is_prefill_chunk):
            if spent[_caller(request)] >= chunk:
                request.next_decode_eligible_step = scheduler.current_step + 2
            spent[_caller(request)] += request.num_tokens - request.num_computed_tokens
        # The running requests take their blocks for the step first.
        starting, blocks = 0, 2 * chunk // scheduler.block_size + len(running)

        def fits() -> bool:
            free = self._cache.block_pool.get_num_free_blocks()
            return len(running) + starting <= self._slots and blocks <= free

        for request in waiting:
            if _waits_for_grammar(request):
                yield request
            elif spent[_caller(request)] < chunk and len(running) + starting <= self._slots:
                starting, blocks = starting + 1, blocks + self._blocks_for(request)
                if request not in self._were_given_room:
                    while (
                        running and ranks[running[-1]].gives_way_to(ranks[request]) and not fits()
                    ):
                        scheduler._preempt_request(running.pop(), time.monotonic())
                        # If something else keeps it waiting, it must not preempt at every step.
                        self._were_given_room.add(request)
                _, cached, _ = self._cache.get_computed_blocks(request)
                spent[_caller(request)] += request.num_tokens - cached
                yield request

    @property
    def _slots(self) -> int:
        return int(self._scheduler.max_num_active_reqs)

    def _blocks_for(self, request: Request) -> int:
        tokens = request.num_tokens + self._scheduler.num_lookahead_tokens
        blocks: int = self._cache.coordinator.get_num_blocks_to_allocate(
            request_id=request.request_id,
            num_tokens=tokens,
            new_computed_blocks=self._cache.empty_kv_cache_blocks.blocks,
            num_encoder_tokens=0,
            total_computed_tokens=0,
            num_local_computed_tokens=0,
            num_tokens_main_model=tokens,
            apply_admission_cap=True,
        )
        return blocks


def _caller(request: Request) -> _Caller:
    """A caller's low-priority requests count as those of another caller."""
    extra = request.sampling_params and request.sampling_params.extra_args
    name, is_low_priority = (extra or {}).get(CALLER_ARGUMENT, ("", False))
    return name, is_low_priority


def _waits_for_grammar(request: Request) -> bool:
    structured = request.structured_output_request
    return structured is not None and structured.grammar is None
