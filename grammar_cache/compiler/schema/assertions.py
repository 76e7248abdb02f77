"""Reading the keywords that constrain one type of value into shapes."""

import json
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.regular.patterns import found_anywhere
from grammar_cache.compiler.schema import string_formats
from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.shapes import (
    ANY,
    BY_TYPE,
    NEVER,
    Array,
    Bound,
    Case,
    Cases,
    Contains,
    KeyRule,
    Number,
    Object,
    Shape,
    String,
    Word,
    all_of,
    only_if_typed,
    term_of,
)
from grammar_cache.errors import ConstraintTooComplex

# Generators write the largest integer for "no limit", and no answer comes near this one.
_NO_LIMIT = 2**24
# Each name under `properties` is tried on each of the `patternProperties`.
_MAX_NAME_TRIALS = 200_000
_CONDITIONAL = frozenset({"anyOf", "oneOf", "if", "then", "else", "dependentSchemas"})
DYNAMIC = frozenset({"$dynamicRef", "$recursiveRef"})


def exact(number: float) -> Fraction:
    """Return the decimal that was written, not the nearest binary fraction."""
    return Fraction(repr(number))


def of_types(names: Iterable[str]) -> Cases:
    kept = dict.fromkeys(names)
    if "number" in kept:
        kept.pop("integer", None)
    return tuple(Case(shape) for name in kept for shape in BY_TYPE[name])


def of_values(values: list[Any], pointer: str) -> Cases:
    strings = tuple(dict.fromkeys(value for value in values if isinstance(value, str)))
    numbers = tuple(dict.fromkeys(exact(value) for value in values if type(value) in (int, float)))
    shapes: list[Shape] = [String(strings)] if strings else []
    shapes += [Number(numbers, point=float in map(type, values))] if numbers else []
    for value in values:
        if value is None or isinstance(value, bool):
            shapes.append(Word(json.dumps(value)))
        elif isinstance(value, list):
            items = tuple((Node(pointer, {"const": item}),) for item in value)
            shapes.append(Array(items, NEVER, len(items), len(items)))
        elif isinstance(value, dict):
            members = tuple((name, (Node(pointer, {"const": v}),)) for name, v in value.items())
            nothing_else = (KeyRule(rx.ANYTHING, NEVER),)
            shapes.append(Object(members, frozenset(value), nothing_else, listed=tuple(value)))
    return tuple(map(Case, dict.fromkeys(shapes)))


def _typed(shape: Shape, node: Node, *checked_after: str) -> Cases:
    own, *others = only_if_typed(shape)
    notes = frozenset(CheckedAfter(node.pointer, keyword) for keyword in checked_after)
    return (Case(own.shape, notes), *others)


def _count(node: Node, keyword: str) -> int | None:
    count = node.keywords.get(keyword)
    if count is None or (keyword.startswith("max") and count >= _NO_LIMIT):
        return None
    if count >= _NO_LIMIT:
        raise ConstraintTooComplex(
            f"`{keyword}` asks for more than an answer can contain", f"{node.pointer}/{keyword}"
        )
    return int(count)


def _number(node: Node) -> Cases:
    def bounds(inclusive: str, exclusive: str) -> list[Bound]:
        present = (name for name in (exclusive, inclusive) if name in node.keywords)
        return [Bound(exact(node.keywords[name]), name == exclusive) for name in present]

    # On a tie the exclusive bound wins, being first.
    low = max(bounds("minimum", "exclusiveMinimum"), key=lambda b: b.value, default=None)
    high = min(bounds("maximum", "exclusiveMaximum"), key=lambda b: b.value, default=None)
    step = exact(node.keywords["multipleOf"]) if "multipleOf" in node.keywords else None
    return _typed(Number(None, low, high, step), node)


def _string(node: Node) -> Cases:
    pattern = found_anywhere(node.keywords.get("pattern", ""))
    formats = string_formats.CHECKED & {node.keywords.get("format")}
    least, most = _count(node, "minLength") or 0, _count(node, "maxLength")
    shape = String(None, pattern.expression, formats, least, most, "x-verbatim" in node.keywords)
    return _typed(shape, node, *(["pattern"] if pattern.left_out else []))


def _array(node: Node) -> Cases:
    own = node.keywords
    contains: tuple[Contains, ...] = ()
    if "contains" in own:
        origin = CheckedAfter(node.pointer, "contains")
        least, most = int(own.get("minContains", 1)), _count(node, "maxContains")
        contains = (Contains(term_of(own["contains"]), origin, least, most),)
    shape = Array(
        tuple(map(term_of, own.get("prefixItems", ()))),
        term_of(own["items"]) if "items" in own else ANY,
        _count(node, "minItems") or 0,
        _count(node, "maxItems"),
        own.get("uniqueItems", False),
        contains,
    )
    return _typed(shape, node)


