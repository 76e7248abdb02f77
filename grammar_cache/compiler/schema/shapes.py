"""The normal form: a schema is a union of cases, each with one JSON type and no combinator.

What lies inside an object or an array stays a `Term`, worked out only when it is needed. That is
what lets recursive schemas be merged and negated.
"""

from __future__ import annotations

from collections.abc import Collection
from fractions import Fraction
from typing import TypeAlias

import msgspec

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.schema.graph import Node


class _Value(msgspec.Struct, frozen=True, cache_hash=True):
    pass


class Excluded(_Value, frozen=True):
    """A value must not satisfy `term`. If that cannot be enforced, `origin` is checked after."""

    term: Term
    origin: CheckedAfter


Term: TypeAlias = tuple[Node | Excluded, ...]
"""A term stands for the values that satisfy every member."""

ANY: Term = ()
NEVER: Term = (Node("", {"enum": []}),)


def term_of(node: Node) -> Term:
    seen = set()
    while node.keywords.keys() == {"$ref"} and node not in seen:
        seen.add(node)
        node = node.keywords["$ref"]
    if node.keywords == {"enum": []}:
        return NEVER
    return (node,) if node.keywords else ANY


def all_of(*terms: Term) -> Term:
    members = dict.fromkeys(member for term in terms for member in term)
    if NEVER[0] in members or any(
        isinstance(member, Excluded) and all(part in members for part in member.term)
        for member in members
    ):
        return NEVER
    return tuple(members)


def none_of(term: Term, origin: CheckedAfter) -> Term:
    return ANY if term == NEVER else all_of((Excluded(term, origin),))


def origins(term: Term, keywords: Collection[str]) -> set[CheckedAfter]:
    """Find where in the document a term got these keywords. It may have been by a negation."""
    if not keywords or not term:
        return set()
    nodes = [member for member in term if isinstance(member, Node)]
    found = {
        CheckedAfter(node.pointer, keyword)
        for member in nodes
        for node in member.applied_in_place()
        for keyword in keywords
        if keyword in node.keywords
    }
    negations = {member.origin for member in term if isinstance(member, Excluded)}
    return found or negations or {CheckedAfter(nodes[0].pointer, min(keywords))}


class Word(_Value, frozen=True):
    text: str
    """The text is null, true or false."""


class Bound(_Value, frozen=True):
    value: Fraction
    exclusive: bool = False


class Number(_Value, frozen=True):
    values: tuple[Fraction, ...] | None = None
    """If given, only these values are allowed, and they alone describe the shape."""
    low: Bound | None = None
    high: Bound | None = None
    step: Fraction | None = None
    """The number is a multiple of this, which is 1 for an integer."""
    fractional: bool = False
    """The number must not be an integer."""
    point: bool = True
    """A whole number may be written as 1.0. Typed clients refuse that for an integer."""


class String(_Value, frozen=True):
    values: tuple[str, ...] | None = None
    """If given, only these values are allowed, and they alone describe the shape."""
    language: rx.Regular = rx.ANYTHING
    formats: frozenset[str] = frozenset()
    least: int = 0
    most: int | None = None
    verbatim: bool = False
    """The string must be quoted from the request. This applies beside `values` too."""


class Contains(_Value, frozen=True):
    """Between `least` and `most` of the items from `start` on must satisfy `term`."""

    term: Term
    origin: CheckedAfter
    least: int = 1
    most: int | None = None
    start: int = 0


class Array(_Value, frozen=True):
    prefix: tuple[Term, ...] = ()
    rest: Term = ANY
    least: int = 0
    most: int | None = None
    unique: bool = False
    contains: tuple[Contains, ...] = ()

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class KeyRule(_Value, frozen=True):
    """An unlisted property whose name is in `names` must satisfy `value`."""

    names: rx.Regular
    value: Term


class Object(_Value, frozen=True):
    properties: tuple[tuple[str, Term], ...] = ()
    required: frozenset[str] = frozenset()
    rules: tuple[KeyRule, ...] = ()
    names: Term = ANY
    least: int = 0
    most: int | None = None
    listed: tuple[str, ...] | None = None
    """The keyword `properties` lists these names in this order. It is None without that keyword."""
    mentions_unlisted: bool = False
    patterns: rx.Regular = rx.NOTHING
    """The keys of `patternProperties` match these names."""

    def in_order(self) -> list[tuple[str, Term]]:
        values = dict(self.properties)
        return [(name, values[name]) for name in dict.fromkeys([*(self.listed or ()), *values])]

    def unlisted_value(self, name: str) -> Term:
        return all_of(*(rule.value for rule in self.rules if matches(rule.names, name)))


Shape: TypeAlias = Word | Number | String | Array | Object


class Case(_Value, frozen=True):
    shape: Shape
    checked_after: frozenset[CheckedAfter] = frozenset()
    """The shape does not enforce these keywords, so it may allow more than the schema."""
    excluded: tuple[Excluded, ...] = ()
    """These negations wait until all else is merged, when most of them have no effect."""


Cases: TypeAlias = tuple[Case, ...]

BY_TYPE: dict[str, tuple[Shape, ...]] = {
    "object": (Object(),),
    "array": (Array(),),
    "string": (String(),),
    "number": (Number(),),
    "integer": (Number(step=Fraction(1), point=False),),
    "boolean": (Word("true"), Word("false")),
    "null": (Word("null"),),
}
EVERYTHING: Cases = tuple(
    Case(shape) for name, shapes in BY_TYPE.items() if name != "integer" for shape in shapes
)


def only_if_typed(*shapes: Shape) -> Cases:
    """Restrict the values of the shapes' type to the shapes, and leave other types free."""
    kind = type(shapes[0])
    return (*map(Case, shapes), *(case for case in EVERYTHING if type(case.shape) is not kind))
