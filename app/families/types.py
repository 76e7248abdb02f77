"""The types that a tool's arguments can have, for markup that writes `7` and `"7"` alike.

This runs on the event loop, so it only skims the schema, and may allow more than that does.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from grammar_cache.compiler.schema.references import References
from grammar_cache.errors import InvalidConstraint

_FIRST_CHARACTERS = {
    "null": "n",
    "boolean": "tf",
    "integer": "-0123456789",
    "number": "-0123456789",
    "array": "[",
    "object": "{",
    "string": "",
}
_OF_VALUE = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_MAX_DEPTH = 32


@dataclass(frozen=True)
class Types:
    names: frozenset[str]
    listed: frozenset[str] | None = None
    """Only these strings are allowed, if `enum` or `const` lists them."""

    def __and__(self, other: "Types") -> "Types":
        lists = [each.listed for each in (self, other) if each.listed is not None]
        return Types(self.names & other.names, frozenset.intersection(*lists) if lists else None)

    @classmethod
    def union(cls, options: list["Types"]) -> "Types":
        lists = [option.listed for option in options if option.may_be_string]
        listed = frozenset(text for each in lists for text in each or ())
        names = frozenset(name for option in options for name in option.names)
        return cls(names, None if None in lists else listed)

    @property
    def may_be_string(self) -> bool:
        return "string" in self.names

    def may_begin_with(self, character: str) -> bool:
        """Tell whether an allowed value that is not a string can begin with the character."""
        return any(character in _FIRST_CHARACTERS[name] for name in self.names)

    def is_other_than_string(self, text: str) -> bool:
        if text in (self.listed or ()) or text != text.strip():
            return False
        try:
            value = json.loads(text, parse_constant=int)  # `int` refuses NaN and Infinity
        except (ValueError, RecursionError):
            return False
        return _type_of(value) in self.names


_ALL = Types(frozenset(_FIRST_CHARACTERS))


class ArgumentTypes:
    def __init__(self, schema: Any) -> None:
        self._root = schema
        self._references = References(schema)
        self._values = _Skim(self._references, _own_types, Types.union)

    def of(self, name: str) -> Types:
        def of_member(schema: dict[str, Any]) -> Types:
            listed = schema.get("properties")
            if isinstance(listed, dict) and name in listed:
                return self._values.of(listed[name])
            others = None if "patternProperties" in schema else schema.get("additionalProperties")
            return self._values.of(others)

        def of_branches(options: list[Types]) -> Types:
            """Ignore the branches that do not mention the argument."""
            return Types.union([option for option in options if option != _ALL] or [_ALL])

        types = _Skim(self._references, of_member, of_branches).of(self._root)
        return types if types.names else _ALL


@dataclass
class _Skim:
    """A skim combines what `own` says of a schema and of those that apply to the same value."""

    references: References
    own: Callable[[dict[str, Any]], Types]
    either: Callable[[list[Types]], Types]
    known: dict[int, Types] = field(default_factory=dict)

    def of(self, schema: Any, depth: int = 0) -> Types:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return Types(frozenset()) if schema is False else _ALL
        if id(schema) not in self.known:
            self.known[id(schema)] = _ALL  # A cycle of references finds this.
            types = self.own(schema)
            for part in (self._target(schema), *_listed(schema, "allOf")):
                types &= self.of(part, depth + 1)
            for options in filter(None, (_listed(schema, "anyOf"), _listed(schema, "oneOf"))):
                types &= self.either([self.of(option, depth + 1) for option in options])
            null = [Types(frozenset({"null"}))] * (schema.get("nullable") is True)
            self.known[id(schema)] = Types.union([types, *null])
        return self.known[id(schema)]

    def _target(self, schema: dict[str, Any]) -> Any:
        if isinstance(reference := schema.get("$ref"), str):
            with suppress(InvalidConstraint):  # A tool that opts out was never compiled.
                return self.references.resolve(reference, schema, "")[0]
        return None


def _own_types(schema: dict[str, Any]) -> Types:
    types = _ALL
    if "type" in schema:
        types = _named(_listed(schema, "type") or [schema["type"]])
    if values := [schema["const"]] if "const" in schema else _listed(schema, "enum"):
        texts = frozenset(value for value in values if isinstance(value, str))
        types &= Types(_named(list(map(_type_of, values))).names, texts)
    return types


def _named(names: list[Any]) -> Types:
    names = names + ["integer"] * ("number" in names)
    return Types(frozenset(name for name in _FIRST_CHARACTERS if name in names))


def _type_of(value: Any) -> str:
    return "null" if value is None else _OF_VALUE.get(type(value), "string")


def _listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []
