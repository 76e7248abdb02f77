"""Refusing the fields that vLLM would silently drop."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from app.api.dialects import Chat, Dialect, Messages, Responses
from app.api.dialects.completions import Completions
from app.api.dialects.messages import CountTokens
from app.api.wire import Json, entries
from app.engine.client.request_fields import NOT_ON_MESSAGES, NOT_ON_RESPONSES
from app.errors import InvalidRequest


class _Row(NamedTuple):
    reason: str
    allowed: tuple[Any, ...] = ()
    """These values ask for nothing, as null and an empty list do."""

    def refuses(self, value: Any) -> bool:
        is_off = value is False and not any(self.allowed)
        return not is_off and value not in (None, [], *self.allowed)


def _only_on_chat(defaults: Mapping[str, Any]) -> dict[str, _Row]:
    reason = "this route does not read it, though /v1/chat/completions does"
    return {name: _Row(reason, (default,)) for name, default in defaults.items()}


_NO_TOOLS = _Row("this server runs no tools")
_NO_AUDIO = _Row("this server writes only text", (["text"],))
_NO_MODERATION = _Row("this server has no moderation model")
_ONE_MODE = _Row("the model has one way of reasoning", ("standard",))
_WAITS = _Row("each call needs its result before the next turn")
_ON_MESSAGES = _only_on_chat(NOT_ON_MESSAGES) | {"container": _NO_TOOLS, "mcp_servers": _NO_TOOLS}

# A key is a path in the body, and passes through any list on its way.
_FIELDS: dict[type[Dialect], dict[str, _Row]] = {
    Chat: {
        "audio": _NO_AUDIO,
        "modalities": _NO_AUDIO,
        "moderation": _NO_MODERATION,
        "web_search_options": _NO_TOOLS,
        "messages.audio": _NO_AUDIO,
        "messages.function_call": _Row("use `tool_calls`"),
        "messages.images": _Row("send each as a part of the type `image_url` in `content`"),
    },
    Completions: {"multi_modal_data": _Row("send images to /v1/chat/completions")},
    Responses: _only_on_chat(NOT_ON_RESPONSES)
    | {
        "background_options": _Row("a background response starts at once"),
        "context_management": _Row("this server does not compact a history"),
        "conversation": _Row("send the history in `input`, or use `previous_response_id`"),
        "moderation": _NO_MODERATION,
        "prompt_cache_options.prewarm": _Row("ask for one output token instead"),
        "reasoning.experimental": _ONE_MODE,
        "reasoning.mode": _ONE_MODE,
        "tools.async": _WAITS,
        "tools.tools.async": _WAITS,
    },
    Messages: _ON_MESSAGES,
    CountTokens: _ON_MESSAGES,
}
_OWN_TOOLS = ("function", "custom", "namespace")
_RUN_BY_TOOL_SERVER = ("code_interpreter", "mcp", "web_search_preview")


def refuse_unsupported(body: Json, dialect: type[Dialect], *, has_tool_server: bool) -> None:
    """Refuse each such field by name. The body's tools must already be restated."""
    for path, row in _FIELDS.get(dialect, {}).items():
        if any(map(row.refuses, _at(body, path.split(".")))):
            raise InvalidRequest(f"`{path}` is not supported: {row.reason}.")
    for tool in (*_at(body, ["tools"]), *_at(body, ["tools", "tools"])):
        for each in entries(tool):
            match each:
                case {"allowed_callers": [_, *_] as callers} if "direct" not in callers:
                    raise InvalidRequest("`allowed_callers` must have `direct`: no code runs here.")
    if dialect is Completions and not body.get("use_beam_search"):
        if body.get("best_of") not in (None, 1, body.get("n")):
            raise InvalidRequest("`best_of` is not supported, unless it equals `n`.")
    elif dialect is Responses:
        known = _OWN_TOOLS + _RUN_BY_TOOL_SERVER * has_tool_server
        for name in ("tools", "tool_choice"):
            for kind in _at(body, [name, "type"]):
                if kind not in known:
                    raise InvalidRequest(
                        f"The type {kind!r:.80} in `{name}` is not supported: this server has no "
                        "built-in tools. Leave it out, or declare it as a function."
                    )


def _at(value: Any, path: list[str]) -> Iterator[Any]:
    if not path:
        yield value
        return
    for holder in value if isinstance(value, list) else [value]:
        if isinstance(holder, dict) and path[0] in holder:
            yield from _at(holder[path[0]], path[1:])
