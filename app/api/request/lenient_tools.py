"""Loosening a tool that is not `strict`, after the compiler has refused its schema."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from app.demands import Demands, Tool
from app.families.blame import ToolRefused
from grammar_cache.compiler.schema import keywords
from grammar_cache.compiler.schema.drafts import upgrade
from grammar_cache.compiler.schema.references import References
from grammar_cache.compiler.schema.wellformed import TYPES, constraining
from grammar_cache.errors import ConstraintError, InvalidConstraint
from grammar_cache.json_text import to_path

# Correcting runs on the event loop, and each attempt renders the prompt and asks the compiler.
MAX_CORRECTED_SUBSCHEMAS = 5000
MAX_ATTEMPTS = 8

_TYPE_NAMES = {name: name for name in TYPES} | {
    alias: name
    for name, aliases in {
        "integer": "int long int32 int64",
        "number": "float double decimal",
        "string": "str text",
        "boolean": "bool",
        "array": "list tuple",
        "object": "dict map",
        "null": "none",
    }.items()
    for alias in aliases.split()
}
# Parsing a regex is the compiler's work.
_LEFT_TO_COMPILER = ("pattern", "patternProperties")
_NAMES_SUBSCHEMAS = ("properties", "$defs", "definitions", *keywords.HOLDS_LIST)


def loosened(demands: Demands, refusal: ToolRefused, attempts: int) -> Demands:
    """Return the demands to try next. Raise the refusal if the tool is strict."""
    blamed = demands.tools[refusal.name]
    if blamed.is_strict or not blamed.is_enforced:
        raise refusal
    loose = [tool for tool in demands.tools.values() if tool.is_enforced and not tool.is_strict]
    if attempts >= MAX_ATTEMPTS:
        changed = {tool.name: _unenforced(tool, "too many tools have faults") for tool in loose}
    else:
        changed = {tool.name: tool for tool in _all_corrected(loose)} if attempts == 1 else {}
        if blamed.name not in changed:
            changed[blamed.name] = _without(blamed, refusal.fault)
    return replace(demands, tools={**demands.tools, **changed})


def _all_corrected(tools: list[Tool]) -> Iterator[Tool]:
    room = MAX_CORRECTED_SUBSCHEMAS
    for tool in tools:
        room -= len(list(islice(keywords.walk(tool.parameters), room + 1)))
        if room < 0:
            return
        schema = copy.deepcopy(dict(tool.parameters))
        references = References(schema)
        if faults := [
            fault for each in keywords.walk(schema) for fault in _correct(each, references)
        ]:
            yield replace(tool, parameters=schema, warnings=(*tool.warnings, *faults))


def _correct(schema: dict[str, Any], references: References) -> Iterator[str]:
    """Correct one schema object in place, and yield what was wrong with it."""
    if isinstance(properties := schema.get("properties"), dict):
        yield from _correct_properties(schema, properties)
    elif properties == []:
        schema["properties"] = {}
        yield "`properties` is an empty list, and was read as an object"
    if schema.get("enum") == []:
        del schema["enum"]
        yield "`enum` is empty, and was left out"
    if isinstance(declared := schema.get("type"), str | list):
        given = [declared] if isinstance(declared, str) else declared
        names = [_TYPE_NAMES.get(str(name).lower()) for name in given]
        if names != given and all(names):
            schema["type"] = names
            yield f"the type {declared!r:.40} was read as {' or '.join(map(str, names))}"
    for keyword in [keyword for keyword in schema if keyword not in _LEFT_TO_COMPILER]:
        try:
            constraining(upgrade({keyword: schema[keyword]}, None), "")
            if keyword == "$ref" and schema[keyword] is not None:
                references.resolve(schema[keyword], schema, "/$ref")
        except InvalidConstraint as error:
            del schema[keyword]
            yield f"{error.reason}; `{keyword}` was left out"


def _correct_properties(schema: dict[str, Any], properties: dict[str, Any]) -> Iterator[str]:
    required = []
    for name, value in properties.items():
        if not isinstance(value, dict | bool):
            properties[name] = {"type": value} if isinstance(value, str) else {}
            yield f"the property {name!r:.40} is not a schema"
        elif isinstance(value, dict) and isinstance(value.get("required"), bool):
            required += [name] * value.pop("required")
            yield f"`required` belongs beside `properties`, and not on {name!r:.40}"
    if required:
        listed = schema.get("required")
        schema["required"] = [*(listed if isinstance(listed, list) else []), *required]


def _without(tool: Tool, fault: ConstraintError) -> Tool:
    """Drop the keyword that is at fault, or allow any value in the place of such a subschema."""
    schema = copy.deepcopy(dict(tool.parameters))
    holder: Any = schema
    try:
        *steps, last = to_path(fault.place.pointer or "")
        for step in steps:
            holder = holder[int(step) if isinstance(holder, list) else step]
        key = int(last) if isinstance(holder, list) else last
        if isinstance(holder[key], dict | bool) and steps and steps[-1] in _NAMES_SUBSCHEMAS:
            holder[key] = {}
        else:
            del holder[key]
    except (LookupError, TypeError, ValueError):
        return _unenforced(tool, str(fault))
    return replace(tool, parameters=schema, warnings=(*tool.warnings, f"{fault}; it was left out"))


def _unenforced(tool: Tool, reason: str) -> Tool:
    return replace(tool, is_enforced=False, warnings=(f"{reason}; any arguments are taken",))
