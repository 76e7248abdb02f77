"""Running a prompt while its grammar compiles.

The prompt goes ahead as a request of its own, for one token, and leaves its blocks in the prefix
cache. So a request that waits for the compiler holds no block and no place in the batch.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from vllm.config import VllmConfig
from vllm.outputs import RequestOutput
from vllm.sampling_params import SamplingParams

from app.callers.caller import Caller
from app.engine.client.turns import TurnTaker
from app.stats import RequestStats

# A hit in the compiler's own caches comes back in about this time.
_DELAY_S = 0.005
# Going ahead costs one more step, which is more than a shorter prompt could hide.
_LEAST_TOKENS = 256
# Those who wait for the compiler must not crowd out requests that could run.
_MOST_AT_ONCE = 8

Generate = Callable[..., AsyncGenerator[RequestOutput, None]]


class EarlyPrefill:
    def __init__(self) -> None:
        self.timer: asyncio.TimerHandle | None = None
        self.task: asyncio.Task[None] | None = None
        self.cached_tokens: int | None = None

    def call_off(self) -> None:
        """Cancel it unless it has begun, in which case the real request queues behind it."""
        if self.timer is not None:
            self.timer.cancel()

    def correct_usage(self, output: RequestOutput) -> None:
        """Do not count as cached what the request itself computed ahead."""
        if self.cached_tokens is None:
            return
        computed_ahead = max((output.num_cached_tokens or 0) - self.cached_tokens, 0)
        if computed_ahead:
            output.num_cached_tokens -= computed_ahead
            output.num_cache_creation_tokens += computed_ahead

    async def run(self, generate: Generate) -> None:
        params = SamplingParams(max_tokens=1, temperature=0, detokenize=False)
        with suppress(Exception):  # The real request will meet the same error, and report it.
            async for output in generate(params):
                self.cached_tokens = output.num_cached_tokens


class EarlyPrefills:
    def __init__(self, turns: TurnTaker, config: VllmConfig) -> None:
        self._turns = turns
        self._is_on = config.cache_config.enable_prefix_caching and not config.kv_transfer_config
        self._least_tokens = max(_LEAST_TOKENS, 2 * config.cache_config.block_size)
        self._running: set[asyncio.Task[None]] = set()

    @contextmanager
    def unless_quick(
        self,
        caller: Caller,
        prompt: Any,
        params: SamplingParams,
        request_id: str,
        options: dict[str, Any],
    ) -> Iterator[EarlyPrefill]:
        """Run the prompt ahead unless its grammar arrives at once, and abort it on leaving."""
        prefill = EarlyPrefill()
        if (
            self._is_on
            and not params.skip_reading_prefix_cache
            and prompt.get("type") in ("token", "multimodal")
            and len(prompt["prompt_token_ids"]) >= self._least_tokens
        ):
            ahead = partial(self._turns.generate, caller, RequestStats(), prompt)
            generate = partial(ahead, request_id=f"{request_id}-prefill", **options)
            loop = asyncio.get_running_loop()
            prefill.timer = loop.call_later(_DELAY_S, self._start, prefill, generate)
        try:
            yield prefill
        finally:
            prefill.call_off()
            if prefill.task is not None:
                prefill.task.cancel()

    def _start(self, prefill: EarlyPrefill, generate: Generate) -> None:
        if len(self._running) < _MOST_AT_ONCE:
            prefill.task = asyncio.create_task(prefill.run(generate))
            self._running.add(prefill.task)
            prefill.task.add_done_callback(self._running.discard)
