"""A repeat whose assertions see beyond their own iteration, such as `(?:(?!END).)*`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeAlias

from msgspec.structs import replace

from grammar_cache.compiler.regular import edges, tree
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after, boundaries
from grammar_cache.compiler.regular.elimination import expression_of
from grammar_cache.compiler.regular.expressions import Chars, Regular
from grammar_cache.compiler.regular.tree import (
    Group,
    Irregular,
    Look,
    Neighbour,
    Parts,
    Previous,
    Special,
)

# Up to this many iterations each get states of their own, which keeps the expression plain.
_FEW_ROUNDS = 4

_Pair: TypeAlias = tuple[Regular, Regular]


class Lowering(Protocol):
    classes: list[Chars]

    def of(self, parts: Parts, previous: Previous) -> Regular: ...

    def asked_by(self, lookahead: Look | Neighbour, previous: Previous) -> Regular: ...

    def covered(self, part: Look | Irregular) -> Regular: ...

    def spend(self, steps: int) -> None: ...


class _State(NamedTuple):
    parts: Parts
    previous: Previous
    ahead: Regular
    """The lookaheads passed so far still require this of the rest of the text."""


class RepeatWithAssertions:
    def __init__(self, group: Group, tail: Parts, previous: Previous, lowering: Lowering) -> None:
        self._group = group
        self._tail = tail
        self._previous = previous
        self._lowering = lowering

    def language(self) -> Regular | None:
        """Return the language of the repeat and its tail, or None if it would be too large."""
        group, lowering = self._group, self._lowering
        rests = {lowering.of(self._tail, last) for last in (self._previous, *lowering.classes)}
        step = _fixed_length(tree.cover(Group(group.options)))
        beyond = _fixed_length(rx.either(*rests))
        if not step or beyond is None:
            return self._by_automaton(group)
        if max(group.low, group.high or 0) <= _FEW_ROUNDS:
            exact = self._by_automaton(group)
        else:
            # Only the count varies the length, so a bound on the length does the counting.
            uncounted = self._by_automaton(replace(group, low=0, high=None))
            longest = None if group.high is None else group.high * step + beyond
            length = rx.repeat(rx.ANY_CHAR, group.low * step + beyond, longest)
            exact = uncounted and rx.both(uncounted, length)
        if exact is None and step == len(rests) == 1:
            return self._by_exclusion(rests.pop(), beyond)
        return exact

    def _by_exclusion(self, rest: Regular, beyond: int) -> Regular | None:
        """Lower a repeat of one character by excluding texts where a lookahead fails inside it."""
        (*lookaheads, character), *others = self._group.options
        if others or isinstance(character, Special) or tree.looked_back_at(self._group):
            return None
        asked = []
        for lookahead in lookaheads:
            if not isinstance(lookahead, Look | Neighbour) or lookahead.behind:
                return None
            asked.append(self._lowering.asked_by(lookahead, rx.ANY_CHAR))
        failing = rx.either(*map(rx.complement, asked))
        if rx.lengths(failing)[0] <= beyond:
            failing = rx.both(failing, rx.repeat(rx.ANY_CHAR, beyond + 1))
        unchecked = rx.concat(tree.cover(self._group), rest)
        return rx.both(unchecked, rx.complement(rx.concat(rx.ANYTHING, failing)))

    def _by_automaton(self, group: Group) -> Regular | None:
        return expression_of(_State((group,), self._previous, rx.ANYTHING), self._moves)

    def _moves(self, state: _State) -> Iterator[tuple[Regular, _State | None]]:
        lowering, (parts, previous, ahead) = self._lowering, state
        if not parts:
            rest = lowering.of(self._tail, previous)
            yield expression_of((rest, ahead), self._tail_moves) or rx.both(rest, ahead), None
            return
        head, passed = parts[0], state._replace(parts=parts[1:])
        match head:
            case Neighbour(True):
                if head.holds_after(previous):
                    yield rx.EMPTY, passed
            case Neighbour() | Look(False):
                asked = lowering.asked_by(head, previous)
                yield rx.EMPTY, passed._replace(ahead=rx.both(ahead, asked))
            case Look() | Irregular():
                yield rx.EMPTY, state._replace(parts=(lowering.covered(head), *passed.parts))
            case Group():
                for way in tree.ways_into(head, passed.parts):
                    yield rx.EMPTY, state._replace(parts=way)
            case _:
                yield from self._plain_moves(head, passed)

    def _plain_moves(self, head: Regular, passed: _State) -> Iterator[tuple[Regular, _State]]:
        """Yield one character at a time while a lookahead is pending, and then the rest at once."""
        if rx.is_nullable(head):
            yield rx.EMPTY, passed
        for last in self._lowering.classes:
            if passed.ahead == rx.ANYTHING:
                yield edges.among(head, last, last=True), passed._replace(previous=last)
                continue
            for members, (left, ahead) in self._steps(head, passed.ahead, last):
                yield members, _State(tree.sequence([left, *passed.parts]), last, ahead)

    def _tail_moves(self, pair: _Pair) -> Iterator[tuple[Regular, _Pair | None]]:
        rest, ahead = pair
        if ahead == rx.ANYTHING:
            yield rest, None
            return
        if rx.is_nullable(rest) and rx.is_nullable(ahead):
            yield rx.EMPTY, None
        yield from self._steps(rest, ahead, rx.ANY_CHAR)

    def _steps(self, one: Regular, other: Regular, within: Chars) -> list[tuple[Chars, _Pair]]:
        """Return each class that both expressions can start with, and their derivatives by it."""
        cuts = sorted(boundaries(one) | boundaries(other) | boundaries(within))
        self._lowering.spend(len(cuts))
        spans: defaultdict[_Pair, list[tuple[int, int]]] = defaultdict(list)
        for low, past in pairwise(cuts):
            if low in within and rx.NOTHING not in (pair := (after(one, low), after(other, low))):
                spans[pair].append((low, past - 1))
        return [(rx.chars(ranges), pair) for pair, ranges in spans.items()]


def _fixed_length(expression: Regular) -> int | None:
    shortest, longest = rx.lengths(expression)
    return longest if shortest == longest else None
