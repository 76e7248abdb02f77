"""Whose spelling a tool has, where no route says so."""

from typing import Any

from app.api.dialects import Dialect
from app.api.dialects.chat import Chat
from app.api.dialects.messages import Messages
from app.api.dialects.responses import Responses
from app.api.wire import Json
from app.errors import InvalidRequest


def with_dialect(tool: Any, position: int) -> tuple[Json, type[Dialect]]:
    """No route takes an MCP tool or a bare function, so those become what a client would send."""
    match tool:
        case {"function": {"name": str()}} | {"type": "custom", "custom": {"name": str()}}:
            return tool, Chat
        case {"name": str(), "input_schema": dict()}:
            return tool, Messages
        case {"name": str(name), "inputSchema": dict(schema)}:
            return {"function": {"name": name, "parameters": schema}}, Chat
        case {"name": str(), "type": "function" | "custom" | "namespace"}:
            return tool, Responses
        case {"name": str(), "type": str()}:
            return tool, Messages
        case {"name": str()} if not tool.keys() & {"input_schema", "inputSchema", "schema"}:
            return {"function": tool}, Chat
    raise InvalidRequest(
        f"`tools[{position}]` is not a tool: it needs a `name`, and its schema as an object under "
        "`parameters`, `input_schema` or `inputSchema`."
    )
