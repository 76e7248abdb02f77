"""Classes of characters that behave alike, and the sizes of expressions and automata."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Chars, Regular


class Extent(NamedTuple):
    """An extent is the size and depth of an expression as printed, with shared parts repeated."""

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
    """Return the fewest cells that lie wholly in or out of each set, with the sets they are in."""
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


def overlap(one: Chars, other: Chars) -> bool:
    few, many = sorted((one.ranges, other.ranges), key=len)
    nearest = ((low, bisect_left(many, (high + 1,))) for low, high in few)
    return any(at and many[at - 1][1] >= low for low, at in nearest)


def equivalent_states(
    moves: Sequence[Sequence[int | None]], marks: Sequence[Hashable]
) -> list[int]:
    """Map each state of a deterministic automaton to the first state that is equivalent to it."""

    def firsts(keys: Sequence[Hashable]) -> list[int]:
        seen: dict[Hashable, int] = {}
        return [seen.setdefault(key, state) for state, key in enumerate(keys)]

    same, before = firsts(marks), None
    while same != before:
        before = same
        targets = (tuple(None if to is None else before[to] for to in row) for row in moves)
        same = firsts(list(zip(before, targets, strict=True)))
    return same
