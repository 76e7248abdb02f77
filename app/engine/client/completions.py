"""vLLM's completions handler, for routes of ours that are built on it."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic import ValidationError
from vllm.entrypoints.openai.completion.protocol import CompletionRequest, CompletionResponse
from vllm.entrypoints.serve.engine.protocol import ErrorResponse

from app.errors import InvalidRequest

COMPLETION_FIELDS = set(CompletionRequest.model_fields) - {"echo", "suffix", "prompt_embeds"}


async def complete(handler: Any, fields: dict[str, Any]) -> dict[str, Any] | AsyncIterator[str]:
    try:
        request = CompletionRequest.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidRequest(f"`{'.'.join(map(str, first['loc'][:1]))}`: {first['msg']}") from None
    result = await handler.create_completion(request)
    if isinstance(result, ErrorResponse):
        raise InvalidRequest(result.error.message)
    reply: dict[str, Any] | AsyncIterator[str] = (
        result.model_dump() if isinstance(result, CompletionResponse) else result
    )
    return reply
