"""The input items of /v1/responses."""

import json
from collections.abc import Iterator
from typing import Any

from app.api.request.history.files import file_as_text
from app.api.request.history.pairing import in_call_order
from app.api.wire import Json, entries
from app.errors import InvalidRequest

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# The model sees each of these as a function's call. A row names the fields that hold the result,
# where that is not an item of its own.
_BUILT_IN_CALLS = {
    "apply_patch_call": (),
    "clock_call": (),
    "local_shell_call": (),
    "mcp_approval_request": (),
    "program": (),
    "shell_call": (),
    "tool_search_call": (),
    "code_interpreter_call": ("status", "outputs"),
    "file_search_call": ("status", "results"),
    "mcp_call": ("status", "output", "error"),
    "mcp_list_tools": ("tools", "error"),
    "web_search_call": ("status", "results"),
}
# A row names the field that has the id of the call, where `call_id` is missing.
_BUILT_IN_OUTPUTS = {
    "apply_patch_call_output": "call_id",
    "clock_call_output": "call_id",
    "local_shell_call_output": "id",
    "mcp_approval_response": "approval_request_id",
    "program_output": "call_id",
    "shell_call_output": "call_id",
    "tool_search_output": "call_id",
}
_NOT_SHOWN = ("type", "id", "call_id", "approval_request_id", "caller", "execution", "fingerprint")
_UNFINISHED = ("in_progress", "incomplete")


def with_prefill_marked(body: Json) -> Json:
    """vLLM continues a last assistant message whose `status` says that it is unfinished."""
    match items := entries(body.get("input")):
        case [*_, {"role": "assistant"} as last] if body.get("continue_final_message"):
            items = [*items[:-1], last | {"status": "incomplete"}]
            return body | {"input": items, "continue_final_message": True}
        case [*_, {"role": "assistant"} as last]:
            return body | {"continue_final_message": last.get("status") in _UNFINISHED}
        case _ if body.get("continue_final_message"):
            raise InvalidRequest("`continue_final_message` needs a last message of the assistant.")
    return body


def restate(body: Json) -> Json:
    if isinstance(given := body.get("input"), list):
        items = [each for item in given for each in _restated(item)]
        items = in_call_order(items, _calls_of, lambda item: _type(item) in _OUTPUTS, "call_id")
        return body | {"input": items}
    return body


def _type(item: Any) -> str:
    if not isinstance(item, dict) or (item.get("type") is None and "id" not in item):
        return "message"
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _restated(item: Any) -> Iterator[Any]:
    match kind := _type(item):
        case "message":
            yield _message(item)
        case "reasoning":
            # Only the model that wrote `encrypted_content` can read it.
            if text := _joined(item.get("content")) or _joined(item.get("summary")):
                content = [{"type": "reasoning_text", "text": text}]
                yield item | {"summary": [], "content": content, "encrypted_content": None}
        case "additional_tools":
            pass  # Its tools are already in `tools`.
        case _ if kind in _CALLS:
            yield item
        case _ if kind in _OUTPUTS:
            yield item | {"output": _parts(item.get("output"))}
        case _ if kind in _BUILT_IN_CALLS:
            yield from _as_function_call(item, _BUILT_IN_CALLS[kind])
        case _ if kind in _BUILT_IN_OUTPUTS:
            yield _output(item.get("call_id") or item.get(_BUILT_IN_OUTPUTS[kind]), _shown(item))
        case _:
            raise InvalidRequest(f"An input item of the type {kind!r:.80} is not supported.")


def _message(item: Any) -> Any:
    match item:
        case {"role": "assistant", "content": list(parts)}:
            # vLLM reads only the first part.
            text = {"type": "output_text", "text": _joined(_parts(parts))}
            return item | {"type": "message", "content": [text]}
        case {"content": list(parts)}:
            return item | {"content": _parts(parts)}
    return item


def _parts(content: Any) -> Any:
    return list(map(_part, content)) if isinstance(content, list) else content


def _part(part: Any) -> Any:
    match part:
        case {"type": "input_file"}:
            return {"type": "input_text", "text": file_as_text(part, "input_file")}
        case {"type": "input_image", "file_id": str()}:
            raise InvalidRequest("`file_id` is not supported: send the image in `image_url`.")
        case {"type": "input_image"}:
            return {"detail": "auto"} | part  # vLLM demands it in a tool's output.
        case {"type": "input_audio" | "input_video_reference" as kind}:
            raise InvalidRequest(f"A part of the type `{kind}` is not supported on this route.")
    return part


def _joined(parts: Any) -> str:
    texts = []
    for part in [parts] if isinstance(parts, str) else entries(parts):
        match part:
            case str(text) | {"text": str(text)} | {"refusal": str(text)}:
                texts.append(text)
            case _:
                kind = part.get("type") if isinstance(part, dict) else part
                raise InvalidRequest(f"The assistant's part {kind!r:.80} has no text.")
    return "\n".join(texts)


def _as_function_call(item: Json, result_fields: tuple[str, ...]) -> Iterator[Json]:
    arguments: Any = _shown(item, without=("status", *result_fields))
    name = item["type"].removesuffix("_call")
    if name == "tool_search":
        arguments = item.get("arguments")
    call_id = item.get("call_id") or item.get("id") or name
    yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": _text(arguments)}
    if result_fields:
        yield _output(call_id, {name: item[name] for name in result_fields if item.get(name)})


def _output(call_id: Any, result: Json) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": _text(result)}


def _shown(item: Json, without: tuple[str, ...] = ()) -> Json:
    hidden = _NOT_SHOWN + without
    return {name: value for name, value in item.items() if name not in hidden and value is not None}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _calls_of(item: Any) -> list[Any] | None:
    if _type(item) in _CALLS:
        return [item.get("call_id")]
    match item:
        case {"type": "reasoning"} | {"role": "assistant"}:
            return []
    return None
