"""The language of a regex, with its anchors and lookaheads worked into it."""

from functools import lru_cache

import msgspec

from grammar_cache.regular import expressions as rx
from grammar_cache.regular.expressions import Regular
from grammar_cache.regular.syntax import (
    Anchor,
    Group,
    Irregular,
    Lookahead,
    Special,
    Syntax,
    parse,
)

# Each alternative with an assertion gets its own copy of what follows, which can double the size.
_MAX_COPIES = 64


class Language(msgspec.Struct, frozen=True):
    expression: Regular
    left_out: str | None
    """What the expression does not hold, if anything. It then matches more than the regex."""


@lru_cache(maxsize=1024)
def whole_match(source: str) -> Language:
    """The texts that the regex matches from end to end. Raises `RegexError`."""
    lowering = _Lowering()
    expression = lowering.before(parse(source), rx.EMPTY, at_start=True)
    return Language(expression, lowering.left_out)


@lru_cache(maxsize=1024)
def found_anywhere(source: str) -> Language:
    """The texts in which the regex finds a match, as `pattern` has it. Raises `RegexError`."""
    tree, lowering = parse(source), _Lowering()
    first = lowering.before(tree, rx.ANYTHING, at_start=True)
    later = lowering.before(tree, rx.ANYTHING, at_start=False)
    if rx.is_nullable(first) and not isinstance(tree, Special):
        expression: Regular = rx.ANYTHING
    elif first == later:
        expression = rx.concat(rx.ANYTHING, first)
    else:
        expression = rx.either(first, rx.concat(rx.ANY_CHAR, rx.ANYTHING, later))
    return Language(expression, lowering.left_out)


class _Lowering:
    def __init__(self) -> None:
        self.left_out: str | None = None
        self._copies = 1

    def before(self, tree: Syntax, rest: Regular, at_start: bool | None) -> Regular:
        """`tree`, then `rest` up to the end of the text. `at_start` is None where unknown."""
        match tree:
            case Anchor("end"):
                return rx.both(rest, rx.EMPTY)
            case Anchor() if at_start is not None:
                return rest if at_start else rx.NOTHING
            case Lookahead(body, negative):
                inner = _Lowering()
                ahead = inner.before(body, rx.ANYTHING, at_start)
                self.left_out = self.left_out or inner.left_out
                if negative and inner.left_out:
                    return rest
                return rx.both(rest, rx.complement(ahead) if negative else ahead)
            case Group(options, low, 1) if self._may_copy(len(options) + 1 - low):
                taken = (self._sequence(parts, rest, at_start) for parts in options)
                return rx.either(*taken, rx.NOTHING if low else rest)
        return rx.concat(self._cover(tree), rest)

    def _may_copy(self, count: int) -> bool:
        self._copies += count - 1
        return count == 1 or self._copies <= _MAX_COPIES

    def _sequence(self, parts: tuple[Syntax, ...], rest: Regular, at_start: bool | None) -> Regular:
        positions = []
        for part in parts:
            positions.append(at_start)
            shortest, longest = rx.lengths(_Lowering()._cover(part))
            if shortest:
                at_start = False
            elif longest != 0 and at_start:
                at_start = None
        for part, position in zip(reversed(parts), reversed(positions), strict=True):
            rest = self.before(part, rest, position)
        return rest

    def _cover(self, tree: Syntax) -> Regular:
        """A language that holds every match of `tree`, with its assertions dropped."""
        match tree:
            case Group(options, low, high):
                covers = (rx.concat(*map(self._cover, parts)) for parts in options)
                return rx.repeat(rx.either(*covers), low, high)
            case Irregular(name, cover):
                self.left_out = self.left_out or name
                return cover
            case Anchor() | Lookahead():
                self.left_out = self.left_out or "an anchor or lookahead in this position"
                return rx.EMPTY
        return tree
