"""/v1/responses"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from app.api.dialects import custom_tools
from app.api.dialects.base import Answer, Call, Declaration, Dialect
from app.api.wire import Json, entries, error_object, to_bytes, without
from grammar_cache.errors import RailbedError

_CALL_TEXTS = {"function_call": "arguments", "custom_tool_call": "input"}
_SEARCH = "tool_search"


class Responses(Dialect):
    format_field = "text.format"
    _next_event = 0
    _open_call = ""
    _is_hidden = False

    @staticmethod
    def with_all_tools(body: Json) -> Json:
        """Include the tools that input items bring. Of two with one name, the later one counts."""
        added = []
        for item in entries(body.get("input")):
            match item:
                case {"type": "additional_tools", "tools": list(tools)}:
                    added += tools
                case {"type": "tool_search_output", "tools": list(tools)}:
                    added += map(_loaded, tools)
        return body | {"tools": _merged(entries(body.get("tools")) + added)} if added else body

    @staticmethod
    def tools(body: Json) -> Iterator[Declaration]:
        for tool in entries(body.get("tools")):
            match tool:
                case {"type": "function", "name": str(name)}:
                    yield Declaration(name, tool.get("parameters"), tool.get("strict"))
                case {"type": "custom", "name": str()}:
                    yield custom_tools.declaration(tool)
                case {"type": "tool_search", "execution": "client"}:
                    yield Declaration(_SEARCH, tool.get("parameters") or {"type": "object"})
                case {"type": "namespace", "name": str(namespace)}:
                    for inner in Responses.tools(tool):
                        yield inner._replace(name=f"{namespace}__{inner.name}", namespace=namespace)

    @staticmethod
    def with_tools_restated(body: Json) -> Json:
        """vLLM knows a custom tool only outside any namespace, and 0.32 knows no tool search."""
        tools = []
        for tool in map(_described, entries(body.get("tools"))):
            match tool:
                case {"type": "tool_search", "execution": "client"}:
                    schema = tool.get("parameters") or {"type": "object"}
                    tools.append(tool | {"type": "function", "name": _SEARCH, "parameters": schema})
                case {"type": "namespace", "name": str(namespace), "tools": list(inner)} if any(
                    map(_is_custom, inner)
                ):
                    if functions := [each for each in inner if not _is_custom(each)]:
                        tools.append(tool | {"tools": functions})
                    tools += (_moved_out(each, namespace) for each in inner if _is_custom(each))
                case _:
                    tools.append(tool)
        if tools:
            body = body | {"tools": list(map(_without_format, tools))}
        if items := entries(body.get("input")):
            body = body | {"input": list(map(_without_namespace, items))}
        return body

    def read_whole(self, response: Json) -> list[Answer]:
        answer = Answer(holder=response)
        for position, item in enumerate(response["output"]):
            if item["type"] == "message":
                answer.content += "".join(part.get("text", "") for part in item["content"])
            elif item["type"].endswith("_call"):
                field = _CALL_TEXTS.get(item["type"])
                answer.calls[position] = Call(
                    _full_name(item) or item["type"], field and item[field]
                )
                self._correct(item)
        return [answer]

    def read_event(self, event: Json) -> list[Answer]:
        # The protocol has no events for the arguments of a search.
        self._is_hidden = "_arguments." in event["type"] and self._is_search(self._open_call)
        if event["type"] in ("response.completed", "response.incomplete"):
            return self.read_whole(event["response"])
        self._next_event = event.get("sequence_number", 0) + 1
        match event:
            case {"type": "response.output_item.added", "item": item}:
                self._open_call = _full_name(item)
                self._correct(item)
            case {"type": "response.function_call_arguments.done", "arguments": text} | {
                "type": "response.custom_tool_call_input.done",
                "input": text,
            }:
                return [Answer(calls={0: Call(self._open_call, text)})]
            case {"type": "response.output_item.done", "item": item}:
                self._correct(item)
        return []

    def rewritten(self) -> bytes:
        is_hidden, self._is_hidden = self._is_hidden, False
        return b"" if is_hidden else super().rewritten()

    def _is_search(self, name: str) -> bool:
        """A client's search is restated as a function, which keeps its `execution`."""
        tools = entries(self.request.get("tools")) if name == _SEARCH else []
        return any(tool.get("name") == name and "execution" in tool for tool in tools)

    def error_event(self, error: RailbedError) -> bytes:
        # The protocol has the fields at the top. The SDK raises only if they are under `error`.
        described = error_object(error, self.attempt.demands.request_id)
        event = {**described, "type": "error", "sequence_number": self._next_event}
        return b"event: error\ndata: " + to_bytes({**event, "error": described}) + b"\n\n"

    def _correct(self, item: Json) -> None:
        tool = self.attempt.demands.tools.get(item.get("name", ""))
        if item["type"] == "custom_tool_call" and tool and tool.namespace:
            item.update(
                namespace=tool.namespace, name=tool.name.removeprefix(f"{tool.namespace}__")
            )
            self.edited = True
        is_call = item["type"] == "function_call"
        if is_call and self.attempt.ran_out_of_tokens(0) and not _is_json(item["arguments"]):
            item["status"] = "incomplete"
            self.edited = True
        if is_call and self._is_search(_full_name(item)):
            arguments = json.loads(item["arguments"]) if _is_json(item["arguments"]) else {}
            item.update(type="tool_search_call", execution="client", arguments=arguments)
            del item["name"]
            self.edited = True


def _full_name(item: Json) -> str:
    return "__".join(filter(None, [item.get("namespace"), item.get("name")]))


def _is_custom(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("type") == "custom" and "name" in tool


def _moved_out(tool: Json, namespace: str) -> Json:
    return {**tool, "name": f"{namespace}__{tool['name']}"}


def _without_format(tool: Any) -> Any:
    if not _is_custom(tool):
        return tool
    return without(tool, "format") | {"description": custom_tools.description_of(tool)}


def _without_namespace(item: Any) -> Any:
    match item:
        case {"type": "custom_tool_call", "namespace": str(), "name": str()}:
            return without(item, "namespace") | {"name": _full_name(item)}
    return item


def _loaded(tool: Any) -> Any:
    """Return a copy of a tool that a search has found, which is no longer deferred."""
    match tool:
        case {"type": "namespace", "tools": list(inner)}:
            return tool | {"tools": list(map(_loaded, inner))}
        case dict():
            return without(tool, "defer_loading")
    return tool


def _described(tool: Any) -> Any:
    """Put a namespace's description before that of its first tool, since vLLM drops it."""
    match tool:
        case {"type": "namespace", "description": str(text), "tools": [dict(first), *others]}:
            both = "\n\n".join(filter(None, [text, str(first.get("description") or "")]))
            return tool | {"tools": [first | {"description": both}, *others]}
    return tool


def _merged(tools: list[Any]) -> list[Any]:
    """Keep the last tool of each name, and merge the namespaces that share one."""
    merged: dict[Any, Any] = {}
    members = defaultdict[str, list[Any]](list)
    for position, tool in enumerate(tools):
        match tool:
            case {"type": "namespace", "name": str(name), "tools": list(inner)}:
                members[name] += inner
                merged["namespace", name] = tool
            case {"name": str(name)}:
                merged[name] = tool
            case _:
                merged[position] = tool
    for name, inner in members.items():
        merged["namespace", name] = {**merged["namespace", name], "tools": _merged(inner)}
    return list(merged.values())


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
