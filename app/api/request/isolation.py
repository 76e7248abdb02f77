"""Keeping one caller's prefix cache and stored responses from another."""

from uuid import uuid4

from app.api.dialects import Dialect
from app.api.dialects.responses import Responses
from app.api.wire import Json
from app.callers.caller import Caller
from app.errors import NotFound


def isolated(body: Json, dialect: type[Dialect], caller: Caller) -> Json:
    """Return the body with its caller's salt, and the id that a response will be stored under."""
    if caller.is_isolated:
        body = body | {"cache_salt": caller.salted(body.get("cache_salt"))}
    if dialect is not Responses:
        return body
    if (previous := body.get("previous_response_id")) is not None:
        require_owner(caller, str(previous))
    # vLLM stores a response under this field, so an unmarked one could replace another caller's.
    stored_as = body.get("request_id") or f"resp_{uuid4().hex}"
    return body | {"request_id": caller.marked(stored_as) if caller.is_isolated else stored_as}


def require_owner(caller: Caller, response_id: str) -> None:
    """The answer is the same whether or not there is such a response."""
    if not caller.owns(response_id):
        raise NotFound(f"Response with id {response_id!r:.200} not found.")
