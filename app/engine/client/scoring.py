"""The model's own probabilities for given tokens, under no mask."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from vllm.config import VllmConfig
from vllm.outputs import RequestOutput
from vllm.sampling_params import SamplingParams

from app.callers.caller import Caller
from app.callers.slots import EngineSlots
from app.engine.client.turns import TurnTaker
from app.engine.seam.releases import installed_release
from app.errors import EngineUnavailable
from app.handoff import SCORING_ARGUMENT
from app.stats import RequestStats


class Job(NamedTuple):
    """A job names the caller and the LoRA adapter that the scores are for."""

    caller: Caller
    adapter: Any
    stats: RequestStats


class Scored(NamedTuple):
    logprobs: list[float]
    """These are each token's log-probability, then the total for the end tokens."""
    computed_tokens: int


class Scorer:
    def __init__(self, turns: TurnTaker, config: VllmConfig) -> None:
        self._turns = turns
        self._config = config
        self.width = max(turns.slots.size // 2, 1)
        """A caller's scoring never has more of the batch than this, so its generation has room."""
        self._places = EngineSlots(self.width)

    async def compute_prefix(self, job: Job, prompt: Any) -> int:
        """Put a prompt in the cache, and return how many of its tokens were there already."""
        return (await self._run(job, prompt, 0, {})).num_cached_tokens or 0

    async def score(
        self, job: Job, prompt: Any, tokens: Sequence[int], ends: Sequence[int]
    ) -> Scored:
        """Score `tokens` after the prompt, and then any one of `ends`."""
        whole = [*prompt["prompt_token_ids"], *tokens]
        asked = {
            **(installed_release().scoring_from(len(whole) - len(tokens) - 1) if tokens else {}),
            "logprob_token_ids": list(ends),
            # Scored tokens must be computed, and our scheduler cannot limit a KV connector's hits.
            "skip_reading_prefix_cache": self._config.kv_transfer_config is not None,
        }
        output = await self._run(job, prompt | {"prompt_token_ids": whole}, len(tokens), asked)
        rows = output.prompt_logprobs[-len(tokens) :] if tokens else []
        logprobs = [row[token].logprob for token, row in zip(tokens, rows, strict=True)]
        last = output.outputs[0].logprobs[0]
        ending = float(np.logaddexp.reduce([last[end].logprob for end in ends]))
        return Scored([*logprobs, ending], len(whole) - (output.num_cached_tokens or 0))

    async def _run(
        self, job: Job, prompt: Any, scored_tokens: int, asked: dict[str, Any]
    ) -> RequestOutput:
        extra = {SCORING_ARGUMENT: scored_tokens}
        params = SamplingParams(
            max_tokens=1, temperature=0, detokenize=False, extra_args=extra, **asked
        )
        request = prompt, params, f"scoring-{uuid4().hex}"
        run = self._turns.generate(job.caller, job.stats, *request, lora_request=job.adapter)
        async with job.stats.waiting_for(self._places.hold(job.caller)), aclosing(run):
            output = [output async for output in run][-1]
        if not output.outputs[0].token_ids:
            raise EngineUnavailable("The engine aborted the scoring.")
        return output
