"""Tokenizing long prompts apart from short ones. vLLM has one queue for all."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.renderers.base import BaseRenderer

# In bytes. The first lane is vLLM's own, and the last has no end.
_LANE_ENDS = (1 << 14, 1 << 18)
RENDERER_THREADS = len(_LANE_ENDS)
"""vLLM copies the tokenizer for each, and once more. A copy made on demand stalls the replica."""


class TokenizingLanes:
    """A prompt waits only for others of about its own size."""

    def __init__(self, renderer: BaseRenderer, most_bytes: int) -> None:
        self._tokenize: Callable[[Any, Any], Any] = renderer._tokenize_prompt
        self._most_bytes = most_bytes
        self._lanes = [renderer._executor, *(ThreadPoolExecutor(1) for _ in _LANE_ENDS)]

    async def __call__(self, prompt: Any, params: Any) -> Any:
        size = len(prompt["prompt"].encode(errors="replace"))
        if size > self._most_bytes:
            raise VLLMValidationError(
                f"The prompt has {size} bytes, above the limit of {self._most_bytes}."
            )
        lane = self._lanes[sum(size > end for end in _LANE_ENDS)]
        return await asyncio.wrap_future(lane.submit(self._tokenize, prompt, params))
