"""Custom tools, whose input is text. The model calls each as a function with one string."""

import json
import re
from typing import Any

from app.api.dialects.base import Declaration
from app.api.wire import Json
from app.errors import InvalidRequest

PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}
_KINDS = {"lark": "grammar", "regex": "regex"}
_OPENING = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# This matches only whole characters, so a high surrogate waits for the low one.
_CHARACTERS = re.compile(
    r'(?:[^"\\]|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})*+'
)


def declaration(tool: Json) -> Declaration:
    return Declaration(tool["name"], is_custom=True, input=_input_constraint(tool))


def _input_constraint(tool: Json) -> Json | None:
    """Return the tool's `structured_outputs` object. Only chat nests the grammar."""
    match tool.get("format"):
        case None | {"type": "text"}:
            return None
        case {"grammar": {"syntax": "lark" | "regex" as syntax, "definition": str(definition)}} | {
            "syntax": "lark" | "regex" as syntax,
            "definition": str(definition),
        }:
            return {_KINDS[syntax]: definition}
    raise InvalidRequest(
        f"The `format` of the tool {tool['name']!r:.80} must be text, or a grammar with a "
        "`definition` and the `syntax` lark or regex."
    )


def description_of(tool: Json) -> str:
    """Return the description with the grammar, which the model would not see otherwise."""
    shown = [
        f"The input must match this {kind}:\n{text}"
        for kind, text in (_input_constraint(tool) or {}).items()
    ]
    return "\n\n".join(filter(None, [str(tool.get("description") or ""), *shown]))


def as_arguments(text: Any) -> str:
    return json.dumps({"input": text}, ensure_ascii=False)


class InputReader:
    """This reader extracts the input from streamed pieces of the function's arguments."""

    def __init__(self) -> None:
        self._unread = ""
        self._is_open = False

    def add(self, piece: str) -> str:
        self._unread += piece
        if not self._is_open:
            if (opening := _OPENING.match(self._unread)) is None:
                return ""
            self._unread, self._is_open = self._unread[opening.end() :], True
        found = _CHARACTERS.match(self._unread)
        assert found is not None  # The pattern matches the empty text.
        self._unread = self._unread[found.end() :]
        text: str = json.loads(f'"{found[0]}"', strict=False)
        return text
