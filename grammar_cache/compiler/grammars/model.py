"""A caller's grammar as numbered productions. The first is its root."""

from collections.abc import Hashable, Iterator
from typing import TypeAlias

import msgspec

from grammar_cache.compiler.regular.expressions import EMPTY, Regular, concat
from grammar_cache.compiler.rules import simplify
from grammar_cache.compiler.rules.model import Many, Ref, Tokens
from grammar_cache.errors import ConstraintTooComplex

MAX_PRODUCTIONS = 100_000
"""Each rule counts, and each group and repeat inside one."""
MAX_COUNT = 1_000_000
ROOT = 0
NO_TEXT = (
    "the grammar matches no text: every way through it recurses without end, "
    "or needs an empty class"
)


class Unreadable(Exception):
    """The text is not valid GBNF or Lark. It may still be valid in an engine's own dialect."""

    def __init__(self, reason: str, at: int | None = None) -> None:
        super().__init__(reason)
        self.at = at


class Unparsable(Unreadable):
    """The reader stopped at syntax that it does not know, which may be a dialect's."""


class Schema(msgspec.Struct, frozen=True):
    """This part matches a JSON value under an inline schema."""

    text: str
    pointer: str


Part: TypeAlias = Regular | Ref | Many | Tokens | Schema
Parts: TypeAlias = tuple[Part, ...]
Productions: TypeAlias = dict[int, list[Parts]]


class ProductionBuilder:
    def __init__(self) -> None:
        self.productions: Productions = {}
        self._numbers: dict[Hashable, int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._numbers

    def named(self, key: Hashable) -> Ref:
        """Return a reference to the production known by `key`, which may be defined later."""
        number = self._numbers.setdefault(key, len(self._numbers))
        if number == MAX_PRODUCTIONS:
            raise ConstraintTooComplex(
                f"the grammar has more than {MAX_PRODUCTIONS} rules, groups and repeats"
            )
        return Ref(number)

    def define(self, key: Hashable, alternatives: list[Parts]) -> Ref:
        reference = self.named(key)
        self.productions[reference.rule] = alternatives
        return reference

    def group(self, alternatives: list[Parts]) -> Ref:
        match alternatives:
            case [(Ref() as only,)]:
                return only
        return self.define(tuple(alternatives), alternatives)

    def repeat(self, part: Part, low: int, high: int | None) -> Part:
        if high == 0:
            return EMPTY
        if low > MAX_COUNT:
            raise ConstraintTooComplex(f"the grammar repeats something over {MAX_COUNT} times")
        # No answer is long enough to tell a higher bound from none.
        return Many(self.group([(part,)]).rule, low, None if (high or 0) > MAX_COUNT else high)


def parts_of(productions: Productions) -> Iterator[Part]:
    return (part for options in productions.values() for parts in options for part in parts)


def names_tokens(productions: Productions) -> bool:
    """Return whether a token is named. If it could also be text, llguidance tries only one."""
    return any(isinstance(part, Tokens) for part in parts_of(productions))


def used_by(alternatives: list[Parts]) -> list[int]:
    return [part.rule for parts in alternatives for part in parts if isinstance(part, Ref | Many)]


def reachable(productions: Productions) -> Productions:
    kept: Productions = {}
    pending = [ROOT]
    while pending:
        if (number := pending.pop()) not in kept:
            kept[number] = productions[number]
            pending += used_by(kept[number])
    return kept


def followed_by(productions: Productions, end: Regular) -> Productions:
    """Append `end` to the root, which no production may use."""

    def extended(parts: Parts) -> Parts:
        last = parts[-1]
        return (*parts[:-1], concat(last, end)) if isinstance(last, Regular) else (*parts, end)

    return productions | {ROOT: list(map(extended, productions[ROOT]))}


def shortest_lengths(productions: Productions) -> dict[int, int]:
    """Return the shortest length of each production that has a text. A schema or token counts 1."""
    return simplify.shortest_lengths(
        {
            number: [
                tuple("." if isinstance(part, Schema | Tokens) else part for part in parts)
                for parts in alternatives
            ]
            for number, alternatives in productions.items()
        }
    )
