"""Making the body that vLLM gets. It shares every unchanged part with the body that was sent."""

from app.api.dialects import Dialect
from app.api.request.constraints import restate_constraint
from app.api.request.history import restate_history, with_prefill_marked
from app.api.request.offered_tools import restate_tools
from app.api.request.unsupported import refuse_unsupported
from app.api.wire import Json, refusing_deep_nesting
from app.demands import Demands


@refusing_deep_nesting()
def restate_request(
    body: Json, dialect: type[Dialect], demands: Demands, *, has_tool_server: bool = False
) -> Json:
    """Return the body for vLLM, or refuse by name whatever vLLM would drop from it."""
    body = with_prefill_marked(body, dialect)
    body = restate_constraint(body, dialect, demands.format)
    body = restate_tools(body, dialect, demands.tools)
    refuse_unsupported(body, dialect, has_tool_server=has_tool_server)
    if demands.caller.is_isolated:
        body = body | {"cache_salt": demands.caller.salted(body.get("cache_salt"))}
    return restate_history(body, dialect)
