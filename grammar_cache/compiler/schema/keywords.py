"""The keywords that contain subschemas, in any draft."""

from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any] | bool

HOLDS_ONE = frozenset(
    {
        "additionalItems",
        "additionalProperties",
        "contains",
        "else",
        "if",
        "items",
        "not",
        "propertyNames",
        "then",
        "unevaluatedItems",
        "unevaluatedProperties",
    }
)
HOLDS_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems", "items"})
HOLDS_MAP = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)


def subschemas(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the object schemas directly inside this one. Skip malformed keywords."""
    for keyword, value in schema.items():
        if isinstance(value, dict):
            if keyword in HOLDS_MAP:
                yield from (child for child in value.values() if isinstance(child, dict))
            elif keyword in HOLDS_ONE:
                yield value
        elif isinstance(value, list) and keyword in HOLDS_LIST:
            yield from (child for child in value if isinstance(child, dict))


def walk(schema: Any) -> Iterator[dict[str, Any]]:
    """Yield this schema and every object schema inside it, without following references."""
    pending = [schema] if isinstance(schema, dict) else []
    while pending:
        current = pending.pop()
        yield current
        pending.extend(subschemas(current))
