"""Constraints as users keep them in files."""

import io
import json
import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

from grammar_cache import json_text, yaml_text
from grammar_cache.compiler.schema.wellformed import KEYWORDS
from grammar_cache.constraint import NARROWING
from grammar_cache.errors import InvalidConstraint, Place


class Kind(StrEnum):
    JSON = "json"
    REGEX = "regex"
    CHOICE = "choice"
    GRAMMAR = "grammar"
    STRUCTURAL_TAG = "structural_tag"


_BY_SUFFIX = dict.fromkeys((".ebnf", ".gbnf", ".lark"), Kind.GRAMMAR) | {".regex": Kind.REGEX}
_YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (".json", *_YAML_SUFFIXES, *_BY_SUFFIX)
_ANTHROPIC_TYPE = re.compile(r"\w+_\d{8}")
_MCP_PAGING = ("nextCursor", "_meta")
# None of these fields is a keyword of JSON Schema.
_BODY_FIELDS = {*Kind, "json_object"}
_REQUEST_FIELDS = {"model", "messages", "input", "prompt", "tool_choice", "extra_body"}
_FORMAT_FIELDS = ("response_format", "output_format", "text", "output_config")
_KIND_OF_FIELD = {
    **{name: name for name in _BODY_FIELDS},
    **{f"guided_{name}": name for name in _BODY_FIELDS},
    "cfg": "grammar",
}

Body = dict[str, Any]


def constraint_files(folder: Path) -> list[Path]:
    """List the files at any depth below `folder`, but not hidden ones like a ConfigMap's copies."""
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


def read_bodies(file: Path, kind: Kind | None = None) -> list[Body]:
    """Return a body for `POST /v1/grammars` for each constraint in the file."""
    try:
        data = file.read_bytes()
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except OSError as error:
        raise InvalidConstraint(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidConstraint(f"byte {error.start + 1} is not UTF-8; save it as UTF-8") from None
    if not text.strip():
        raise InvalidConstraint(f"`{file.name}` is empty")
    kind = kind or _BY_SUFFIX.get(file.suffix.lower())
    if kind is Kind.REGEX:
        return [{"regex": _regex_in(text)}]
    if kind is Kind.GRAMMAR:
        return [{"grammar": text}]
    if file.suffix.lower() not in _YAML_SUFFIXES:
        documents = [json_text.parse(text, file.name)]
    elif not (documents := yaml_text.parse_all(text, file.name)):
        raise InvalidConstraint(f"`{file.name}` is empty")
    if kind:
        return [{kind.value: document} for document in documents]
    return [body for document in documents for body in _bodies(document)]


def _regex_in(text: str) -> str:
    regex = re.sub(r"\n\s*\Z", "", text)
    if not regex.startswith("(?x)") and (blank := re.search(r"(?<!\\)[ \t]\Z", regex)):
        reason = "the regex ends in a blank; remove it, or write `[ ]` if it is meant"
        raise InvalidConstraint(reason, Place.in_text(regex, blank.start()))
    return regex


def _bodies(document: Any) -> list[Body]:
    match document:
        case list() if any(_is_tool(entry) or _unwrapped(entry) for entry in document):
            bodies = [body for entry in document for body in _unwrapped(entry)]
            # Tools are offered together, so they share one body.
            tools = [entry for entry in document if not _unwrapped(entry)]
            return [*bodies, {"tools": tools}] if tools else bodies
        case list():
            return [{"choice": document}]
        case _ if _is_tool(document):
            return [{"tools": [document]}]
        case {"jsonrpc": _, "result": {"tools": list()} as result}:
            return _bodies(result)
        case _ if bodies := _unwrapped(document):
            return bodies
        case {"tools": _} if KEYWORDS.isdisjoint(document):
            return [{name: value for name, value in document.items() if name not in _MCP_PAGING}]
        case dict() if _BODY_FIELDS & document.keys() and "type" not in document:
            return [document]
    return [{"json": document}]


def _unwrapped(document: Any) -> list[Body]:
    """Return what a request or a format contains, at any of the levels where people cut it out."""
    if not isinstance(document, dict) or _is_tool(document):
        return []
    given = {name: value for name, value in document.items() if value is not None}
    shared = {name: given[name] for name in ("samples", *NARROWING) if name in given}
    return [shared | body for body in _contents(given)]


def _contents(given: Body) -> Iterator[Body]:
    match given:
        case {"type": "json_object"} if not given.keys() & {"schema", "json_schema"}:
            yield {"json_object": True}
        case {"type": "structural_tag"} | {"structures": list(), "triggers": list()}:
            yield {"structural_tag": given}
        case {"type": "json_schema", "schema": schema}:
            yield {"json": schema}
        case {"type": "json_schema", "json_schema": inner} | {"format": dict(inner)}:
            yield from _unwrapped(inner)
        case _ if not KEYWORDS.isdisjoint(given):
            return
        case {"body": dict(inner)} | {"params": dict(inner)} if "custom_id" in given:
            yield from _unwrapped(inner)
        case _:
            yield from _in_request(given)


def _in_request(request: Body) -> Iterator[Body]:
    if isinstance(extra := request.get("extra_body"), dict):
        request = request | {name: value for name, value in extra.items() if value is not None}
    own = request.get("structured_outputs") or {}
    if not isinstance(own, dict):
        raise InvalidConstraint("`structured_outputs` must be an object", "/structured_outputs")
    narrowing = {name: own[name] for name in NARROWING if name in own}
    bodies = [own] if any(own[name] is not None for name in own.keys() - narrowing.keys()) else []
    for name in (*_FORMAT_FIELDS, "json_schema"):
        bodies += _unwrapped(request.get(name))
    if isinstance(request.get("schema"), dict | str):
        bodies.append({"json": request["schema"]})
    is_request = bool(bodies) or not _REQUEST_FIELDS.isdisjoint(request)
    # A body for `POST /v1/grammars` is left whole, so that a misspelt field in it is refused.
    for name, value in request.items():
        if name in _KIND_OF_FIELD and (is_request or name not in _BODY_FIELDS):
            bodies.append({_KIND_OF_FIELD[name]: value})
    if request.get("tools") and (is_request or bodies):
        bodies.append({"tools": request["tools"]})
    yield from (narrowing | body for body in bodies)


def _is_tool(document: Any) -> bool:
    match document:
        case {"type": "function" | "custom" | "namespace"} | {"function": {"name": str()}}:
            return True
        case {"name": str(), "type": str(kind)} if _ANTHROPIC_TYPE.fullmatch(kind):
            return True
        # A tool's `required` is often put beside its schema.
        case {"name": str()} if KEYWORDS & document.keys() <= {"required", "additionalProperties"}:
            return bool(document.keys() & {"parameters", "input_schema", "inputSchema"})
    return False
