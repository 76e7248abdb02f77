"""Restating a conversation so that vLLM puts all of it in the prompt, in the right order.

Spans and `railbed.sources` count the messages as the caller sent them. So only `mark_prefill` and
`mend_text`, which move nothing, run before the request is read.
"""

import json
import re

from app.api.dialects import Dialect
from app.api.dialects.chat import Chat
from app.api.dialects.messages import Messages
from app.api.dialects.responses import Responses
from app.api.history import chat, messages, responses
from app.api.wire import Json
from app.engine.client.stored_responses import StoredResponses

_TEXT_FIELDS = ("messages", "input", "system", "instructions", "prompt")
_SURROGATE = re.compile("[\ud800-\udfff]")


def mend_text(body: Json) -> None:
    """Replace each half of a character with U+FFFD. JavaScript leaves one where it cuts a text."""
    for name in body.keys() & _TEXT_FIELDS:
        mended, count = _SURROGATE.subn("\ufffd", json.dumps(body[name], ensure_ascii=False))
        if count:
            body[name] = json.loads(mended)


def mark_prefill(body: Json, dialect: type[Dialect]) -> None:
    """Set `continue_final_message` where the route continues a last assistant turn by itself."""
    if issubclass(dialect, Messages):
        messages.mark_prefill(body)
    elif dialect is Responses:
        responses.mark_prefill(body)


def restate_history(body: Json, dialect: type[Dialect], stored: StoredResponses) -> None:
    if dialect is Responses:
        responses.restate(body, stored)
    elif issubclass(dialect, Messages):
        messages.restate(body, may_end_open=not dialect.generates)
    elif issubclass(dialect, Chat):
        chat.restate(body, may_end_open=not dialect.generates)
