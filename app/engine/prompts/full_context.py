"""Refusing a prompt that fills the context, with its real size. vLLM stops counting early."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from vllm.entrypoints.serve.engine.protocol import ErrorResponse
from vllm.exceptions import VLLMValidationError
from vllm.renderers.online_renderer import OnlineRenderer
from vllm.renderers.params import TokenizeParams

from app.attempt import current_recorder
from app.engine.client.failures import errors_recorded
from app.errors import ContextFull

# A text is counted in pieces that end before white space, since a whole one takes much memory.
_PIECE = re.compile(r".{1,100000}\S{0,1000}", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


class _TooLong(VLLMValidationError):
    def __init__(self, message: str, prompt: Any, params: TokenizeParams) -> None:
        super().__init__(message)
        self.prompt, self.params = prompt, params


def report_full_contexts(online: OnlineRenderer, most_characters: int) -> None:
    """Call this after the other wrappers of rendering, which may try a longer prompt first."""
    tokenize = online.renderer.tokenize_prompt_async
    limit = online.model_config.max_model_len

    async def tokenize_or_keep(prompt: Any, params: TokenizeParams) -> Any:
        if isinstance(prompt.get("prompt"), str) and not prompt["prompt"].isascii():
            # vLLM decodes the arguments of earlier calls, which can hold half a character too.
            prompt = prompt | {"prompt": _SURROGATE.sub("\ufffd", prompt["prompt"])}
        try:
            return await tokenize(prompt, params)
        except VLLMValidationError as error:
            if error.parameter not in ("input_text", "input_tokens"):
                raise
            raise _TooLong(error.args[0], prompt, params) from None

    async def too_long(error: _TooLong) -> ContextFull:
        if "prompt_token_ids" in error.prompt:
            return ContextFull(len(error.prompt["prompt_token_ids"]), limit)
        text, count = error.prompt["prompt"], 0
        for piece in _PIECE.finditer(text, 0, most_characters):
            is_first = error.params.add_special_tokens and not piece.start()
            params = TokenizeParams(max_total_tokens=None, add_special_tokens=is_first)
            count += len((await tokenize({"prompt": piece[0]}, params))["prompt_token_ids"])
        return ContextFull(count, limit, is_exact=len(text) <= most_characters)

    async def render(inner: Callable[..., Awaitable[Any]], request: Any, **options: Any) -> Any:
        try:
            rendered = await inner(request, **options)
        except _TooLong as error:
            full = await too_long(error)
        except VLLMValidationError as error:
            if error.parameter != "input_tokens":  # gpt-oss has its tokens by another way.
                raise
            full = ContextFull(error.value, limit)
        else:
            size = max(map(_size, _prompts_in(rendered)), default=0)
            if size < limit or not request.build_tok_params(online.model_config).max_total_tokens:
                return rendered
            full = ContextFull(size, limit)
        if (recorder := current_recorder.get(None)) is None:
            raise full
        with errors_recorded(recorder):
            raise full

    online.renderer.tokenize_prompt_async = tokenize_or_keep
    for name in ("render_chat", "render_completion", "render_responses"):
        setattr(online, name, partial(render, getattr(online, name)))


def _prompts_in(rendered: Any) -> list[Any]:
    if isinstance(rendered, list | tuple):
        return rendered[1] if isinstance(rendered, tuple) else rendered
    return [] if isinstance(rendered, ErrorResponse) else [rendered.engine_input]


def _size(prompt: Any) -> int:
    return len(prompt.get("prompt_token_ids") or ())
