"""Running one sequence in its caller's turn, and recording how long it waited."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from copy import copy
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from vllm.outputs import RequestOutput
from vllm.sampling_params import SamplingParams
from vllm.v1.engine import EngineCoreEvent, EngineCoreEventType
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.metrics.stats import RequestStateStats

from app.callers.caller import Caller
from app.callers.slots import EngineSlots
from app.handoff import CALLER_ARGUMENT
from app.stats import RequestStats


@dataclass(eq=False, repr=False)
class _StatsWithEvents(RequestStateStats):
    """vLLM's own count a request's preemptions, and drop their times."""

    events: list[EngineCoreEvent] = field(default_factory=list)


class TurnTaker:
    def __init__(self, llm: AsyncLLM) -> None:
        self.slots = EngineSlots(llm.vllm_config.scheduler_config.max_num_seqs)
        self._generate = llm.generate
        self._states = (processor := llm.output_processor).request_states
        self._process, processor.process_outputs = processor.process_outputs, self._keep_events

    async def generate(
        self,
        caller: Caller,
        stats: RequestStats,
        prompt: Any,
        params: SamplingParams,
        request_id: str,
        **options: Any,
    ) -> AsyncGenerator[RequestOutput, None]:
        """Take the place of vLLM's `generate`, for parameters whose `n` is 1."""
        params, named = copy(params), {CALLER_ARGUMENT: (caller.name, caller.is_low_priority)}
        params.extra_args = (params.extra_args or {}) | named
        outputs, metrics = self._generate(prompt, params, request_id, **options), None
        async with stats.waiting_for(self.slots.hold(caller)), aclosing(outputs):
            sent_at = time.monotonic()
            try:
                async for output in outputs:
                    # Outside a stream only vLLM's metrics, if they are on, see the first token.
                    metrics = output.metrics
                    stats.record_token(metrics.first_token_ts if metrics else time.monotonic())
                    yield output
            finally:
                for before, event in pairwise(getattr(metrics, "events", ())):
                    if event.type == EngineCoreEventType.SCHEDULED:
                        is_first = before.type == EngineCoreEventType.QUEUED
                        stats.record_wait(
                            sent_at if is_first else before.timestamp, event.timestamp
                        )

    def _keep_events(self, outputs: list[Any], *args: Any, **kwargs: Any) -> Any:
        for output in outputs:
            if output.events and (state := self._states.get(output.request_id)) and state.stats:
                if not isinstance(state.stats, _StatsWithEvents):
                    state.stats = _StatsWithEvents(**asdict(state.stats))
                state.stats.events += output.events
        return self._process(outputs, *args, **kwargs)
