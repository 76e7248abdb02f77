"""Lowering a regex with assertions to a regular expression without any.

A lookahead narrows the language of all that follows it. A lookbehind needs the class of the
previous character, so what precedes it is split by its last character.
"""

from collections import defaultdict

import msgspec

from grammar_cache.compiler.regular import edges, tree
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.regular.expressions import Regular
from grammar_cache.compiler.regular.repeats import RepeatWithAssertions
from grammar_cache.compiler.regular.tree import (
    Group,
    Irregular,
    Look,
    Neighbour,
    Parts,
    Previous,
    Special,
    Syntax,
)

# Each assertion can double the expression, so its size and the steps of work (about half a second)
# are limited. Each limit is added to a few times the regex's own size.
_MAX_GROWTH = 4000
_MAX_STEPS = 50_000
_MAX_PREVIOUS_CLASSES = 16
_TOO_LARGE = "assertions that multiply it past the limit of size"


class Language(msgspec.Struct, frozen=True):
    expression: Regular
    left_out: str | None
    """This names a construct that is not enforced, so that the expression matches too much."""


class _TooLarge(Exception):
    pass


def lower(whole: Syntax) -> Language:
    if not isinstance(whole, Special):
        return Language(whole, None)
    try:
        return _Lowering(whole).language(tree.sequence([whole]), None)
    except (_TooLarge, RecursionError):
        return Language(tree.cover(whole), _TOO_LARGE)


class _Lowering:
    def __init__(self, whole: Syntax) -> None:
        allowance = 4 * tree.size(whole)
        self._max_size = _MAX_GROWTH + allowance
        self._steps_left = _MAX_STEPS + allowance
        self._known: dict[tuple[Parts, Previous], Language] = {}
        self._left_out: str | None = None
        self.classes = [rx.ANY_CHAR]
        for members in tree.looked_back_at(whole):
            halves = {cut(one, members) for one in self.classes for cut in (rx.common, rx.without)}
            self.classes = sorted(halves - {rx.NOTHING}, key=lambda half: half.ranges)
            if len(self.classes) > _MAX_PREVIOUS_CLASSES:
                raise _TooLarge

    def language(self, parts: Parts, previous: Previous) -> Language:
        """Return what the parts match, from here to the end of the text."""
        if (parts, previous) not in self._known:
            self.spend(1)
            outer, self._left_out = self._left_out, None
            expression = self._work_out(parts, previous)
            if rx.size(expression) > self._max_size:
                raise _TooLarge
            self._known[parts, previous] = Language(expression, self._left_out)
            self._left_out = outer
        return self._known[parts, previous]

    def of(self, parts: Parts, previous: Previous) -> Regular:
        language = self.language(parts, previous)
        self._left_out = self._left_out or language.left_out
        return language.expression

    def asked_by(self, lookahead: Look | Neighbour, previous: Previous) -> Regular:
        """Return what the lookahead requires of the rest of the text."""
        if isinstance(lookahead, Neighbour):
            ends = rx.EMPTY if lookahead.or_none else rx.NOTHING
            return rx.either(rx.concat(lookahead.members, rx.ANYTHING), ends)
        seen = self.language(tree.sequence([lookahead.body, rx.ANYTHING]), previous)
        self._left_out = self._left_out or seen.left_out
        if not lookahead.negative:
            return seen.expression
        return rx.ANYTHING if seen.left_out else rx.complement(seen.expression)

    def covered(self, part: Look | Irregular | Group) -> Regular:
        """Return a superset of the part's matches, and record that it is not enforced exactly."""
        match part:
            case Irregular(name):
                pass
            case Look():
                name = "a lookbehind of several characters in this position"
            case Group():
                name = _TOO_LARGE
        self._left_out = self._left_out or name
        return tree.cover(part)

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _TooLarge

    def _work_out(self, parts: Parts, previous: Previous) -> Regular:
        if not parts:
            return rx.EMPTY
        head, tail = parts[0], parts[1:]
        match head:
            case Neighbour(True):
                return self.of(tail, previous) if head.holds_after(previous) else rx.NOTHING
            case Neighbour():
                return _starting_as(head, self.of(tail, previous))
            case Look(False):
                return _meet(self.of(tail, previous), self.asked_by(head, previous))
            case Look() if (decided := _looked_back_on(rx.EMPTY, head, previous)) is not None:
                return rx.concat(decided, self.of(tail, previous))
            case Look() | Irregular():
                return self.of((self.covered(head), *tail), previous)
            case Group(high=1):
                return rx.either(*(self.of(way, previous) for way in tree.ways_into(head, tail)))
            case Group():
                return self._repeat(head, tail, previous)
        if tail and isinstance(tail[0], Look) and tail[0].behind:
            narrowed = _looked_back_on(head, tail[0], previous)
            if narrowed is not None:
                return self.of(tree.sequence([narrowed, *tail[1:]]), previous)
        return self._plain(head, tail, previous)

    def _plain(self, head: Regular, tail: Parts, previous: Previous) -> Regular:
        endings: defaultdict[Regular, list[tuple[int, int]]] = defaultdict(list)
        for last in self.classes:
            if rx.common(edges.characters(head, last=True), last) != rx.NOTHING:
                endings[self.of(tail, last)] += last.ranges
        skipped = [self.of(tail, previous)] if rx.is_nullable(head) else []
        if len(rests := {*endings, *skipped}) == 1:
            return rx.concat(head, *rests)
        pieces = (
            rx.concat(edges.among(head, rx.chars(ranges), last=True), rest)
            for rest, ranges in endings.items()
            if rest != rx.NOTHING
        )
        return rx.either(*pieces, *skipped)

    def _repeat(self, head: Group, tail: Parts, previous: Previous) -> Regular:
        sees_ahead = tree.overhang(head, behind=False)
        if not sees_ahead and not tree.overhang(head, behind=True):
            body = rx.either(*(self.of(parts, None) for parts in head.options))
            return self.of((rx.repeat(body, head.low, head.high), *tail), previous)
        # If the lookaheads see only a literal end marker, the text after it cannot affect them.
        end_marker, beyond = _after_literal(tail)
        if not beyond or len(end_marker.text) < sees_ahead:
            exact = RepeatWithAssertions(head, tail, previous, self).language()
        else:
            ended = RepeatWithAssertions(head, (end_marker,), previous, self).language()
            exact = ended and self.of((ended, *beyond), previous)
        return exact or self.of((self.covered(head), *tail), previous)


