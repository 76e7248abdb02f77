"""Parsing a body within the limits, which bound all later work on the event loop."""

from typing import Any

from app.api.request.constraints import CONSTRAINT_FIELDS
from app.api.wire import Json, entries, parse_body, refusing_deep_nesting
from app.errors import InvalidRequest, check_length
from app.images.parts import check_image_count, image_urls
from app.settings import Limits
from grammar_cache.errors import RequestTooLarge

_MOST_FIELDS = 256
# A body is kept as it was sent, parsed and restated, and each of its values as an object or two.
_COPIES, _VALUE_BYTES = 3, 256
# These are cheap for their size, or have limits of their own.
_TOKEN_FIELDS = ("prompt", "tokens", "allowed_token_ids", "logit_bias")
_NOT_COUNTED = {*_TOKEN_FIELDS, "text", "json", "choice", "questions"}
_NOT_COUNTED |= CONSTRAINT_FIELDS - {"tools"}


@refusing_deep_nesting()
def read_json(sent: bytes, limits: Limits) -> Json:
    if _separators(sent) > limits.body_separators:
        raise InvalidRequest(
            f"The body has more commas and brackets than the limit of {limits.body_separators}."
        )
    body = parse_body(sent)
    if len(body) > _MOST_FIELDS:
        raise InvalidRequest(f"The body has more fields than the limit of {_MOST_FIELDS}.")
    counted = [value for name, value in body.items() if name not in _NOT_COUNTED]
    if _has_more_values(counted, limits.body_values):
        raise InvalidRequest(f"The body has more values than the limit of {limits.body_values}.")
    for name in ("messages", "input"):
        check_length(name, body.get(name), limits.messages)
    images = list(image_urls([body.get("messages"), body.get("input")]))
    check_image_count(len(images), limits)
    if len(sent) - sum(map(len, images)) > limits.body_size:
        raise RequestTooLarge(
            f"Apart from images, the body is larger than the limit of {limits.body_size} bytes."
        )
    check_length("tools", body.get("tools"), limits.tools)
    for name in ("stop", "stop_sequences", "stop_token_ids"):
        check_length(name, body.get(name), limits.stops)
    if _count_parts(body) > limits.content_parts:
        raise InvalidRequest(
            f"The messages have more content parts than the limit of {limits.content_parts}."
        )
    if body.get("return_token_strs") and len(sent) > limits.token_strings_size:
        raise InvalidRequest(
            f"`return_token_strs` has a body limit of {limits.token_strings_size} bytes."
        )
    for name in ("stop", "stop_sequences", "bad_words"):
        if len(encoded(name, body.get(name))) > limits.words_size:
            raise InvalidRequest(f"`{name}` is larger than the limit of {limits.words_size} bytes.")
    return body


def memory_of(sent: bytes) -> int:
    """Estimate the bytes that a request takes while it is in flight."""
    return _COPIES * len(sent) + _VALUE_BYTES * _separators(sent)


def _separators(sent: bytes) -> int:
    return sum(map(sent.count, (b",", b"[", b"{")))


def _has_more_values(unseen: list[Any], limit: int) -> bool:
    while unseen and len(unseen) <= limit:
        limit -= 1
        value = unseen.pop()
        if isinstance(value, dict | list):
            unseen += value.values() if isinstance(value, dict) else value
    return bool(unseen)


def _count_parts(body: Json) -> int:
    messages = entries(body.get("messages")) + entries(body.get("input"))
    contents = [each.get("content") for each in messages if isinstance(each, dict)]
    return sum(len(entries(content)) for content in contents)


def encoded(name: str, texts: Any) -> bytes:
    """Return a field's string, or all strings in its list, as UTF-8."""
    try:
        return "".join(text for text in entries(texts) or [texts] if isinstance(text, str)).encode()
    except UnicodeEncodeError:
        raise InvalidRequest(f"`{name}` holds a lone surrogate.") from None
