"""`x-verbatim`: a string must be a substring of one of the request's messages."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# A lone plain space is left out, so that ordinary text has few matches.
WHITE_SPACE = re.compile(r"\s{2,}|[^\S ]")

_messages: ContextVar[Sequence[str] | None] = ContextVar("messages", default=None)


def collapse(text: str) -> str:
    """Replace each run of white space with one space."""
    return WHITE_SPACE.sub(" ", text)


@contextmanager
def quoting(messages: Sequence[str] | None) -> Iterator[None]:
    """Give the messages to validators, which outlive a request. With None, any string passes."""
    token = _messages.set(None if messages is None else ["", *map(collapse, messages)])
    try:
        yield
    finally:
        _messages.reset(token)


class VerbatimKeyword:
    """`jsonschema-rs` takes a custom keyword in this form."""

    def __init__(self, _schema: Any, is_on: object, _path: Any) -> None:
        self._is_on = is_on is True

    def validate(self, instance: Any) -> None:
        if not self._is_on or (messages := _messages.get()) is None:
            return
        pending = [instance]
        for value in pending:
            if isinstance(value, list):
                pending += value
            elif isinstance(value, str):
                piece = collapse(value)
                if not any(piece in message for message in messages):
                    raise ValueError(f"{json.dumps(value, ensure_ascii=False)} is not in the input")
