"""What is legal in a schema, and surely not what its author meant."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from grammar_cache.artifact import SchemaWarning
from grammar_cache.compiler.schema import string_formats, wellformed
from grammar_cache.compiler.schema.graph import Node, map_subschemas
from grammar_cache.compiler.schema.linking import link
from grammar_cache.compiler.schema.normal_form import NormalForm
from grammar_cache.compiler.schema.shapes import EVERYTHING, term_of
from grammar_cache.compiler.warnings.spelling import Words, plain
from grammar_cache.json_text import to_pointer

_TYPE_OF = {
    keyword: kind
    for kind, keywords in {
        "string": "minLength maxLength pattern format x-verbatim",
        "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        "array": "items prefixItems minItems maxItems uniqueItems contains minContains maxContains "
        "unevaluatedItems",
        "object": "properties required additionalProperties patternProperties propertyNames "
        "minProperties maxProperties dependentRequired dependentSchemas unevaluatedProperties",
    }.items()
    for keyword in keywords.split()
}
_LOWER = ["minimum", "minLength", "minItems", "minProperties"]
_UPPER = ["maximum", "maxLength", "maxItems", "maxProperties"]
# What other validators call them.
_KEYWORD_ALIASES = {
    "min": _LOWER,
    "max": _UPPER,
    "regex": ("pattern",),
    "unique": ("uniqueItems",),
    "ref": ("$ref",),
    "verbatim": ("x-verbatim",),
}
_FORMAT_ALIASES = {"url": "uri", "guid": "uuid"}
_KEYWORDS = Words(sorted(wellformed.KEYWORDS))
_FORMATS = Words(sorted(string_formats.CHECKED))
# Generators write these for every value, and nothing is lost where they do not apply.
_NO_DEMAND: dict[str, Any] = {
    **dict.fromkeys(("minLength", "minItems", "minProperties"), 0),
    "uniqueItems": False,
    "required": [],
    "properties": {},
    "items": {},
    "additionalProperties": True,
    "pattern": "",
}
_WRAPPED_IN = ("schema", "json_schema", "parameters", "input_schema", "inputSchema")
_SAME_VALUE = ("/$ref", "/allOf", "/anyOf", "/oneOf", "/dependentSchemas", "/if", "/then", "/else")

_Found = Iterator[tuple[list[str | int], str]]
"""Each mistake has a path inside one schema object, and a message."""


class _Listed(NamedTuple):
    names: dict[str, None]
    words: Words


def mistakes_in(schema: Any) -> Iterator[SchemaWarning]:
    """Search the parts that the root reaches. Raise for a malformed schema, as a compile does."""
    root = link(schema)
    if message := _unconstrained(root):
        yield SchemaWarning("", message)
    listed_by = cache(_listed)
    for node, host in _reached(root):
        found = [*_stray_keywords(node), *_for_other_types(node), *_stray_format(node)]
        own = node.keywords.get("properties", ())
        if any(name not in own for name in node.keywords.get("required", ())):
            found += _stray_required(node, listed_by(host))
        for path, message in found:
            yield SchemaWarning(node.pointer + to_pointer(path), message)


def why_unconstraining(schema: Any) -> str | None:
    """Say why no value could fail the schema, if that is so."""
    root = link(schema)
    if reason := _unconstrained(root):
        return reason
    cases = NormalForm(close_objects=False).cases(term_of(root))
    return "the schema allows any JSON value" if set(EVERYTHING) <= set(cases) else None


def _reached(root: Node) -> Iterator[tuple[Node, Node]]:
    """Yield each node with the outermost node that applies to the same value."""
    hosts, pending = {root: root}, [root]

    def visit(child: Node, step: str) -> None:
        if child not in hosts:
            hosts[child] = hosts[node] if step.startswith(_SAME_VALUE) else child
            pending.append(child)

    for node in pending:
        yield node, hosts[node]
        map_subschemas(node.keywords, visit)
        if "$ref" in node.keywords:
            visit(node.keywords["$ref"], "/$ref")


def _unconstrained(root: Node) -> str | None:
    applied = list(root.applied_in_place())
    keywords = {keyword for node in applied for keyword in node.keywords} - {"$ref", "allOf"}
    inner = next((key for key in _WRAPPED_IN if isinstance(root.written.get(key), dict)), None)
    # The server gives a tool's schema the type `object`, whatever else it has.
    if inner and keywords <= {"type"}:
        return f"this is a wrapper, and its content is ignored; give only the value of `{inner}`"
    if not keywords:
        return "the schema allows any JSON value: it has no keyword that constrains one"
    return None


def _stray_keywords(node: Node) -> _Found:
    for key, value in node.written.items():
        if key in wellformed.KEYWORDS or value is None:
            continue
        for meant in (*_KEYWORDS.near(key), *_KEYWORD_ALIASES.get(key, ())):
            is_likely = plain(key) == plain(meant) or wellformed.fits(meant, value)
            if is_likely and meant not in node.written and _applies(meant, node):
                yield (
                    [key],
                    f"{key!r:.80} is not a keyword, and is ignored; did you mean {meant!r}?",
                )
                break


def _for_other_types(node: Node) -> _Found:
    for keyword, value in node.written.items():
        if keyword not in node.keywords or _applies(keyword, node):
            continue
        # OpenAPI gives numbers formats of their own.
        is_annotation = keyword == "format" and value not in string_formats.CHECKED
        if is_annotation or value == _NO_DEMAND.get(keyword):
            continue
        types = " or ".join(node.keywords["type"])
        fact = f"{keyword!r} is for {_TYPE_OF[keyword]}s, and is ignored for the type {types}"
        yield [keyword], fact + _advice(keyword, node)


def _advice(keyword: str, node: Node) -> str:
    items = node.keywords.get("items")
    suits_items = isinstance(items, Node) and "type" in items.keywords and _applies(keyword, items)
    bounds = next((bounds for bounds in (_LOWER, _UPPER) if keyword in bounds), [])
    if keyword.endswith(("Items", "Properties")):
        bounds = bounds[2:]  # A count of members is never meant as a length or a size.
    if meant := next((bound for bound in bounds if _applies(bound, node)), None):
        return f"; did you mean {meant!r}{', or to put it in `items`' * suits_items}?"
    return "; did you mean to put it in `items`?" * suits_items


def _applies(keyword: str, node: Node) -> bool:
    if keyword not in _TYPE_OF or "type" not in node.keywords:
        return True
    return _TYPE_OF[keyword] in ("number" if t == "integer" else t for t in node.keywords["type"])


def _stray_format(node: Node) -> _Found:
    name = node.keywords.get("format")
    if name is None or name in string_formats.CHECKED or not _applies("format", node):
        return
    if meant := _FORMAT_ALIASES.get(plain(name)) or next(iter(_FORMATS.near(name)), None):
        yield ["format"], f"{name!r:.80} is not a format, and is ignored; did you mean {meant!r}?"


def _listed(host: Node) -> _Listed:
    applied = host.applied_in_place()
    names = dict.fromkeys(name for node in applied for name in node.keywords.get("properties", ()))
    return _Listed(names, Words(names))


def _stray_required(node: Node, listed: _Listed) -> _Found:
    required = set(node.keywords["required"])
    for at, name in enumerate(node.keywords["required"]):
        near = [] if name in listed.names else listed.words.near(name)
        if meant := next((word for word in near if word not in required), None):
            fact = f"{name!r:.80} is required, and is not in `properties`"
            yield ["required", at], f"{fact}; did you mean {meant!r:.80}?"
