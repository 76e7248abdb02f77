"""Keep long prompts from delaying short ones, and from using more memory than they must."""

import asyncio
import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.renderers.base import BaseRenderer

from app.engine.seam.releases import installed_release

# Each lane takes prompts up to this many bytes. The first is vLLM's own, and one more has no limit.
_LANE_ENDS = (1 << 14, 1 << 18)
RENDERER_THREADS = len(_LANE_ENDS)
"""vLLM makes this many copies of the tokenizer, plus one. A later copy would stall the replica."""
# Cutting a text can change the tokens next to the cut, so this many more are tokenized.
_SPARE_TOKENS = 256
_CHARACTERS_PER_TOKEN = 8
# Only glibc has this function.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


def tokenize_in_lanes(renderer: BaseRenderer, most_bytes: int) -> None:
    """Give prompts of each size their own thread. vLLM has one queue for all."""
    method = installed_release().tokenize_method
    tokenize_whole = getattr(renderer, method)
    lanes = [renderer._executor, *(ThreadPoolExecutor(1) for _ in _LANE_ENDS)]

    def tokenize(prompt: Any, params: Any, lane: int) -> Any:
        text = text_to_keep(prompt["prompt"], params, renderer.get_tokenizer())
        tokenized = tokenize_whole({**prompt, "prompt": text}, params)
        if lane == len(_LANE_ENDS):
            _malloc_trim(0)  # The allocator would keep hundreds of MiB that the tokenizer freed.
        return tokenized

    async def in_its_lane(prompt: Any, params: Any) -> Any:
        size = len(prompt["prompt"].encode(errors="replace"))
        if size > most_bytes:
            raise VLLMValidationError(
                f"The prompt has {size} bytes, above the limit of {most_bytes}."
            )
        lane = sum(size > end for end in _LANE_ENDS)
        return await asyncio.wrap_future(lanes[lane].submit(tokenize, prompt, params, lane))

    setattr(renderer, f"{method}_async", in_its_lane)


def text_to_keep(text: str, params: Any, tokenizer: Any) -> str:
    """Drop most of the text that `truncate_prompt_tokens` will drop anyway. A tokenizer truncates
    only after it has tokenized everything, at about 180 bytes of memory per character."""
    kept = params.truncate_prompt_tokens
    if kept is not None and kept < 0:
        kept = params.max_input_tokens
    if kept is None:
        return text
    keeps_the_end = (params.truncation_side or tokenizer.truncation_side) == "left"
    needed = kept + _SPARE_TOKENS
    size = needed * _CHARACTERS_PER_TOKEN
    while size < len(text):
        part = text[-size:] if keeps_the_end else text[:size]
        if len(tokenizer.encode(part, truncation=True, max_length=needed)) == needed:
            return part
        size *= 2
    return text
