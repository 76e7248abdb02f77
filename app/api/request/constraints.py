"""The fields that ask for a constraint. Every route takes all of them, so none is ever ignored."""

import json
from typing import Any

from app.api.dialects import Dialect
from app.api.wire import Json, without
from grammar_cache.constraint import NARROWING, Constraint
from grammar_cache.errors import InvalidConstraint

FORMAT_FIELDS = ("response_format", "output_format", "text.format", "output_config.format")
_OLD_FIELDS = {
    "guided_json": "json",
    "guided_json_object": "json_object",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
    "structural_tag": "structural_tag",
}
# Other servers take a constraint in these fields, which vLLM would silently drop.
_REFUSED_FIELDS = {
    "functions": "`tools`",
    "function_call": "`tool_choice`",
    "guided_whitespace_pattern": "`structured_outputs.disable_any_whitespace`",
    **dict.fromkeys(
        [
            *("ebnf", "format", "grammar", "json_schema", "regex", "schema", "response_schema"),
            *("guided_decoding", "guided_options_request", "logits_processors"),
        ],
        "`structured_outputs`",
    ),
}
CONSTRAINT_FIELDS = frozenset(
    {"structured_outputs", "response_format", "output_format", "output_config", "tools"}
    | {"tool_choice", "railbed", *_OLD_FIELDS, *_REFUSED_FIELDS}
)


def asked_constraints(body: Json, dialect: type[Dialect]) -> dict[str, Json]:
    """Return a `structured_outputs` object for each field that asks for a constraint."""
    fields = _without_nulls(body.get("structured_outputs"), "structured_outputs")
    asked = {"structured_outputs": without(fields, *NARROWING)}
    for name, kind in {**_OLD_FIELDS, **dialect.own_fields}.items():
        if body.get(name) is not None:
            asked[name] = {kind: body[name]}
    asked |= {name: _read_format(_format(body, name), name) for name in FORMAT_FIELDS}
    for name, instead in _REFUSED_FIELDS.items():
        if name not in dialect.own_fields and body.get(name) not in (None, [], ""):
            raise InvalidConstraint(f"`{name}` is not supported on this route; use {instead}.")
    return {name: found for name, found in asked.items() if found}


def asked_narrowing(body: Json) -> Json:
    fields = _without_nulls(body.get("structured_outputs"), "structured_outputs")
    return {name: fields[name] for name in NARROWING if name in fields}


def format_description(body: Json) -> Any:
    """Return the description that OpenAI's formats have beside the schema."""
    for name in FORMAT_FIELDS:
        match _format(body, name):
            case {"json_schema": {"description": text}} | {"description": text}:
                return text
    return None


def restate_constraint(body: Json, dialect: type[Dialect], constraint: Constraint | None) -> Json:
    """Return a body that vLLM accepts, and for which it parses no grammar on the event loop."""
    own = dialect.format_field
    found = _read_format(_format(body, own), own) if own else {}
    # Some chat templates show the format to the model, and Responses echoes it.
    keeps_own = "json_object" in found or isinstance(found.get("json"), dict)
    body = without(body, "railbed", "structured_outputs", *_OLD_FIELDS, *dialect.own_fields)
    for name in FORMAT_FIELDS:
        if keeps_own and name == own:
            continue
        parent, _, key = name.rpartition(".")
        if not parent:
            body.pop(key, None)
        elif isinstance(body.get(parent), dict):
            body[parent] = without(body[parent], key)
    # Some parsers wrap the constraint in their model's markup, so they must see it.
    needs_showing = dialect.has_parsers and not keeps_own
    names_tool = isinstance(body.get("tool_choice"), dict)
    if needs_showing and not names_tool and constraint and constraint.kind != "structural_tag":
        value = json.loads(constraint.text) if constraint.kind == "choice" else constraint.text
        body["structured_outputs"] = {constraint.kind: value}
    return body


def _format(body: Json, name: str) -> Any:
    parent, _, key = name.rpartition(".")
    fields = body.get(parent) if parent else body
    return fields.get(key) if isinstance(fields, dict) else None


def _read_format(spelled: Any, name: str) -> Json:
    if not (fields := _without_nulls(spelled, name)):
        return {}
    match fields.get("type", "json_schema" if "schema" in fields else None):
        case "text" if not fields.keys() & {"schema", "json_schema"}:
            return {}
        case "json_object" if not fields.keys() & {"schema", "json_schema"}:
            return {"json_object": True}
        case "json_schema":
            definition = _without_nulls(fields.get("json_schema", fields), f"{name}.json_schema")
            if "schema" not in definition:
                raise InvalidConstraint(f"`{name}` has the type json_schema and no `schema`.")
            return {"json": definition["schema"]}
        case "structural_tag":
            return {"structural_tag": fields}
    raise InvalidConstraint(
        f"`{name}` must have the type text, json_object, json_schema or structural_tag, "
        "and only json_schema takes a schema."
    )


def _without_nulls(value: Any, name: str) -> Json:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InvalidConstraint(f"`{name}` must be an object.")
    return {key: item for key, item in value.items() if item is not None}
