"""Making the body that vLLM gets. It shares every unchanged part with the body that was sent."""

from uuid import uuid4

from app.api.dialects import Dialect, Responses
from app.api.request.constraints import restate_constraint
from app.api.request.history import restate_history, with_prefill_marked
from app.api.request.offered_tools import restate_tools
from app.api.request.unsupported import refuse_unsupported
from app.api.wire import Json, refusing_deep_nesting
from app.callers.caller import Caller
from app.demands import Demands
from app.engine.client.stored_responses import StoredResponses


@refusing_deep_nesting()
def restate_request(
    body: Json,
    dialect: type[Dialect],
    demands: Demands,
    stored: StoredResponses,
    *,
    has_tool_server: bool = False,
) -> Json:
    """Return the body for vLLM, or refuse by name whatever vLLM would drop from it."""
    body = with_prefill_marked(body, dialect)
    body = restate_constraint(body, dialect, demands.format)
    body = restate_tools(body, dialect, demands.tools)
    refuse_unsupported(body, dialect, has_tool_server=has_tool_server)
    body = _isolated(body, dialect, demands.caller)
    return restate_history(body, dialect, stored)


def _isolated(body: Json, dialect: type[Dialect], caller: Caller) -> Json:
    """Return the body with its caller's salt, and the id that a response will be stored under."""
    if caller.is_isolated:
        body = body | {"cache_salt": caller.salted(body.get("cache_salt"))}
    if dialect is not Responses:
        return body
    if (previous := body.get("previous_response_id")) is not None:
        caller.require_owner(str(previous))
    # vLLM stores a response under this field, so an unmarked one could replace another caller's.
    stored_as = body.get("request_id") or f"resp_{uuid4().hex}"
    return body | {"request_id": caller.marked(stored_as) if caller.is_isolated else stored_as}
