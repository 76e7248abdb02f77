"""The messages of /v1/messages, and their blocks."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from app.api.request.history.files import decoded, with_heading
from app.api.request.history.pairing import in_call_order
from app.api.wire import Json, entries
from app.errors import InvalidRequest
from app.images.parts import image_url

# These are the blocks that vLLM puts in the prompt, by the place where they stand.
_READ = {
    "system": ("text", "tool_addition", "tool_removal"),
    "user": ("text", "image", "tool_result"),
    "assistant": ("text", "image", "thinking", "redacted_thinking", "tool_use", "tool_result"),
    "tool_result": ("text", "image", "tool_reference"),
}
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def with_prefill_marked(body: Json) -> Json:
    """Continue a last assistant turn that ends in text, unless the request says not to."""
    match entries(body.get("messages"))[-1:]:
        case [{"role": "assistant", "content": str(text) | [*_, {"text": str(text)}]}] if text:
            if body.get("continue_final_message") is not False:
                return body | {"continue_final_message": True}
        case _ if body.get("continue_final_message"):
            raise InvalidRequest("`continue_final_message` needs a last message of the assistant.")
    return body


def restate(body: Json, *, may_end_open: bool) -> Json:
    body = body.copy()
    if isinstance(body.get("system"), list):
        body["system"] = _blocks(body["system"], "system")
    if given := entries(body.get("messages")):
        match given:
            case [_, *_, {"role": "assistant", "content": "" | []}]:
                given = given[:-1]  # An empty prefill counts as no prefill.
        pieces = [piece for message in given for piece in _pieces(message)]
        ordered = in_call_order(
            pieces, _calls_of, _is_result, "tool_use_id", may_end_open=may_end_open
        )
        body["messages"] = [
            {"role": "user", "content": [each]} if _is_result(each) else each for each in ordered
        ]
    options = body.get("chat_template_kwargs") or {}
    if body.get("continue_final_message") and isinstance(options, dict):
        # vLLM drops the field on this route, so app/engine/start/handlers.py reads it from here.
        body["chat_template_kwargs"] = options | {"continue_final_message": True}
    return body


def _pieces(message: Any) -> Iterator[Any]:
    """Yield each tool result by itself, and the blocks between them as messages."""
    match message:
        case {"role": "system" | "user" | "assistant" as role, "content": [_, *_] as content}:
            for are_results, group in groupby(_blocks(content, role), _is_result):
                blocks = list(group)
                yield from blocks if are_results else [message | {"content": blocks}]
        case _:
            yield message


def _blocks(content: Any, place: str) -> list[Any]:
    given = [_text(content)] if isinstance(content, str) else content
    if not isinstance(given, list):
        raise InvalidRequest("The `content` of a block must be a string or a list of blocks.")
    blocks = []
    for block in given:
        kind = block.get("type") if isinstance(block, dict) else block
        restated = _restated(block) if isinstance(block, dict) else [{}]
        blocks += restated
        if any(each.get("type") not in _READ[place] for each in restated):
            raise InvalidRequest(
                f"A block of the type {kind!r:.80} is not supported in {place} content."
            )
    return blocks


def _restated(block: Any) -> list[Any]:
    match block:
        case {"type": "document"}:
            heading = {name: block.get(name) for name in ("title", "context")}
            return _headed(_document(block.get("source")), heading)
        case {"type": "search_result"}:
            heading = {name: block.get(name) for name in ("title", "source")}
            return _headed(_blocks(block.get("content"), "tool_result"), heading)
        case {"type": "image", "source": {"type": "file"}}:
            raise InvalidRequest("An `image` from a `file` is not supported: send its data.")
        case {"type": "image"} if not image_url(block):
            raise InvalidRequest("An `image` needs a `source` with its `data` or its `url`.")
        case {"toolset_name": str()}:
            raise InvalidRequest("`toolset_name` is not supported: this server has no toolsets.")
        case {"type": "tool_result" | "mcp_tool_result"}:
            return [_result(block, _blocks(block.get("content") or [], "tool_result"))]
        case {"type": str(kind)} if kind.endswith("_tool_result"):
            shown = json.dumps(_readable(block.get("content")), ensure_ascii=False)
            return [_result(block, [_text(shown)])]
        case {"type": kind} if kind in _SERVER_CALLS:
            return [block | {"type": "tool_use"}]
    return [block]


def _document(source: Any) -> list[Any]:
    match source:
        case {"type": "text", "data": str(text)}:
            return [_text(text)]
        case {"type": "content", "content": content}:
            return _blocks(content, "tool_result")
        case {"type": "base64", "media_type": str(kind), "data": data} if kind.startswith("text/"):
            return [_text(decoded(data, "document.source.data"))]
    named = source.get("type") if isinstance(source, dict) else None
    raise InvalidRequest(
        f"A `document` with a `source` of the type {named!r:.80} is not supported: this server "
        "reads no PDF and fetches no file. Send its text, in a source of the type `text`."
    )


def _result(block: Json, content: list[Any]) -> Json:
    if block.get("status") == "running":
        raise InvalidRequest('A tool result with `status: "running"` is not supported.')
    if block.get("is_error") or block.get("status") == "failed":
        content = [_text("Error: the tool call failed."), *content]
    return {"type": "tool_result", "tool_use_id": block.get("tool_use_id"), "content": content}


def _readable(value: Any) -> Any:
    """Return a server tool's result without the parts that only Anthropic can decrypt."""
    match value:
        case {"type": "document"}:
            return _restated(value)
        case dict():
            return {
                name: _readable(each)
                for name, each in value.items()
                if not name.startswith("encrypted_") and name != "cache_control"
            }
        case list():
            return list(map(_readable, value))
    return value


def _headed(blocks: list[Any], heading: Json) -> list[Any]:
    text = with_heading("", **heading).rstrip()
    return [_text(text), *blocks] if text else blocks


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _is_result(piece: Any) -> bool:
    return isinstance(piece, dict) and piece.get("type") == "tool_result"


def _calls_of(piece: Any) -> list[Any] | None:
    match piece:
        case {"role": "assistant", "content": content}:
            return [block.get("id") for block in entries(content) if block["type"] == "tool_use"]
    return None
