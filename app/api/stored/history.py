"""A conversation as a list of input items."""

from dataclasses import dataclass
from typing import Any

from app.api.wire import Json
from app.errors import InvalidRequest
from app.store.responses import Responses


@dataclass(frozen=True)
class Turn:
    """This is what a response is stored with, and where."""

    responses: Responses
    items: list[Any]
    """These are the earlier items, and then the request's own."""
    shown: Json
    """These fields replace vLLM's in each response object."""


def input_items(body: Json) -> list[Any]:
    match body.get("input"):
        case None:
            return []
        case str(text):
            return [{"role": "user", "content": text}]
        case list(items):
            return items
    raise InvalidRequest("`input` must be a string or a list.")


async def items_before(previous_id: str | None, responses: Responses) -> list[Any]:
    """Return the input and the output of the response that a request continues."""
    if previous_id is None:
        return []
    previous = await responses.require(previous_id)
    if (status := previous.response["status"]) in ("in_progress", "failed"):
        raise InvalidRequest(f"The response {previous_id!r:.200} has no answer: it is {status}.")
    return [*previous.input, *map(_without_nulls, previous.response["output"])]


def _without_nulls(item: Json) -> Json:
    return {name: value for name, value in item.items() if value is not None}


def listed_items(items: list[Json]) -> list[Json]:
    """Return the items as the API lists them: each has a type, and an id that no other has."""
    listed: dict[str, Json] = {}
    for position, item in enumerate(items):
        if isinstance(text := item.get("content"), str):
            kind = "output_text" if item.get("role") == "assistant" else "input_text"
            item = item | {"content": [{"type": kind, "text": text}]}
        own_id = item.get("id")
        is_usable = isinstance(own_id, str) and own_id and own_id not in listed
        item_id = str(own_id) if is_usable else f"item_{position}"
        listed[item_id] = item | {"id": item_id, "type": item.get("type") or "message"}
    return list(listed.values())
