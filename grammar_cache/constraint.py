"""What a request asks of its answer, read from vLLM's `structured_outputs` object.

This runs on the event loop, so it takes linear time and parses no grammar.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from grammar_cache import json_text
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from grammar_cache.notation import JSON, Notation

# The largest schema of the MaskBench sample has 0.9 MB, and the deepest 34 levels.
MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 128

Kind = Literal["json", "regex", "choice", "grammar", "structural_tag"]

_FIELDS = ("json", "json_object", "regex", "choice", "grammar", "structural_tag")
_VERBATIM = re.compile(r'x-verbatim(?:\\?"\s*:\s*true|: True)')
# Anthropic's SDK moves the keywords it does not know to a last paragraph, `{key: value, ...}`.
_MOVED_VERBATIM = re.compile(r"(?:\{|, )x-verbatim: True[,}]")
NARROWING = ("disable_any_whitespace", "disable_additional_properties")


class ServerTag(msgspec.Struct, frozen=True, omit_defaults=True):
    """The server says this about a structural tag that it wrote. No request can supply it."""

    owners: tuple[tuple[str, str | None], ...] = ()
    """Each format that the caller gave has its pointer here, with its tool or None."""
    arguments: tuple[str, ...] = ()
    """The schemas at these pointers are a call's arguments, and are written in `notation`."""
    notation: Notation = JSON
    escaped: tuple[str, ...] = ()
    """The text of the formats at these pointers lies inside a JSON string."""
    markers: tuple[str, ...] = ()
    """The answer may contain these delimiters, though no format spells them out."""


class Constraint(msgspec.Struct, frozen=True):
    kind: Kind
    text: str
    """The text is the regex or the grammar, or compact JSON for a schema, a choice or a tag."""
    disable_any_whitespace: bool = True
    disable_additional_properties: bool = True
    server_tag: ServerTag = ServerTag()


def may_be_verbatim(text: str) -> bool:
    """Tell whether the text of a schema, a grammar or a tag has the keyword."""
    return _VERBATIM.search(text) is not None


def read_constraint(
    structured_outputs: Mapping[str, Any], *, max_bytes: int = MAX_BYTES, max_depth: int = MAX_DEPTH
) -> Constraint:
    if not isinstance(structured_outputs, Mapping):
        raise InvalidConstraint("`structured_outputs` must be an object")
    given = {name: value for name, value in structured_outputs.items() if value is not None}
    flags = {name: given.pop(name, True) for name in NARROWING}
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise InvalidConstraint(f"`{name}` must be true or false")
    field = _only_field(given)
    if isinstance(given[field], str):
        _check_size(len(given[field]), field, max_bytes)
    kind, text = _read_field(field, given[field], max_depth)
    try:
        _check_size(len(text.encode()), field, max_bytes)
    except UnicodeEncodeError as error:
        raise InvalidConstraint(
            f"`{field}` holds a lone surrogate at character {error.start + 1}"
        ) from None
    return Constraint(kind, text, **flags)


def _only_field(given: dict[str, Any]) -> str:
    if "whitespace_pattern" in given:
        raise InvalidConstraint(
            "`whitespace_pattern` is not supported; "
            "set `disable_any_whitespace` to false for free whitespace"
        )
    for name in given:
        if name not in _FIELDS:
            raise InvalidConstraint(
                f"unknown field {name!r:.80} in `structured_outputs`; "
                f"the fields are {', '.join(_FIELDS + NARROWING)}"
            )
    named = [name for name in given if name != "json_object" or given[name] is not False]
    if len(named) != 1:
        raise InvalidConstraint(
            f"give exactly one of {', '.join(_FIELDS)}; got {' and '.join(named) or 'none'}"
        )
    return named[0]


def _check_size(size: int, field: str, max_bytes: int) -> None:
    if size > max_bytes:
        raise ConstraintTooComplex(f"`{field}` is larger than the limit of {max_bytes} bytes")


def _read_field(field: str, value: Any, max_depth: int) -> tuple[Kind, str]:
    match field, value:
        case "json_object", True:
            return "json", '{"type":"object"}'
        case "json", _:
            schema = json_text.parse(value, field) if isinstance(value, str) else value
            if not isinstance(schema, dict | bool):
                raise InvalidConstraint("`json` must be a JSON Schema: an object or a boolean")
            return "json", _write_schemas(schema, field, max_depth)
        case "regex", str():
            return "regex", value
        case "choice", list() | tuple():
            return "choice", json_text.write(_read_choices(list(value)), field, max_depth)
        case "grammar", str():
            grammar = value.removeprefix("\ufeff").replace("\r\n", "\n")
            if not grammar.strip():
                raise InvalidConstraint("`grammar` is empty")
            return "grammar", grammar
        case "structural_tag", str() | dict():
            tag = json_text.parse(value, field) if isinstance(value, str) else value
            return "structural_tag", _write_schemas(_read_tag(tag), field, max_depth)
    expected = {
        "json_object": "true",
        "choice": "a list of strings",
        "structural_tag": "an object or a string",
    }
    raise InvalidConstraint(f"`{field}` must be {expected.get(field, 'a string')}")


def _write_schemas(document: Any, field: str, max_depth: int) -> str:
    text = json_text.write(document, field, max_depth)
    if not _MOVED_VERBATIM.search(text):
        return text
    return json_text.write(json.loads(text, object_hook=_with_moved_verbatim), field, max_depth)


def _with_moved_verbatim(schema: dict[str, Any]) -> dict[str, Any]:
    description = schema.get("description")
    if not (isinstance(description, str) and description.endswith("}")):
        return schema
    _, opening, moved = f"\n\n{description}".rpartition("\n\n{")
    if opening and _MOVED_VERBATIM.search("{" + moved):
        return schema | {"x-verbatim": schema.get("x-verbatim", True)}
    return schema


def _read_choices(choices: list[Any]) -> list[str]:
    if not choices:
        raise InvalidConstraint("`choice` is empty, so no answer can satisfy it")
    for index, choice in enumerate(choices):
        if not isinstance(choice, str):
            raise InvalidConstraint("`choice` must be a list of strings", f"/{index}")
    return list(dict.fromkeys(choices))


def _read_tag(tag: Any) -> dict[str, Any]:
    """Return the tag in xgrammar's current form, whichever form it came in."""
    if not isinstance(tag, dict) or (tag.get("format") is None) == (tag.get("structures") is None):
        raise InvalidConstraint(
            "`structural_tag` must be an object with either `format`, "
            "or `structures` and `triggers`"
        )
    if tag.get("format") is not None:
        return {"type": "structural_tag", "format": tag["format"]}
    if not isinstance(tag["structures"], list):
        raise InvalidConstraint("`structures` must be a list", "/structures")
    tags = [_read_structure(entry, index) for index, entry in enumerate(tag["structures"])]
    triggered = {"type": "triggered_tags", "triggers": tag.get("triggers"), "tags": tags}
    return {"type": "structural_tag", "format": triggered}


def _read_structure(structure: Any, index: int) -> dict[str, Any]:
    match structure:
        case {"begin": str(begin), "end": str(end), "schema": schema}:
            if isinstance(schema, str):
                schema = json_text.parse(schema, f"structural_tag/structures/{index}/schema")
            content = {"type": "json_schema", "json_schema": True if schema is None else schema}
            return {"type": "tag", "begin": begin, "content": content, "end": end}
    raise InvalidConstraint(
        "a structure needs a `schema` and the strings `begin` and `end`", f"/structures/{index}"
    )
