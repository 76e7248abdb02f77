"""Keeping one caller's prefix cache and stored responses from another."""

from uuid import uuid4

from app.api.dialects import Dialect
from app.api.dialects.responses import Responses
from app.api.wire import Json
from app.callers.caller import Caller
from app.errors import NotFound


def isolate(body: Json, dialect: type[Dialect], caller: Caller) -> None:
    """Give the body its caller's salt, and a response the id that it will be stored under."""
    if dialect is Responses and not body.get("request_id"):
        body["request_id"] = f"resp_{uuid4().hex}"
    if not caller.is_isolated:
        return
    body["cache_salt"] = caller.salted(body.get("cache_salt"))
    if dialect is Responses:
        if (previous := body.get("previous_response_id")) is not None:
            require_owner(caller, str(previous))
        # vLLM stores a response under this field, so an unmarked one could replace another's.
        body["request_id"] = caller.marked(body["request_id"])


def require_owner(caller: Caller, response_id: str) -> None:
    """The answer is the same whether or not there is such a response."""
    if not caller.owns(response_id):
        raise NotFound(f"Response with id {response_id!r:.200} not found.")