def _after_literal(parts: Parts) -> tuple[rx.Text, Parts]:
    """Split the parts into their leading literal text and the rest."""
    match parts:
        case (rx.Text() as text, *others):
            return text, tuple(others)
        case (rx.Concat((rx.Text() as text, *inner)), *others):
            return text, (rx.concat(*inner), *others)
    return rx.EMPTY, parts


def _starting_as(ahead: Neighbour, rest: Regular) -> Regular:
    others = rx.without(edges.characters(rest, last=False), ahead.members)
    if ahead.or_none and others == rx.NOTHING:
        return rest
    ends = rx.EMPTY if ahead.or_none and rx.is_nullable(rest) else rx.NOTHING
    return rx.either(edges.among(rest, ahead.members, last=False), ends)


def _meet(rest: Regular, ahead: Regular) -> Regular:
    for one, other in ((rest, ahead), (ahead, rest)):
        if isinstance(one, rx.Text):
            return one if matches(other, one.text) else rx.NOTHING
    return rx.both(rest, ahead)


def _looked_back_on(head: Regular, lookbehind: Look, previous: Previous) -> Regular | None:
    """Keep the matches of `head` that pass the lookbehind. Return None if it can see past them."""
    if isinstance(lookbehind.body, Special):
        return None
    longest = rx.lengths(lookbehind.body)[1]
    if previous is not None and (longest is None or longest > rx.lengths(head)[0]):
        return None
    seen = rx.concat(rx.ANYTHING, lookbehind.body)
    return _meet(head, rx.complement(seen) if lookbehind.negative else seen)
