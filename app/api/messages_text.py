"""The text of a request's messages, on any route."""

from collections.abc import Iterator
from typing import Any

from app.api.dialects.base import entries
from app.api.wire import Json
from app.errors import InvalidRequest
from app.settings import Limits

_TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_DEEPEST_PART = 4


def quotable_messages(body: Json, limits: Limits) -> dict[int, str]:
    """What users and tools have said, by the message's place in the request."""
    if "prompt" in body and not ({"messages", "input"} & body.keys()):
        if not isinstance(body["prompt"], str):
            raise InvalidRequest("`x-verbatim` needs `prompt` to be one string.")
        texts = {0: body["prompt"]}
    elif isinstance(body.get("input"), str):
        texts = {0: body["input"]}
    else:
        texts = {
            number: _text_of(message.get("output", message.get("content")))
            for number, message in enumerate(entries(body.get("messages", body.get("input"))))
            if isinstance(message, dict)
            if message.get("role") in ("user", "tool") or message.get("type") in _TOOL_OUTPUTS
        }
    if sum(map(len, texts.values())) > limits.verbatim_characters:
        raise InvalidRequest(
            "With `x-verbatim`, user and tool messages have a limit of "
            f"{limits.verbatim_characters} characters."
        )
    return {number: text.encode(errors="replace").decode() for number, text in texts.items()}


def all_text(body: Json) -> str:
    messages = entries(body.get("messages")) + entries(body.get("input"))
    contents = [body.get(name) for name in ("system", "instructions", "input")]
    contents += (message.get("content") for message in messages if isinstance(message, dict))
    return "\n".join(map(_text_of, contents))


def _text_of(content: Any) -> str:
    return "\n".join(_parts(content, _DEEPEST_PART))


def _parts(content: Any, depth: int) -> Iterator[str]:
    match content:
        case str():
            yield content
        case list() if depth:
            for part in content:
                yield from _parts(part, depth - 1)
        case {"text": str(text)} | {"source": {"type": "text", "data": str(text)}}:
            yield text
        case {"type": "tool_result", "content": inner} if depth:
            yield from _parts(inner, depth - 1)
