"""Constraints as users keep them in files."""

import json
import re
from enum import StrEnum
from pathlib import Path
from typing import Any

from grammar_cache import json_text
from grammar_cache.errors import InvalidConstraint
from grammar_cache.schema.wellformed import KEYWORDS


class Kind(StrEnum):
    JSON = "json"
    REGEX = "regex"
    CHOICE = "choice"
    GRAMMAR = "grammar"
    STRUCTURAL_TAG = "structural_tag"


_BY_SUFFIX = dict.fromkeys((".ebnf", ".gbnf", ".lark"), Kind.GRAMMAR) | {".regex": Kind.REGEX}
_BODY_FIELDS = {*Kind, "json_object"}
_MCP_PAGING = ("nextCursor", "_meta")
_ANTHROPIC_TYPE = re.compile(r"\w+_\d{8}")
_SUFFIXES = (".json", *_BY_SUFFIX)


def constraint_files(folder: Path) -> list[Path]:
    """The files at any depth below `folder`. Hidden ones, such as a ConfigMap's copies, are not."""
    folder = folder.expanduser()
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise InvalidConstraint(f"{folder} is not a folder with {', '.join(_SUFFIXES)} files")
    return found


def read_constraint_file(file: Path, kind: Kind | None = None) -> dict[str, Any]:
    """The file as a body for `POST /v1/grammars`."""
    try:
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidConstraint(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidConstraint(f"byte {error.start + 1} is not UTF-8; save it as UTF-8") from None
    kind = kind or _BY_SUFFIX.get(file.suffix.lower())
    if kind is Kind.REGEX:
        return {"regex": text.rstrip("\r\n")}
    if kind is Kind.GRAMMAR:
        return {"grammar": text}
    document = json_text.parse(text, file.name)
    if kind:
        return {kind.value: document}
    if isinstance(document, list):
        is_tools = any(map(_is_tool, document)) and not any(map(_unwrapped, document))
        return {"tools" if is_tools else "choice": document}
    return _unwrapped(document) or _body(document)


def read_bodies(file: Path, kind: Kind | None = None) -> list[dict[str, Any]]:
    """A list of formats gives a body for each. Tools are offered together, so they share one."""
    body = read_constraint_file(file, kind)
    entries = body.get("choice")
    if kind or len(body) > 1 or not isinstance(entries, list) or not any(map(_unwrapped, entries)):
        return [body]
    bodies = [found for entry in entries if (found := _unwrapped(entry))]
    tools = [entry for entry in entries if not _unwrapped(entry)]
    return [*bodies, {"tools": tools}] if tools else bodies


def _body(document: Any) -> dict[str, Any]:
    match document:
        case _ if _is_tool(document):
            return {"tools": [document]}
        case {"jsonrpc": _, "result": {"tools": list()} as result}:
            return _body(result)
        case {"tools": _} if KEYWORDS.isdisjoint(document):
            return {name: value for name, value in document.items() if name not in _MCP_PAGING}
        case {"type": "structural_tag"}:
            return {"structural_tag": document}
        # None of these fields is a keyword of JSON Schema, so they mark a request body.
        case dict() if _BODY_FIELDS & document.keys() and "type" not in document:
            return document
    return {"json": document}


def _unwrapped(document: Any) -> dict[str, Any] | None:
    """What one of OpenAI's formats holds, at any of the levels where people cut it out."""
    match document:
        case {"type": "json_object"}:
            return {"json_object": True}
        case {"type": "json_schema", "schema": schema}:
            return {"json": schema}
        case {"type": "json_schema", "json_schema": inner}:
            return _unwrapped(inner)
        case dict() if not KEYWORDS.isdisjoint(document):
            return None
        case {"schema": dict(schema)}:
            return {"json": schema}
        case {"json_schema": inner} | {"response_format": inner}:
            return _unwrapped(inner)
    return None


def _is_tool(document: Any) -> bool:
    match document:
        case {"type": "function" | "custom" | "namespace"}:
            return True
        case {"name": str(), "type": str(kind)} if _ANTHROPIC_TYPE.fullmatch(kind):
            return True
        case {"name": str()} if KEYWORDS.isdisjoint(document):
            return bool(document.keys() & {"parameters", "input_schema", "inputSchema"})
    return False
