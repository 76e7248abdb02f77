"""Checking arguments in an XML-like style against their schema.

Most styles do not tell `2` from `"2"`, so the arguments are valid if some way to read them is.
"""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from grammar_cache.check import expressions as ex
from grammar_cache.check.by_schema import SchemaValidator, violation_of
from grammar_cache.check.embedded_json import JSON_SPACE
from grammar_cache.check.expressions import Scanner
from grammar_cache.check.verdicts import Violation
from grammar_cache.check.xml_arguments import Element, Style, outermost

# This many combinations of readings are tried, beyond a few for each element.
_SPARE_TRIES = 256

_Path = tuple[str | int, ...]
# This maps each element that does not take its likeliest reading to the index of the one it takes.
_Choices = dict[Element, int]


def xml_value(style: Style, stops: list[str], validator: SchemaValidator) -> ex.Expression:
    """Match the arguments. A value that is not an object is written bare, and ends at `stops`."""

    def ends(scanner: Scanner, start: int) -> Iterator[int]:
        for root in outermost(style, scanner.text, start, stops):
            if violation := _violation(root, validator):
                scanner.faults.setdefault(root.end, violation)
            else:
                yield root.end

    return ex.series(ex.Delegated(ends), JSON_SPACE)


def _violation(root: Element, validator: SchemaValidator) -> Violation | None:
    """Search for valid readings, changing only the elements that an error is about."""
    pending: list[_Choices] = [{}]
    tried: set[frozenset[tuple[Element, int]]] = set()
    first = None
    while pending:
        choices, places = pending.pop(), dict[_Path, Element]()
        if (key := frozenset(choices.items())) in tried:
            continue
        tried.add(key)
        if not (error := validator.first_error(_value(root, choices, (), places))):
            return None
        blamed = [
            element
            for element in _blamed(error, places)
            if choices.get(element, 0) + 1 < len(element.readings)
        ]
        # A wrong type may be only a wrong reading, so report any other fault first.
        if first is None or first.kind.name == "type":
            first = error
        if len(tried) > _SPARE_TRIES + 4 * len(places):
            break
        pending += ({**choices, one: choices.get(one, 0) + 1} for one in reversed(blamed))
    assert first
    return violation_of(first)


def _value(node: Any, choices: _Choices, path: _Path, places: dict[_Path, Element]) -> Any:
    if not isinstance(node, Element):
        return node
    places[path] = node
    match node.readings[choices.get(node, 0)]:
        case dict(members):
            return {k: _value(v, choices, (*path, k), places) for k, v in members.items()}
        case list(items):
            return [_value(v, choices, (*path, at), places) for at, v in enumerate(items)]
        case scalar:
            return scalar


def _blamed(
    error: jsonschema_rs.ValidationError, places: dict[_Path, Element]
) -> Iterator[Element]:
    """Yield the elements at or around the fault, and those that the branches of a union blame."""
    path = tuple(error.instance_path)
    for branch in getattr(error.kind, "context", None) or ():
        for inner in branch:
            yield from _blamed(inner, places)
    if error.kind.name not in ("anyOf", "required", "type"):
        yield from (one for at, one in places.items() if at[: len(path)] == path and at != path)
    yield from (places[path[:n]] for n in range(len(path), -1, -1) if path[:n] in places)
