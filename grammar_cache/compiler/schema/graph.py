"""A schema as a graph of checked draft 2020-12 nodes, with each reference a plain edge."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from grammar_cache.compiler.schema import keywords
from grammar_cache.json_text import to_pointer

_IN_PLACE = ("$ref", "allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas")


class Node:
    """A node is one schema. Its `keywords` have nodes in the place of schemas and references."""

    def __init__(self, pointer: str, keywords: dict[str, Any] | None = None) -> None:
        self.pointer = pointer
        self.keywords = keywords or {}
        self.written: dict[str, Any] = {}
        """The document spells the schema this way."""

    def __repr__(self) -> str:
        return f"Node({self.pointer!r})"

    def applied_in_place(self, through: tuple[str, ...] = _IN_PLACE) -> Iterator[Node]:
        """Yield this node, and those that may apply to the same value through these keywords."""
        seen, pending = {self}, [self]
        for node in pending:
            yield node
            for keyword in through:
                value = node.keywords.get(keyword, [])
                if isinstance(value, dict):
                    value = list(value.values())
                for child in value if isinstance(value, list) else [value]:
                    if child not in seen:
                        seen.add(child)
                        pending.append(child)


def map_subschemas(schema: dict[str, Any], change: Callable[[Any, str], Any]) -> dict[str, Any]:
    """Return the keywords with `change` applied to each subschema and its relative pointer."""
    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in keywords.HOLDS_MAP:
            changed[keyword] = {
                name: change(child, to_pointer([keyword, name])) for name, child in value.items()
            }
        elif keyword in keywords.HOLDS_ONE:
            changed[keyword] = change(value, f"/{keyword}")
        elif keyword in keywords.HOLDS_LIST:
            changed[keyword] = [change(one, f"/{keyword}/{at}") for at, one in enumerate(value)]
    return changed
