"""Corrections to vLLM's handlers of Messages and /tokenize."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest


def continue_prefills(messages_handler: Any) -> None:
    convert = messages_handler.to_chat_completion_request
    messages_handler.to_chat_completion_request = partial(with_prefill, convert)


def with_prefill(convert: Callable[..., Any], request: Any, **options: Any) -> Any:
    chat = convert(request, **options)
    if (chat.chat_template_kwargs or {}).get("continue_final_message"):
        chat.continue_final_message, chat.add_generation_prompt = True, False
    return chat


def tokenize_as_chat(handler: Any) -> None:
    """Make /tokenize give the prompt that chat would, which may have the schema in it."""
    create_tokenize, render_chat = handler.create_tokenize, handler.online_renderer.render_chat
    tokenizer = handler.online_renderer.renderer.get_tokenizer()

    async def tokenize(request: Any, raw_request: Any) -> Any:
        response = await create_tokenize(request, raw_request)
        if hasattr(request, "messages") and hasattr(response, "tokens"):
            # vLLM's own tokens stand where chat would refuse, as it does a prompt that is too long.
            with suppress(Exception):
                chat = ChatCompletionRequest(**await raw_request.json())
                _, (prompt,) = await render_chat(chat, skip_mm_cache=True)
                response.tokens = prompt["prompt_token_ids"]
                response.count = len(response.tokens)
                if response.token_strs is not None:
                    response.token_strs = tokenizer.convert_ids_to_tokens(response.tokens)
        return response

    handler.create_tokenize = tokenize
