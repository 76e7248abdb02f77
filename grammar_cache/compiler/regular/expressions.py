"""Regular expressions as values. The builders simplify, so equal languages often compare equal."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

import msgspec

Ranges = tuple[tuple[int, int], ...]
QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_LAST_CODE_POINT = 0x10FFFF


class _Expression(msgspec.Struct, frozen=True, cache_hash=True):
    pass


class Chars(_Expression, frozen=True):
    ranges: Ranges
    """The ranges of code points are inclusive, sorted and disjoint, and have no surrogates."""

    def __contains__(self, point: int) -> bool:
        at = bisect_left(self.ranges, (point + 1,))
        return at > 0 and point <= self.ranges[at - 1][1]


class Text(_Expression, frozen=True):
    text: str


class Concat(_Expression, frozen=True):
    parts: tuple[Regular, ...]


class Either(_Expression, frozen=True):
    parts: frozenset[Regular]


class Both(_Expression, frozen=True):
    parts: frozenset[Regular]


class Repeat(_Expression, frozen=True):
    body: Regular
    low: int
    high: int | None


class Not(_Expression, frozen=True):
    body: Regular


Regular: TypeAlias = Chars | Text | Concat | Either | Both | Repeat | Not


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        elif low <= high:
            merged.append((low, high))
    return tuple(merged)


def chars(ranges: Iterable[tuple[int, int]]) -> Chars:
    merged = merge_ranges(ranges)
    below = [(low, min(high, 0xD7FF)) for low, high in merged if low <= 0xD7FF]
    above = [(max(low, 0xE000), high) for low, high in merged if high >= 0xE000]
    return Chars((*below, *above))


def union(sets: Iterable[Chars]) -> Chars:
    return chars(span for members in sets for span in members.ranges)


def one_of(characters: str) -> Chars:
    return chars((ord(character), ord(character)) for character in characters)


def other_than(excluded: Chars) -> Chars:
    starts = [0, *(high + 1 for _, high in excluded.ranges)]
    ends = [*(low - 1 for low, _ in excluded.ranges), _LAST_CODE_POINT]
    return chars((low, high) for low, high in zip(starts, ends, strict=True) if low <= high)


def without(kept: Chars, excluded: Chars) -> Chars:
    return other_than(chars(other_than(kept).ranges + excluded.ranges))


@lru_cache(maxsize=1 << 12)
def common(one: Chars, other: Chars) -> Chars:
    return without(one, other_than(other))


EMPTY = Text("")
NOTHING = Chars(())
ANY_CHAR = other_than(NOTHING)
ANYTHING = Repeat(ANY_CHAR, 0, None)


def concat(*parts: Regular) -> Regular:
    flat: list[Regular] = []
    for part in _flattened(parts, Concat):
        if part == NOTHING:
            return NOTHING
        if isinstance(part, Text) and flat and isinstance(flat[-1], Text):
            flat[-1] = Text(flat[-1].text + part.text)
        elif part != EMPTY and not (part == ANYTHING and flat and flat[-1] == ANYTHING):
            flat.append(part)
    return Concat(tuple(flat)) if len(flat) > 1 else flat[0] if flat else EMPTY


def either(*options: Regular) -> Regular:
    flat = set(_flattened(options, Either)) - {NOTHING}
    if ANYTHING in flat:
        return ANYTHING
    return Either(frozenset(flat)) if len(flat) > 1 else flat.pop() if flat else NOTHING


def both(*parts: Regular) -> Regular:
    flat = set(_flattened(parts, Both)) - {ANYTHING}
    if NOTHING in flat or any(isinstance(part, Not) and part.body in flat for part in flat):
        return NOTHING
    if EMPTY in flat:
        return EMPTY if all(map(is_nullable, flat)) else NOTHING
    return Both(frozenset(flat)) if len(flat) > 1 else flat.pop() if flat else ANYTHING


def repeat(body: Regular, low: int = 0, high: int | None = None) -> Regular:
    if high is not None and high < low:
        return NOTHING
    if high == 0 or body == EMPTY:
        return EMPTY
    if body == NOTHING:
        return NOTHING if low else EMPTY
    return body if low == high == 1 else Repeat(body, low, high)


def optional(body: Regular) -> Regular:
    return repeat(body, 0, 1)


def complement(body: Regular) -> Regular:
    if isinstance(body, Not):
        return body.body
    return NOTHING if body == ANYTHING else ANYTHING if body == NOTHING else Not(body)


def any_text_of(texts: Iterable[str]) -> Regular:
    return either(*map(Text, texts))


def _flattened(parts: Iterable[Regular], kind: type[Concat | Either | Both]) -> Iterator[Regular]:
    for part in parts:
        if isinstance(part, kind):
            yield from part.parts
        else:
            yield part


@lru_cache(maxsize=1 << 14)
def is_nullable(expression: Regular) -> bool:
    match expression:
        case Concat(parts) | Both(parts):
            return all(map(is_nullable, parts))
        case Either(parts):
            return any(map(is_nullable, parts))
        case Repeat(body, low, _):
            return low == 0 or is_nullable(body)
        case Not(body):
            return not is_nullable(body)
    return expression == EMPTY


@lru_cache(maxsize=1 << 14)
def is_plain(expression: Regular) -> bool:
    """Return whether regex syntax can spell it, which rules out intersections and complements."""
    match expression:
        case Concat(parts) | Either(parts):
            return all(map(is_plain, parts))
        case Repeat(body, _, _):
            return is_plain(body)
    return isinstance(expression, Chars | Text)


@lru_cache(maxsize=1 << 14)
def lengths(expression: Regular) -> tuple[int, int | None]:
    """Return bounds on the length of a match. They are tight for a plain expression."""
    match expression:
        case Chars():
            return 1, 1
        case Text(text):
            return len(text), len(text)
        case Repeat(body, low, high):
            shortest, longest = lengths(body)
            return shortest * low, None if longest is None or high is None else longest * high
        case Not():
            return 0, None
    bounds = [lengths(part) for part in expression.parts]
    lows = [low for low, _ in bounds]
    highs = [high for _, high in bounds if high is not None]
    if isinstance(expression, Both):
        return max(lows), min(highs, default=None)
    bounded = len(highs) == len(lows)
    if isinstance(expression, Concat):
        return sum(lows), sum(highs) if bounded else None
    return min(lows), max(highs) if bounded else None


@lru_cache(maxsize=1 << 14)
def size(expression: Regular) -> int:
    """Count the classes and literals as printed, where nothing can be shared."""
    match expression:
        case Chars() | Text():
            return 1
        case Repeat(body, _, _) | Not(body):
            return size(body)
    return sum(map(size, expression.parts))
