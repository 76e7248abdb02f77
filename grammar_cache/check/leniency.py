"""Rewriting old drafts and common deviations in a schema to plain draft 2020-12."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin

from grammar_cache.json_text import to_pointer

# The document gets this base URI, which can never resolve.
ADDRESS = "https://schema.invalid/"

Schema = dict[str, Any]

_SCHEMA_KEYWORDS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
}
_SCHEMA_MAP_KEYWORDS = {
    *("$defs", "definitions", "properties", "patternProperties"),
    *("dependencies", "dependentSchemas"),
}
_JUDGE_NULL = ("type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_IDENTIFIERS = ("$id", "$anchor", "$dynamicAnchor")


class _Scope(NamedTuple):
    address: str
    draft: int | None


class LenientSchema:
    """This changes the document in place. Subschemas move, so pointers are rewritten at the end."""

    def __init__(self, document: Schema) -> None:
        self.subschemas: list[Schema] = []
        self._document = document
        self._scopes: dict[int, _Scope] = {}
        self._resources: dict[str, Schema] = {}
        self._anchors: set[tuple[str, str]] = set()
        self._enter(document, _Scope(ADDRESS, _declared_draft(document)))
        # A pointer can lead to a schema in an unknown keyword, which lengthens the list.
        self._targets = {id(schema): self._target(schema) for schema in self.subschemas}
        for schema in self.subschemas:
            address, draft = self._scopes[id(schema)]
            _drop_ignored(schema, draft)
            _restate_old_spellings(schema)
            _restate_recursion(schema, self._resources[address])
            if draft is None and schema.get("nullable") is True:
                self._admit_null(schema)

    def document(self) -> Schema:
        pointers = dict(_pointers(self._document, ""))
        for schema in self.subschemas:
            if (target := self._targets.get(id(schema))) is True or target is False:
                del schema["$ref"]
                schema["allOf"] = [*schema.get("allOf", ()), target]
            elif id(target) in pointers:
                schema["$ref"] = f"{ADDRESS}#{quote(pointers[id(target)], safe='/$')}"
            elif isinstance(schema.get("$ref"), str):
                schema["$ref"] = _as_uri(schema["$ref"])
        return self._document

    def _enter(self, schema: Schema, outer: _Scope) -> None:
        """Record the subschemas, and give each unique identifiers in the current spelling."""
        if id(schema) in self._scopes:
            return
        draft = _declared_draft(schema) if {"$id", "id"} & schema.keys() else None
        draft = draft or outer.draft
        written = schema.pop("$id", schema.get("id") if (draft or 4) == 4 else None)
        is_ignored = "$ref" in schema and (draft or 2020) <= 7 and schema is not self._document
        own, _, fragment = ("" if is_ignored else _as_uri(written)).partition("#")
        address = _joined(outer.address, own)
        if self._resources.setdefault(address, schema) is schema and address != ADDRESS:
            schema["$id"] = address
        anchor = schema.pop("$anchor", None) or fragment
        if isinstance(anchor, str) and anchor and (address, anchor) not in self._anchors:
            self._anchors.add((address, anchor))
            schema["$anchor"] = anchor
        self._scopes[id(schema)] = _Scope(address, draft)
        self.subschemas.append(schema)
        for child in _children(schema):
            self._enter(child, _Scope(address, draft))

    def _target(self, schema: Schema) -> Schema | bool | None:
        """Return what a JSON pointer leads to. Other references are left to the validator."""
        if not isinstance(reference := schema.get("$ref"), str):
            return None
        address, _, pointer = reference.partition("#")
        if pointer and not pointer.startswith(("/", "%2")):
            return None
        # Generators put an `id` on every subschema, and still count pointers from the root.
        for start in (schema, self._document):
            with suppress(LookupError, TypeError, ValueError):
                base = self._scopes[id(start)].address
                return self._follow(self._resources[_joined(base, _as_uri(address))], pointer)
        return None

    def _follow(self, value: Any, pointer: str) -> Schema | bool | None:
        scope = self._scopes[id(value)]
        for step in unquote(pointer).split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            value = value[int(name) if isinstance(value, list) else name]
            scope = self._scopes.get(id(value), scope)
        if isinstance(value, dict):
            self._enter(value, scope)
        return value if isinstance(value, dict | bool) else None

    def _admit_null(self, schema: Schema) -> None:
        moved = {name: schema.pop(name) for name in _JUDGE_NULL + _REFERENCES if name in schema}
        schema["anyOf"] = [moved, {"type": "null"}]
        self._targets[id(moved)] = self._targets.pop(id(schema))
        self._scopes[id(moved)] = self._scopes[id(schema)]
        self.subschemas.append(moved)


def _declared_draft(schema: Schema) -> int | None:
    found = re.search(r"json-schema\.org/draft[-/](\d+)", str(schema.get("$schema")))
    return int(found[1]) if found else None


def _children(schema: Schema) -> Iterator[Schema]:
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            value = list(value.values())
        elif keyword not in _SCHEMA_KEYWORDS:
            continue
        yield from (
            one for one in (value if isinstance(value, list) else [value]) if type(one) is dict
        )


def _drop_ignored(schema: Schema, draft: int | None) -> None:
    """Drop nulls, repeated names, and what the older drafts ignore beside a reference."""
    schema.pop("$schema", None)
    for keyword in [name for name, value in schema.items() if value is None and name != "const"]:
        del schema[keyword]
    for keyword in ("dependentRequired", "dependencies"):
        if isinstance(needs := schema.get(keyword), dict):
            for name, names in needs.items():
                if isinstance(names, list):
                    needs[name] = list(dict.fromkeys(map(str, names)))
    if "$ref" in schema and draft is not None and draft <= 7:
        siblings = schema.keys() - {"$ref", "$defs", *_IDENTIFIERS}
        # Pointers and identifiers may still lead there.
        aside = {name: schema.pop(name) for name in sorted(siblings)}
        schema["$defs"] = {"aside": aside, "own": {"$defs": schema.get("$defs", {})}}


def _restate_old_spellings(schema: Schema) -> None:
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _restate_recursion(schema: Schema, resource: Schema) -> None:
    """Draft 2019-09's recursive reference is a dynamic one with a single, nameless anchor."""
    is_anchored = resource.get("$recursiveAnchor") is True
    anchor = resource.setdefault("$dynamicAnchor", "recursive") if is_anchored else ""
    if (reference := schema.pop("$recursiveRef", None)) is not None:
        schema["$dynamicRef"] = f"#{anchor}" if reference == "#" else reference


def _pointers(value: Any, pointer: str) -> Iterator[tuple[int, str]]:
    yield id(value), pointer
    for step, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, dict | list):
            yield from _pointers(child, pointer + to_pointer([step]))


def _as_uri(written: Any) -> str:
    if not isinstance(written, str):
        return ""
    return quote(re.sub("%(?![0-9a-fA-F]{2})", "%25", written), safe="%/:?#@!$&'()*+,;=")


def _joined(base: str, address: str) -> str:
    with suppress(ValueError):
        return urljoin(base, address) if address else base
    return base
