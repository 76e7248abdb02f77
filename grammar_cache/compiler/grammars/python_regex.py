"""A pattern as Python's `re` parses it, with the order in which `re` tries its choices."""

from __future__ import annotations

import re
import warnings
from functools import cache, lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, TypeAlias

import msgspec

from grammar_cache.compiler.grammars.model import MAX_COUNT, Unreadable
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.classes import cased_letters, every_character
from grammar_cache.compiler.regular.expressions import Chars, Regular

_IRREGULAR = {
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}
_NEWLINE = rx.one_of("\n")


class NotRegular(Exception):
    """The message names a construct of the pattern that no automaton can match."""


class Branch(msgspec.Struct, frozen=True, cache_hash=True):
    options: tuple[Steps, ...]


class Loop(msgspec.Struct, frozen=True, cache_hash=True):
    body: Steps
    low: int
    high: int | None
    is_lazy: bool


class Ahead(msgspec.Struct, frozen=True, cache_hash=True):
    body: Steps
    negative: bool


class Behind(msgspec.Struct, frozen=True, cache_hash=True):
    members: Chars
    negative: bool


Step: TypeAlias = Chars | Branch | Loop | Ahead | Behind
Steps: TypeAlias = tuple[Step, ...]


def parse(pattern: str) -> Steps:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(pattern)
    except (re.error, OverflowError) as error:
        reason = f"/{pattern:.80}/ is not a regex of Python's: {getattr(error, 'msg', error)}"
        raise Unreadable(reason, getattr(error, "pos", None)) from None
    return _steps(tree, tree.state.flags)


def cover(steps: Steps) -> Regular:
    """Return every text that the pattern could match, ignoring assertions and branch order."""
    parts: list[Regular] = []
    for step in steps:
        match step:
            case Chars(((low, high),)) if low == high:
                parts.append(rx.Text(chr(low)))
            case Chars():
                parts.append(step)
            case Branch(options):
                parts.append(rx.either(*map(cover, options)))
            case Loop(body, low, high):
                parts.append(rx.repeat(cover(body), low, high))
    return rx.concat(*parts)


def _steps(tree: Any, flags: int) -> Steps:
    return tuple(step for code, value in tree for step in _translated(code, value, flags))


def _translated(code: Any, value: Any, flags: int) -> Steps:
    match code.name, value:
        case "BRANCH", (_, options):
            return (Branch(tuple(_steps(option, flags) for option in options)),)
        case "SUBPATTERN", (_, added, removed, body):
            return _steps(body, _compiler._combine_flags(flags, added, removed))
        case "MAX_REPEAT" | "MIN_REPEAT", (low, high, body):
            high = None if high > MAX_COUNT else high
            return (Loop(_steps(body, flags), low, high, code.name == "MIN_REPEAT"),)
        case "ASSERT" | "ASSERT_NOT", (1, body):
            return (Ahead(_steps(body, flags), code.name == "ASSERT_NOT"),)
        case "ASSERT" | "ASSERT_NOT", (_, body):
            match _steps(body, flags):
                case (Chars() as members,):
                    return (Behind(members, code.name == "ASSERT_NOT"),)
            raise NotRegular("a lookbehind of more than one character")
        case "AT", _:
            return (_anchor(value.name, flags),)
        case "ANY", _:
            return (rx.ANY_CHAR if flags & re.DOTALL else rx.other_than(_NEWLINE),)
        case "FAILURE", _:
            return (rx.NOTHING,)
        case "LITERAL" | "NOT_LITERAL" | "IN", _:
            return (_members(code, tuple(value) if code.name == "IN" else value, flags),)
    raise NotRegular(_IRREGULAR[code.name])


def _anchor(name: str, flags: int) -> Step:
    inside = rx.other_than(_NEWLINE) if flags & re.MULTILINE else rx.ANY_CHAR
    end = Ahead((rx.ANY_CHAR,), negative=True)
    match name:
        case "AT_BEGINNING":
            return Behind(inside, negative=True)
        case "AT_BEGINNING_STRING":
            return Behind(rx.ANY_CHAR, negative=True)
        case "AT_END" if flags & re.MULTILINE:
            return Ahead((inside,), negative=True)
        case "AT_END":
            return Ahead((Loop((_NEWLINE,), 0, 1, is_lazy=False), end), negative=False)
        case "AT_END_STRING":
            return end
    word = _matched(_parser.IN, ((_parser.CATEGORY, _parser.CATEGORY_WORD),), flags & re.ASCII)
    differs = name == "AT_BOUNDARY"
    return Branch(tuple((Behind(word, no), Ahead((word,), no != differs)) for no in (False, True)))


def _members(code: Any, value: Any, flags: int) -> Chars:
    items = value if code.name == "IN" else [(_parser.LITERAL, value)]
    kinds = {kind.name for kind, _ in items}
    if "CATEGORY" in kinds or flags & re.IGNORECASE:
        return _matched(code, value, flags & (re.ASCII | re.IGNORECASE))
    spans = (span for kind, span in items if kind.name != "NEGATE")
    members = rx.chars((span, span) if isinstance(span, int) else span for span in spans)
    return rx.other_than(members) if "NEGATE" in kinds or code.name == "NOT_LITERAL" else members


@lru_cache(maxsize=1024)
def _matched(code: Any, value: Any, flags: int) -> Chars:
    """Ask `re` for the members, since it follows its own release of Unicode."""
    state = _parser.State()
    state.flags = flags if flags & re.ASCII else flags | re.UNICODE
    one = _parser.SubPattern(state, [(code, value)])
    run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))])
    if not flags & re.IGNORECASE:
        runs = _compiler.compile(run).finditer(every_character())
        return rx.chars((found.start(), found.end() - 1) for found in runs)
    uncased = rx.without(_members(code, value, flags & re.ASCII), _cased())
    cased = rx.one_of("".join(_compiler.compile(run).findall(cased_letters())))
    return rx.chars(uncased.ranges + cased.ranges)


@cache
def _cased() -> Chars:
    return rx.one_of(cased_letters())
