"""The server-sent events of a Responses stream."""

import json
from collections.abc import Iterator

from app.api.wire import Json, to_bytes

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def split_events(chunk: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each event's type and text. A comment has no type."""
    for text in chunk.split(b"\n\n")[:-1]:
        name = text.partition(b"\n")[0].partition(b"event: ")[2]
        yield name.decode(), text + b"\n\n"


def read_event(text: bytes) -> Json:
    event: Json = json.loads(text.partition(b"data: ")[2])
    return event


def write_event(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), to_bytes(event))
