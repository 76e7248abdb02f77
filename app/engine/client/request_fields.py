"""The fields of vLLM's chat request that its other routes lack, each with its default."""

from typing import Any

from pydantic import BaseModel
from vllm.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest

_READ_BY_RAILBED = (
    *("continue_final_message", "add_generation_prompt", "parallel_tool_calls"),
    *("response_format", "structured_outputs"),
)
_LEAVE_THE_ANSWER_ALONE = ("priority", "request_id", "session_id", "stream_options", "user")
_NEUTRAL = {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1, "min_p": 0}


def _missing_from(request: type[BaseModel]) -> dict[str, Any]:
    return {
        name: _NEUTRAL.get(name, field.get_default(call_default_factory=True))
        for name, field in ChatCompletionRequest.model_fields.items()
        if name not in (*request.model_fields, *_READ_BY_RAILBED, *_LEAVE_THE_ANSWER_ALONE)
    }


NOT_ON_RESPONSES = _missing_from(ResponsesRequest)
NOT_ON_MESSAGES = _missing_from(AnthropicMessagesRequest)
