"""The text of a request's messages, on any route."""

from collections.abc import Iterator, Sequence
from typing import Any

from app.api.request.history.files import decoded
from app.api.wire import Json, entries
from app.errors import InvalidRequest
from app.settings import Limits

_TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# A document in a tool's result has its parts this deep.
_DEEPEST_PART = 6


def quotable_messages(
    body: Json, limits: Limits, sources: Sequence[int] | None = None
) -> dict[int, str]:
    """Return the text of each message in `sources`, by its index in the request.

    Without `sources`, the messages of users and tools may be quoted.
    """
    messages = _messages(body)
    if sources is None:
        sources = [index for index, message in enumerate(messages) if _is_input(message)]
    else:
        _check_sources(sources, messages)
    texts = {index: message_text(messages[index]) for index in sorted(set(sources))}
    if not any(map(str.strip, texts.values())):
        raise InvalidRequest(
            "`x-verbatim` has no text to quote, and cannot quote from an image. Send the text too, "
            "or leave the keyword out."
        )
    if sum(map(len, texts.values())) > limits.verbatim_characters:
        raise InvalidRequest(
            "The messages that `x-verbatim` may quote have a limit of "
            f"{limits.verbatim_characters} characters. Name fewer in `railbed.sources`."
        )
    return {index: text.encode(errors="replace").decode() for index, text in texts.items()}


def _messages(body: Json) -> list[Any]:
    if "prompt" in body and not ({"messages", "input"} & body.keys()):
        if not isinstance(body["prompt"], str):
            raise InvalidRequest("`x-verbatim` needs `prompt` to be one string.")
        return [{"role": "user", "content": body["prompt"]}]
    if isinstance(body.get("input"), str):
        return [{"role": "user", "content": body["input"]}]
    return entries(body.get("messages", body.get("input")))


def _is_input(message: Any) -> bool:
    return isinstance(message, dict) and (
        message.get("role") in ("user", "tool") or message.get("type") in _TOOL_OUTPUTS
    )


def _check_sources(sources: Sequence[int], messages: list[Any]) -> None:
    if not sources:
        raise InvalidRequest("`railbed.sources` is empty, so `x-verbatim` has nothing to quote.")
    for index in dict.fromkeys(sources):
        if not 0 <= index < len(messages):
            raise InvalidRequest(
                f"`railbed.sources` names message {index}, but the request has {len(messages)}, "
                "and the first is number 0."
            )
        if not message_text(messages[index]):
            raise InvalidRequest(f"`railbed.sources` names message {index}, which has no text.")


def message_text(message: Any) -> str:
    if not isinstance(message, dict):
        return ""
    return _text_of(message.get("output", message.get("content")))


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
        case {"file_data": str(data)} | {"file": {"file_data": str(data)}}:
            yield decoded(data, "file_data")
        case {"content": inner} | {"source": {"content": inner}} if depth:
            yield from _parts(inner, depth - 1)
