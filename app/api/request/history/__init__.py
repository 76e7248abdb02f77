"""Restating a conversation so that vLLM puts all of it in the prompt, in the right order.

Spans and `railbed.sources` count the messages as the caller sent them, so a request is read before
any message moves.
"""

import json
import re

from app.api.dialects import Chat, Dialect, Messages, Responses
from app.api.request.history import chat, messages, responses
from app.api.wire import Json, refusing_deep_nesting
from app.engine.client.stored_responses import StoredResponses

_TEXT_FIELDS = ("messages", "input", "system", "instructions", "prompt")
_SURROGATE = re.compile("[\ud800-\udfff]")


@refusing_deep_nesting()
def without_surrogates(body: Json) -> Json:
    """Replace each half of a character with U+FFFD. JavaScript leaves one where it cuts a text."""
    for name in body.keys() & _TEXT_FIELDS:
        text, count = _SURROGATE.subn("\ufffd", json.dumps(body[name], ensure_ascii=False))
        if count:
            body = body | {name: json.loads(text)}
    return body


def with_prefill_marked(body: Json, dialect: type[Dialect]) -> Json:
    """Set `continue_final_message` where the route continues a last assistant turn by itself."""
    if issubclass(dialect, Messages):
        return messages.with_prefill_marked(body)
    return responses.with_prefill_marked(body) if dialect is Responses else body


def restate_history(body: Json, dialect: type[Dialect], stored: StoredResponses) -> Json:
    if dialect is Responses:
        return responses.restate(body, stored)
    if issubclass(dialect, Messages):
        return messages.restate(body, may_end_open=not dialect.generates)
    if issubclass(dialect, Chat):
        return chat.restate(body, may_end_open=not dialect.generates)
    return body