def _object(node: Node) -> Cases:
    own = node.keywords
    if len(own.get("properties", ())) * len(own.get("patternProperties", ())) > _MAX_NAME_TRIALS:
        raise ConstraintTooComplex(
            "the patterns times the `properties` beside them "
            f"are more than the limit of {_MAX_NAME_TRIALS}",
            f"{node.pointer}/patternProperties",
        )
    patterns = [
        (found_anywhere(p), term_of(v)) for p, v in own.get("patternProperties", {}).items()
    ]
    # A pattern that is only approximated can neither impose its value nor forbid other names.
    rules = [KeyRule(names.expression, value) for names, value in patterns if not names.left_out]
    checked_after = ["patternProperties"] if len(rules) < len(patterns) else []
    properties = {
        name: all_of(term_of(child), *(rule.value for rule in rules if matches(rule.names, name)))
        for name, child in own.get("properties", {}).items()
    }
    provided_for = rx.either(*(names.expression for names, _ in patterns))
    if "additionalProperties" in own and (others := term_of(own["additionalProperties"])):
        rules.append(KeyRule(rx.complement(provided_for), others))
    for name in own.get("required", ()):
        if name not in properties:
            properties[name] = Object(rules=tuple(rules)).unlisted_value(name)
    shape = Object(
        tuple(properties.items()),
        frozenset(own.get("required", ())),
        tuple(rules),
        term_of(own["propertyNames"]) if "propertyNames" in own else ANY,
        _count(node, "minProperties") or 0,
        _count(node, "maxProperties"),
        tuple(own["properties"]) if "properties" in own else None,
        "additionalProperties" in own or "propertyNames" in own,
        provided_for,
    )
    return _typed(shape, node, *checked_after)


def _unevaluated_properties(node: Node) -> Cases:
    """Count each subschema that might apply. The result is exact if all of them always do."""
    applied = [other.keywords for other in node.applied_in_place()]
    unsure = any(_CONDITIONAL.intersection(own) or DYNAMIC.intersection(own) for own in applied)
    shape = Object()
    if not any(
        "additionalProperties" in own
        or DYNAMIC.intersection(own)
        or ("unevaluatedProperties" in own and own is not node.keywords)
        for own in applied
    ):
        patterns = [found_anywhere(p) for own in applied for p in own.get("patternProperties", ())]
        unsure = unsure or any(pattern.left_out for pattern in patterns)
        others = rx.complement(rx.either(*(pattern.expression for pattern in patterns)))
        shape = Object(
            tuple({name: ANY for own in applied for name in own.get("properties", ())}.items()),
            rules=(KeyRule(others, term_of(node.keywords["unevaluatedProperties"])),),
            mentions_unlisted=True,
        )
    return _typed(shape, node, *(["unevaluatedProperties"] if unsure else []))


def _unevaluated_items(node: Node) -> Cases:
    applied = [other.keywords for other in node.applied_in_place()]
    unknown = any(DYNAMIC.intersection(own) or "contains" in own for own in applied)
    unsure = unknown or any(_CONDITIONAL.intersection(own) for own in applied)
    shape = Array()
    if not unknown and not any(
        "items" in own or ("unevaluatedItems" in own and own is not node.keywords)
        for own in applied
    ):
        evaluated = max(len(own.get("prefixItems", ())) for own in applied)
        shape = Array((ANY,) * evaluated, term_of(node.keywords["unevaluatedItems"]))
    return _typed(shape, node, *(["unevaluatedItems"] if unsure else []))


READERS: dict[str, Callable[[Node], Cases]] = {
    keyword: reader
    for keywords, reader in [
        ("type", lambda node: of_types(node.keywords["type"])),
        ("enum", lambda node: of_values(node.keywords["enum"], node.pointer)),
        ("const", lambda node: of_values([node.keywords["const"]], node.pointer)),
        ("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf", _number),
        ("pattern format minLength maxLength x-verbatim", _string),
        ("prefixItems items minItems maxItems uniqueItems contains", _array),
        ("properties patternProperties additionalProperties propertyNames", _object),
        ("required minProperties maxProperties", _object),
        ("unevaluatedProperties", _unevaluated_properties),
        ("unevaluatedItems", _unevaluated_items),
    ]
    for keyword in keywords.split()
}
"""Each keyword maps to the function that reads it, with the keywords that it depends on."""
