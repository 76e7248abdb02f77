"""The keywords that constrain a value, and the values they take. All others are annotations."""

import difflib
from collections.abc import Callable
from typing import Any

from grammar_cache.compiler.regular.patterns import found_anywhere
from grammar_cache.compiler.regular.syntax import RegexError
from grammar_cache.errors import InvalidConstraint, Place
from grammar_cache.json_text import to_pointer

TYPES = ("null", "boolean", "object", "array", "number", "integer", "string")

_Test = Callable[[Any], bool]


def _of(*kinds: type) -> _Test:
    return lambda value: type(value) in kinds


def _list_of(test: _Test) -> _Test:
    return lambda value: isinstance(value, list) and all(map(test, value))


def _map_of(test: _Test) -> _Test:
    return lambda value: isinstance(value, dict) and all(map(test, value.values()))


_number, _string, _schema = _of(int, float), _of(str), _of(dict, bool)

_EXPECTED: dict[str, tuple[str, _Test]] = {
    keyword: (description, test)
    for keywords, description, test in [
        ("const", "a value", lambda _: True),
        ("enum", "a list", _of(list)),
        ("type", "a type name or a list of them", lambda v: _string(v) or _list_of(_string)(v)),
        ("$ref $dynamicRef $recursiveRef pattern format", "a string", _string),
        ("minimum maximum exclusiveMinimum exclusiveMaximum", "a number", _number),
        ("multipleOf", "a number above zero", lambda v: _number(v) and v > 0),
        (
            "minLength maxLength minItems maxItems minContains maxContains "
            "minProperties maxProperties",
            "a whole number, zero or more",
            lambda v: _number(v) and v >= 0 and v == int(v),
        ),
        ("uniqueItems x-verbatim", "true or false", _of(bool)),
        ("required", "a list of property names, beside `properties`", _list_of(_string)),
        ("dependentRequired", "an object of lists of names", _map_of(_list_of(_string))),
        (
            "items contains additionalProperties propertyNames not if then else "
            "unevaluatedItems unevaluatedProperties",
            "a schema: an object or a boolean",
            _schema,
        ),
        ("allOf anyOf oneOf", "a list of one schema or more", lambda v: v and _of(list)(v)),
        ("prefixItems", "a list of schemas", _of(list)),
        ("properties patternProperties dependentSchemas dependencies", "an object", _of(dict)),
    ]
    for keyword in keywords.split()
}
KEYWORDS = frozenset(_EXPECTED)


def fits(keyword: str, value: Any) -> bool:
    return bool(_EXPECTED[keyword][1](value))


def constraining(schema: dict[str, Any], pointer: str) -> dict[str, Any]:
    """Check and return the keywords of an upgraded schema that constrain a value."""
    kept = {keyword: value for keyword, value in schema.items() if keyword in _EXPECTED}
    for keyword, value in kept.items():
        if not fits(keyword, value):
            description = _EXPECTED[keyword][0]
            raise InvalidConstraint(f"`{keyword}` must be {description}", f"{pointer}/{keyword}")
    if kept.get("x-verbatim") is False:
        del kept["x-verbatim"]
    if isinstance(kept.get("type"), str):
        kept["type"] = [kept["type"]]
    for name in kept.get("type", ()):
        _check_type(name, f"{pointer}/type")
    if "pattern" in kept:
        _check_regex(kept["pattern"], f"{pointer}/pattern")
    for source in kept.get("patternProperties", ()):
        _check_regex(source, pointer + to_pointer(["patternProperties", source]))
    return kept


def _check_type(name: str, pointer: str) -> None:
    if name not in TYPES:
        close = difflib.get_close_matches(name.lower()[:40], TYPES, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"the types are {', '.join(TYPES)}"
        raise InvalidConstraint(f"{name!r:.60} is not a type; {advice}", pointer)


def _check_regex(source: str, pointer: str) -> None:
    try:
        found_anywhere(source)
    except RegexError as error:
        place = Place.in_text(source, error.at, pointer)
        raise InvalidConstraint(f"the regex is not valid: {error}", place) from None
