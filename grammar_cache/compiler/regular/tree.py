"""The syntax tree of a regex. A subtree with no assertion is already a plain expression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

import msgspec

from grammar_cache.compiler.regular import edges
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Chars, Regular


class _Special(msgspec.Struct, frozen=True, cache_hash=True):
    pass


class Neighbour(_Special, frozen=True):
    """This asserts the character on one side. Anchors and word boundaries are built from it."""

    behind: bool
    members: Chars
    or_none: bool
    """If this is set, the assertion is also true where the text has no character on that side."""

    def holds_after(self, previous: Previous) -> bool:
        return self.or_none if previous is None else previous.ranges[0][0] in self.members


class Look(_Special, frozen=True):
    """This lookahead or lookbehind may see more than one character."""

    behind: bool
    body: Syntax
    negative: bool


class Irregular(_Special, frozen=True):
    """No regular expression matches this construct. `cover` is a superset of its matches."""

    name: str
    cover: Regular


class Group(_Special, frozen=True):
    """A group repeats alternatives that have an assertion somewhere inside."""

    options: tuple[Parts, ...]
    low: int = 1
    high: int | None = 1


Special: TypeAlias = Neighbour | Look | Irregular | Group
Syntax: TypeAlias = Regular | Special
Parts: TypeAlias = tuple[Syntax, ...]
Previous: TypeAlias = Chars | None
"""The previous character is known by a class that no assertion splits. It is None at the start."""

START = Neighbour(True, rx.NOTHING, or_none=True)
END = Neighbour(False, rx.NOTHING, or_none=True)


def sequence(parts: Iterable[Syntax]) -> Parts:
    """Drop groups that only bracket, and join each run of plain parts into one."""
    runs: list[Special | list[Regular]] = []
    for outer in parts:
        match outer:
            case Group((inner,), 1, 1):
                pass
            case _:
                inner = () if outer == rx.EMPTY else (outer,)
        for part in inner:
            if isinstance(part, Special):
                runs.append(part)
            elif runs and isinstance(runs[-1], list):
                runs[-1].append(part)
            else:
                runs.append([part])
    return tuple(rx.concat(*run) if isinstance(run, list) else run for run in runs)


def group(*options: Sequence[Syntax]) -> Syntax:
    sequences = tuple(map(sequence, options))
    plain = [[part for part in parts if not isinstance(part, Special)] for parts in sequences]
    if list(map(len, plain)) == list(map(len, sequences)):
        return rx.either(*(rx.concat(*parts) for parts in plain))
    return sequences[0][0] if list(map(len, sequences)) == [1] else Group(sequences)


def repeated(body: Syntax, low: int, high: int | None) -> Syntax:
    if not isinstance(body, Special):
        return rx.repeat(body, low, high)
    if high == 0:
        return rx.EMPTY
    if isinstance(body, Group) and body.low == body.high == 1:
        return Group(body.options, low, high)
    return Group(((body,),), low, high)


def look(body: Syntax, *, behind: bool, negative: bool) -> Syntax:
    """Return a lookaround in its simplest equivalent form."""
    if not isinstance(body, Special) and rx.lengths(body) == (1, 1):
        members = edges.characters(body, last=False)
        return Neighbour(behind, rx.other_than(members) if negative else members, negative)
    match body:
        case Neighbour(side, members, or_none):
            return Neighbour(side, rx.other_than(members), not or_none) if negative else body
        case Group(options, 1, 1) if behind and len(options) > 1:
            each = [look(group(parts), behind=True, negative=negative) for parts in options]
            return group(each) if negative else group(*([one] for one in each))
    return Look(behind, body, negative)


def word_boundary(word: Chars, *, negative: bool) -> Syntax:
    def side(behind: bool, is_word: bool) -> Syntax:
        return look(word, behind=behind, negative=not is_word)

    return group(*([side(True, was), side(False, was == negative)] for was in (True, False)))


def ways_into(head: Group, tail: Parts) -> Iterator[Parts]:
    """Yield what is left to match for each choice of the first iteration, and for skipping it."""
    again = repeated(Group(head.options), max(head.low - 1, 0), head.high and head.high - 1)
    for parts in head.options:
        yield sequence([*parts, again, *tail])
    if not head.low:
        yield tail


@lru_cache(maxsize=1 << 12)
def cover(tree: Syntax) -> Regular:
    """Return a superset of the tree's matches, by dropping its assertions."""
    match tree:
        case Group(options, low, high):
            covers = (rx.concat(*map(cover, parts)) for parts in options)
            return rx.repeat(rx.either(*covers), low, high)
        case Irregular():
            return tree.cover
        case Neighbour() | Look():
            return rx.EMPTY
    return tree


def size(tree: Syntax) -> int:
    match tree:
        case Group(options):
            return sum(size(part) for parts in options for part in parts)
        case Look(_, body):
            return size(body)
        case Neighbour() | Irregular():
            return 1
    return rx.size(tree)


def looked_back_at(tree: Syntax) -> set[Chars]:
    """Return the classes that some assertion tests the previous character against."""
    match tree:
        case Group(options):
            return {members for parts in options for p in parts for members in looked_back_at(p)}
        case Look(_, body):
            return looked_back_at(body)
        case Neighbour(True, members):
            return {members}
    return set()


@lru_cache(maxsize=1 << 12)
def overhang(tree: Syntax, *, behind: bool) -> float:
    """Return how many characters beyond one end of its match the tree may look at."""
    match tree:
        case Neighbour(side):
            return side == behind
        case Look(side, body):
            longest = rx.lengths(cover(body))[1] if side == behind else 0
            return overhang(body, behind=behind) + (float("inf") if longest is None else longest)
        case Group(options):
            furthest = 0.0
            for parts in options:
                between = 0
                for part in parts if behind else reversed(parts):
                    furthest = max(furthest, overhang(part, behind=behind) - between)
                    between += rx.lengths(cover(part))[0]
            return furthest
    return 0
