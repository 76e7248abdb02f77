"""Where each verbatim value of an answer lies in the request's messages."""

import re
from collections.abc import Mapping

import msgspec

from grammar_cache.json_text import to_pointer
from grammar_cache.steering.places import Places
from grammar_cache.steering.scanning import scan


class Span(msgspec.Struct, frozen=True):
    message: int
    start: int
    end: int


def find_spans(text: str, places: Places, messages: Mapping[int, str]) -> dict[str, Span]:
    """By the value's pointer."""
    return {
        to_pointer(value.path): span
        for value in scan(text, is_whole=True).values
        if value.data and isinstance(value.data, str)
        if any(node.keywords.get("x-verbatim") for node in places.at(value.path))
        if (span := _span(value.data, messages))
    }


def _span(piece: str, messages: Mapping[int, str]) -> Span | None:
    """In the latest message that has it, and there as whole words if it can be."""
    for number, message in reversed(list(messages.items())):
        if piece in message:
            as_words = re.search(rf"(?<!\w){re.escape(piece)}(?!\w)", message)
            start = as_words.start() if as_words else message.index(piece)
            return Span(number, start, start + len(piece))
    return None
