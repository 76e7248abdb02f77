"""Checking arguments in an XML-like style against their schema.

Most styles do not tell `2` from `"2"`, so the arguments are valid if some way to read them is.
"""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from grammar_cache.check import expressions as ex
from grammar_cache.check.by_schema import SchemaValidator, violation_of
from grammar_cache.check.recognizer import Reading
from grammar_cache.check.verdicts import Violation
from grammar_cache.check.xml_arguments import Element, Style, elements, readings_of

# Ways to read the arguments that are tried, beyond a few for each element.
_SPARE_TRIES = 256
_SPACE = ex.Repeat(ex.Character(" \t\r\n".__contains__))

_Path = tuple[str | int, ...]
# The reading of each element that is not read in its likeliest way.
_Choices = dict[Element, int]


def xml_object(style: Style, validator: SchemaValidator) -> ex.Expression:
    def ends(reading: Reading, start: int) -> list[int]:
        found = list(elements(style, reading.text, start))
        end = found[-1].end if found else start
        members = {element.name: element for element in found}
        if None in members:
            return []
        return _judged(reading, Element(None, [members], end), validator)

    return ex.series(ex.Span(ends), _SPACE)


def bare_value(stops: list[str], validator: SchemaValidator) -> ex.Expression:
    """What the styles make of a schema that is not for an object. It runs up to a stop."""

    def ends(reading: Reading, start: int) -> list[int]:
        text = reading.text
        end = min({text.find(stop, start) for stop in stops if stop} - {-1}, default=len(text))
        return _judged(reading, Element(None, readings_of(text[start:end]), end), validator)

    return ex.Span(ends)


def _judged(reading: Reading, root: Element, validator: SchemaValidator) -> list[int]:
    if violation := _violation(root, validator):
        reading.faults[root.end] = violation
    return [] if violation else [root.end]


def _violation(root: Element, validator: SchemaValidator) -> Violation | None:
    """Searches the readings, changing only an element that an error is about."""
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
        # A wrong type may be only a wrong reading, so any other fault is the one to tell.
        if first is None or first.kind.name == "type":
            first = error
        if len(tried) > _SPARE_TRIES + 4 * len(places):
            break
        pending += ({**choices, one: choices.get(one, 0) + 1} for one in reversed(blamed))
    assert first
    return violation_of(first)


def _value(held: Any, choices: _Choices, path: _Path, places: dict[_Path, Element]) -> Any:
    if not isinstance(held, Element):
        return held
    places[path] = held
    match held.readings[choices.get(held, 0)]:
        case dict(members):
            return {k: _value(v, choices, (*path, k), places) for k, v in members.items()}
        case list(items):
            return [_value(v, choices, (*path, at), places) for at, v in enumerate(items)]
        case scalar:
            return scalar


def _blamed(
    error: jsonschema_rs.ValidationError, places: dict[_Path, Element]
) -> Iterator[Element]:
    """The element at fault or around the fault, or those that the branches of a union blame."""
    path = tuple(error.instance_path)
    for branch in getattr(error.kind, "context", None) or ():
        for inner in branch:
            yield from _blamed(inner, places)
    if error.kind.name not in ("anyOf", "required", "type"):
        yield from (one for at, one in places.items() if at[: len(path)] == path and at != path)
    yield from (places[path[:n]] for n in range(len(path), -1, -1) if path[:n] in places)
