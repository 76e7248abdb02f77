"""The messages of /v1/chat/completions."""

from typing import Any

from app.api.request.history.files import file_as_text
from app.api.request.history.pairing import in_call_order
from app.api.wire import Json, entries, without
from app.errors import InvalidRequest


def restate(body: Json, *, may_end_open: bool) -> Json:
    messages = in_call_order(
        list(map(_restated, entries(body.get("messages")))),
        _calls_of,
        lambda message: isinstance(message, dict) and message.get("role") == "tool",
        "tool_call_id",
        may_end_open=may_end_open,
    )
    return body | {"messages": messages} if messages else body


def _restated(message: Any) -> Any:
    match message:
        case {"role": "function"}:
            raise InvalidRequest("The role `function` is not supported; use the role `tool`.")
        case {"role": "assistant", "refusal": str(refusal)} if refusal:
            content = message.get("content") or []
            parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
            return message | {"content": [*parts, {"type": "text", "text": refusal}]}
        case {"content": list(parts)}:
            return message | {"content": list(map(_part, parts))}
    return message


def _part(part: Any) -> Any:
    match part:
        case {"type": "file", "file": dict(file)}:
            return {"type": "text", "text": file_as_text(file, "file")}
        case {"uuid": _}:
            # vLLM would cache the media under this name, and show it to any caller that uses it.
            return without(part, "uuid")
    return part


def _calls_of(message: Any) -> list[Any] | None:
    match message:
        case {"role": "assistant"}:
            calls = entries(message.get("tool_calls"))
            return [call.get("id") for call in calls if isinstance(call, dict)]
    return None
