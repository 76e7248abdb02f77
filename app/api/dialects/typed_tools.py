"""Anthropic's typed tools. Its models know their arguments, and others have to be told."""

import json
import re
from typing import Any

from app.api.wire import Json
from app.errors import InvalidRequest

_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}
_RANGE = {"type": "array", "items": _WHOLE, "minItems": 2, "maxItems": 2}
_RUN_BY_SERVER = ("web_search", "web_fetch", "code_execution", "tool_search", "mcp_toolset")


def _command(name: str, optional: Json | None = None, **required: Json) -> Json:
    return {
        "properties": {"command": {"const": name}, **required, **(optional or {})},
        "required": ["command", *required],
    }


_EDITS = [
    _command("view", {"view_range": _RANGE}, path=_TEXT),
    _command("create", path=_TEXT, file_text=_TEXT),
    _command("str_replace", path=_TEXT, old_str=_TEXT, new_str=_TEXT),
]
_INSERT = _command("insert", path=_TEXT, insert_line=_WHOLE, insert_text=_TEXT)
_EDITOR = "View, create and edit text files. `old_str` must occur exactly once."

# The first pattern that fits the type is taken.
_DEFINITIONS: dict[str, tuple[str, Json]] = {
    r"bash_\d+": (
        "Run a command in a bash shell that lasts from call to call, or restart the shell.",
        {"properties": {"command": _TEXT, "restart": {"type": "boolean"}}, "minProperties": 1},
    ),
    "text_editor_(20241022|20250124)": (
        _EDITOR,
        {
            "anyOf": [
                *_EDITS,
                _command("insert", path=_TEXT, insert_line=_WHOLE, new_str=_TEXT),
                _command("undo_edit", path=_TEXT),
            ]
        },
    ),
    r"text_editor_\d+": (_EDITOR, {"anyOf": [*_EDITS, _INSERT]}),
    r"memory_\d+": (
        "Keep notes in files under /memories, which last from one conversation to the next.",
        {
            "anyOf": [
                *_EDITS,
                _INSERT,
                _command("delete", path=_TEXT),
                _command("rename", old_path=_TEXT, new_path=_TEXT),
            ]
        },
    ),
}


def with_examples(tool: Any) -> Any:
    """Put a tool's `input_examples` in its description, since vLLM drops them."""
    match tool:
        case {"input_examples": [_, *_] as examples}:
            shown = f"Example inputs: {json.dumps(examples, ensure_ascii=False)}"
            return tool | {"description": f"{tool.get('description') or ''}\n\n{shown}".lstrip()}
    return tool


def with_definition(tool: Any) -> Any:
    """Give a typed tool its description and schema. Any other tool is left as it is."""
    match tool:
        case {"type": str(kind)} if kind != "custom" and "input_schema" not in tool:
            for pattern, (description, schema) in _DEFINITIONS.items():
                if re.fullmatch(pattern, kind):
                    schema = {"type": "object", **schema}
                    return {"description": description, **tool, "input_schema": schema}
            if kind.startswith(_RUN_BY_SERVER):
                raise InvalidRequest(
                    f"The tool type {kind!r:.80} is for a server to run: this one runs no tools."
                )
            raise InvalidRequest(
                f"The arguments of the tool type {kind!r:.80} are not known here: "
                "give it an `input_schema`."
            )
    return tool
