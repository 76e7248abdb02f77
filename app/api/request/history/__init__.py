"""Restating a conversation so that vLLM puts all of it in the prompt, in the right order.

Spans and `railbed.sources` count the messages as the caller sent them, so a request is read before
any message moves.
"""

import re
from typing import Any

from app.api.dialects import Chat, Dialect, Messages, Responses
from app.api.request.history import chat, messages, responses
from app.api.wire import Json, refusing_deep_nesting

_TEXT_FIELDS = ("messages", "input", "system", "instructions", "prompt")
_SURROGATE = re.compile("[\ud800-\udfff]")


@refusing_deep_nesting()
def without_surrogates(body: Json) -> Json:
    """Replace each half of a character with U+FFFD. JavaScript leaves one where it cuts a text."""
    for name in body.keys() & _TEXT_FIELDS:
        body = body | {name: _whole_characters(body[name])}
    return body


def _whole_characters(value: Any) -> Any:
    match value:
        case str() if not value.isascii():  # That takes no time, even for megabytes of base64.
            return _SURROGATE.sub("\ufffd", value)
        case list() if set(map(type, value)) != {int}:  # A prompt can be a million token ids.
            return list(map(_whole_characters, value))
        case dict():
            return {_whole_characters(key): _whole_characters(each) for key, each in value.items()}
    return value


def with_prefill_marked(body: Json, dialect: type[Dialect]) -> Json:
    """Set `continue_final_message` where the route continues a last assistant turn by itself."""
    if issubclass(dialect, Messages):
        return messages.with_prefill_marked(body)
    return responses.with_prefill_marked(body) if dialect is Responses else body


def restate_history(body: Json, dialect: type[Dialect]) -> Json:
    if dialect is Responses:
        return responses.restate(body)
    if issubclass(dialect, Messages):
        return messages.restate(body, may_end_open=not dialect.generates)
    if issubclass(dialect, Chat):
        return chat.restate(body, may_end_open=not dialect.generates)
    return body
