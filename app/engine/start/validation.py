"""Bounding what vLLM's request models cost to validate, which happens on the event loop.

Pydantic tries each item of a Responses input against dozens of types, and reports each failure of
each. The models here take the same requests, and give the same values.
"""

from collections import defaultdict
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

Schema = dict[str, Any]

_NOT_SCHEMAS = ("metadata", "default", "serialization", "config", "expected")
_ANY_TYPE, _NO_TYPE = "*", "-"
_LEAST_CHOICES = 8


def quicken_validation(app: FastAPI) -> None:
    for route in app.routes:
        if field := getattr(route, "body_field", None):
            quicken(field._type_adapter)


def quicken(adapter: TypeAdapter[Any]) -> None:
    schema: Any = adapter.core_schema
    definitions = {each["ref"]: each for each in schema.get("definitions", ())}
    adapter.validator = SchemaValidator(_rewritten(schema, definitions), _use_prebuilt=False)


def _rewritten(node: Any, definitions: dict[str, Schema]) -> Any:
    if isinstance(node, list):
        return [_rewritten(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    # A mapping of fields can have a field called "type".
    is_schema = isinstance(node.get("type"), str)
    schema = {
        key: value if is_schema and key in _NOT_SCHEMAS else _rewritten(value, definitions)
        for key, value in node.items()
    }
    match schema.get("type"):
        case "list" | "dict":
            return schema | {"fail_fast": True}
        case "union" if len(schema["choices"]) >= _LEAST_CHOICES and "ref" not in schema:
            return _by_type(schema, definitions)
    return schema


def _by_type(union: Schema, definitions: dict[str, Schema]) -> Any:
    """Try only the choices that an item's `type` does not rule out."""
    choices: dict[str, list[Schema]] = defaultdict(list)
    for choice in union["choices"]:
        if (types := _types_of(choice, definitions)) is None:
            return union
        for name in types:
            choices[name].append(choice)

    def type_of(item: Any) -> str:
        name = item.get("type") if isinstance(item, dict) else getattr(item, "type", None)
        name = _NO_TYPE if name is None else name
        return name if isinstance(name, str) and name in choices else _ANY_TYPE

    unions: Any = {name: union | {"choices": each} for name, each in choices.items()}
    return core_schema.tagged_union_schema(unions | {_ANY_TYPE: union}, type_of)


def _types_of(choice: Any, definitions: dict[str, Schema]) -> list[str] | None:
    """Return the values that a choice's `type` field takes, or None if they cannot be listed."""
    match choice:
        case {"type": "definition-ref", "schema_ref": ref}:
            return _types_of(definitions[ref], definitions)
        case {"type": "model" | "model-field", "schema": inner}:
            return _types_of(inner, definitions)
        case {"type": "model-fields" | "typed-dict", "fields": {"type": field}}:
            return _types_of(field, definitions)
        case {"type": "typed-dict-field", "required": True, "schema": inner}:
            return _types_of(inner, definitions)
        case {"type": "typed-dict-field" | "default" | "nullable", "schema": inner}:
            types = _types_of(inner, definitions)
            return types and list(dict.fromkeys([*types, _NO_TYPE]))
        case {"type": "tagged-union", "choices": choices} if _ANY_TYPE in choices:
            return [name for name in choices if name != _ANY_TYPE]
        case {"type": "literal", "expected": expected}:
            return list(expected)
    return None
