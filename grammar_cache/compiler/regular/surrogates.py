"""Characters that a regex spells as the two halves of UTF-16, as JavaScript without `u` must."""

from itertools import pairwise

from msgspec.structs import replace

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after, boundaries
from grammar_cache.compiler.regular.expressions import Chars, Ranges, Regular
from grammar_cache.compiler.regular.tree import Group, Irregular, Look, Neighbour, Syntax

_HIGH, _LOW, _PAST = 0xD800, 0xDC00, 0xE000


def is_half(point: int) -> bool:
    return _HIGH <= point < _PAST


def with_halves(members: Chars, named: Ranges, *, negated: bool) -> Chars:
    """Add the surrogates among `named` to a class, which keeps them until `paired` runs.

    If both high and low surrogates are named, the class also gets the characters that they form.
    """
    highs, lows = _between(named, _HIGH, _LOW), _between(named, _LOW, _PAST)
    if negated:
        return rx.without(members, _made_of(highs, lows or ((_LOW, _PAST - 1),)))
    whole = rx.chars(members.ranges + _made_of(highs, lows).ranges)
    return Chars(tuple(sorted(whole.ranges + highs + lows)))


def paired(tree: Syntax) -> Syntax:
    """Join each high surrogate to the low one after it. An unpaired one matches nothing."""
    match tree:
        case Neighbour(_, members):
            return replace(tree, members=rx.chars(members.ranges))
        case Look(_, body):
            return replace(tree, body=paired(body))
        case Group(options):
            return replace(tree, options=tuple(tuple(map(paired, parts)) for parts in options))
        case Irregular():
            return tree
    return _paired(tree)


def _paired(expression: Regular) -> Regular:
    match expression:
        case Chars(ranges):
            return rx.chars(ranges)
        case rx.Either(options):
            return rx.either(*map(_paired, options))
        case rx.Repeat(body, low, high):
            return rx.repeat(_paired(body), low, high)
        case rx.Concat(parts):
            done, pending = [], list(reversed(parts))
            while pending:
                part = pending.pop()
                if pending and isinstance(part, Chars) and _between(part.ranges, _HIGH, _LOW):
                    done.append(_joined(part, pending.pop()))
                else:
                    done.append(_paired(part))
            return rx.concat(*done)
    return expression


def _joined(first: Chars, second: Regular) -> Regular:
    highs = _between(first.ranges, _HIGH, _LOW)
    cuts = sorted({_LOW, _PAST, *(point for point in boundaries(second) if _LOW < point < _PAST)})
    pairs = (
        rx.concat(_made_of(highs, ((low, past - 1),)), _paired(after(second, low)))
        for low, past in pairwise(cuts)
    )
    return rx.either(rx.concat(_paired(first), _paired(second)), *pairs)


def _between(ranges: Ranges, first: int, past: int) -> Ranges:
    clipped = ((max(low, first), min(high, past - 1)) for low, high in ranges)
    return tuple((low, high) for low, high in clipped if low <= high)


def _made_of(highs: Ranges, lows: Ranges) -> Chars:
    halves = {high for first, last in highs for high in range(first, last + 1)}
    starts = (0x10000 + (high - _HIGH) * 0x400 - _LOW for high in halves)
    return rx.chars((start + first, start + last) for start in starts for first, last in lows)
