"""Tokenizing long prompts apart from short ones. vLLM has one queue for all."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.renderers.base import BaseRenderer

from app.engine.releases import installed_release

# In bytes. The first lane is vLLM's own, and the last has no end.
_LANE_ENDS = (1 << 14, 1 << 18)
RENDERER_THREADS = len(_LANE_ENDS)
"""vLLM copies the tokenizer for each, and once more. A copy made on demand stalls the replica."""


def tokenize_in_lanes(renderer: BaseRenderer, most_bytes: int) -> None:
    """A prompt then waits only for others of about its own size."""
    method = installed_release().tokenize_method
    tokenize = getattr(renderer, method)
    lanes = [renderer._executor, *(ThreadPoolExecutor(1) for _ in _LANE_ENDS)]

    async def in_its_lane(prompt: Any, params: Any) -> Any:
        size = len(prompt["prompt"].encode(errors="replace"))
        if size > most_bytes:
            raise VLLMValidationError(
                f"The prompt has {size} bytes, above the limit of {most_bytes}."
            )
        lane = lanes[sum(size > end for end in _LANE_ENDS)]
        return await asyncio.wrap_future(lane.submit(tokenize, prompt, params))

    setattr(renderer, f"{method}_async", in_its_lane)
