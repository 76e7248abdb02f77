"""Between regular expressions and automata, by classes of characters that behave alike."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from grammar_cache.regular import expressions as rx
from grammar_cache.regular.expressions import Chars, Regular

Edges = Mapping[int, Mapping[int, Regular]]
"""For each state, the text that leads from it to each other state."""


class Extent(NamedTuple):
    """Of an expression as it would be printed, where shared parts are written out again."""

    size: int
    depth: int

    def fits(self, limit: "Extent") -> bool:
        return self.size <= limit.size and self.depth <= limit.depth


@lru_cache(maxsize=1 << 16)
def extent(expression: Regular) -> Extent:
    match expression:
        case rx.Text(text):
            return Extent(len(text), 0)
        case Chars(ranges):
            return Extent(len(ranges), 0)
        case rx.Repeat(body, _, _) | rx.Not(body):
            return Extent(extent(body).size + 1, extent(body).depth + 1)
    sizes, depths = zip(*map(extent, expression.parts), strict=True)
    return Extent(sum(sizes), max(depths) + 1)


@lru_cache(maxsize=1024)
def partition(sets: frozenset[Chars]) -> list[tuple[Chars, frozenset[Chars]]]:
    """The fewest cells that each lie wholly in or out of each set, with the sets that hold them."""
    toggles: defaultdict[int, list[Chars]] = defaultdict(list)
    for members in sets:
        for low, high in members.ranges:
            toggles[low].append(members)
            toggles[high + 1].append(members)
    cells: defaultdict[frozenset[Chars], list[tuple[int, int]]] = defaultdict(list)
    inside: frozenset[Chars] = frozenset()
    for low, end in pairwise(sorted(toggles)):
        if inside := inside.symmetric_difference(toggles[low]):
            cells[inside].append((low, end - 1))
    return [(rx.chars(ranges), holders) for holders, ranges in cells.items()]


def union(sets: Collection[Chars]) -> Chars:
    return rx.chars(span for members in sets for span in members.ranges)


def overlap(one: Chars, other: Chars) -> bool:
    few, many = sorted((one.ranges, other.ranges), key=len)
    nearest = ((low, bisect_left(many, (high + 1,))) for low, high in few)
    return any(at and many[at - 1][1] >= low for low, at in nearest)


@lru_cache(maxsize=1 << 14)
def first_characters(expression: Regular) -> Chars:
    match expression:
        case Chars():
            return expression
        case rx.Text(text):
            return rx.one_of(text[:1])
        case rx.Repeat(body, _, _):
            return first_characters(body)
        case rx.Concat(parts):
            needed = (at for at, part in enumerate(parts) if not rx.is_nullable(part))
            return union({*map(first_characters, parts[: next(needed, len(parts)) + 1])})
        case rx.Either(options):
            return union({*map(first_characters, options)})
    return rx.ANY_CHAR


@lru_cache(maxsize=1 << 14)
def not_starting_with(expression: Regular, banned: Chars) -> Regular:
    """The texts of a plain expression that start with some other character. None is empty."""
    first = first_characters(expression)
    if not overlap(first, banned) and not rx.is_nullable(expression):
        return expression
    match expression:
        case rx.Either(options):
            return rx.either(*(not_starting_with(option, banned) for option in options))
        case rx.Repeat(body, low, high):
            rest = rx.repeat(body, max(low - 1, 0), high and high - 1)
            return rx.concat(not_starting_with(body, banned), rest)
        case rx.Concat((head, *tail)):
            with_head = rx.concat(not_starting_with(head, banned), *tail)
            if not rx.is_nullable(head):
                return with_head
            return rx.either(with_head, not_starting_with(rx.concat(*tail), banned))
    return rx.without(first, banned)


def equivalent_states(
    moves: Sequence[Sequence[int | None]], marks: Sequence[Hashable]
) -> list[int]:
    """For each state of a deterministic automaton, the first that no text tells from it."""

    def firsts(keys: Sequence[Hashable]) -> list[int]:
        seen: dict[Hashable, int] = {}
        return [seen.setdefault(key, state) for state, key in enumerate(keys)]

    same, before = firsts(marks), None
    while same != before:
        before = same
        targets = (tuple(None if to is None else before[to] for to in row) for row in moves)
        same = firsts(list(zip(before, targets, strict=True)))
    return same


def paths(edges: Edges, start: int, ends: Collection[int]) -> Regular:
    """The texts that lead from `start` to one of `ends`, by taking out a state at a time."""
    entry, leave = -1, -2
    onward = {state: dict(targets) for state, targets in edges.items()}
    onward[entry] = {start: rx.EMPTY}
    for end in ends:
        onward[end][leave] = rx.EMPTY
    sources: defaultdict[int, set[int]] = defaultdict(set)
    for state, targets in onward.items():
        for target in targets:
            sources[target].add(state)

    def copies(state: int) -> tuple[int, int]:
        return len(sources[state] - {state}) * len(onward[state].keys() - {state}), -state

    while len(onward) > 1:
        state = min(onward.keys() - {entry}, key=copies)
        targets = onward.pop(state)
        loop = rx.repeat(targets.pop(state, rx.NOTHING))
        for source in sources[state] & onward.keys():
            arrival = _then(onward[source].pop(state), loop)
            for target, departure in targets.items():
                known = onward[source].get(target, rx.NOTHING)
                onward[source][target] = rx.either(known, rx.concat(arrival, departure))
                sources[target].add(source)
        for target in targets:
            sources[target].discard(state)
    return onward[entry].get(leave, rx.NOTHING)


def _then(arrival: Regular, loop: Regular) -> Regular:
    is_same = isinstance(loop, rx.Repeat) and loop.body == arrival
    return rx.repeat(arrival, 1) if is_same else rx.concat(arrival, loop)
