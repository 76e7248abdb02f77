"""A grammar as numbered rules, each a list of alternatives."""

import enum
from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

import msgspec

from grammar_cache.compiler.regular.expressions import Regular, one_of, repeat
from grammar_cache.errors import ConstraintTooComplex

MAX_RULES = 200_000
MAX_SLOTS = 64
MAX_SPACE = 64
"""Free whitespace is at most this long: a line break and fifteen levels of indent."""
SPACE = repeat(one_of(" \t\n\r"), 0, MAX_SPACE)


class Use(msgspec.Struct, frozen=True):
    """This symbol names a rule."""

    rule: int


class Ref(Use, frozen=True):
    """This symbol matches the rule once."""


class Many(Use, frozen=True):
    low: int
    high: int | None


class Provided(Use, frozen=True):
    """This symbol matches no text, but its alternative is dropped if the rule can match nothing."""


class AnyOrder(Use, frozen=True):
    """This matches some of the rule's alternatives, each marked with a `Slot`, and then `end`.

    Only llguidance can enforce it: its rules can carry 64 bits, here one for each member used.
    """

    comma: "Alternative"
    end: "Alternative"


class Slot(enum.Enum):
    ONCE = enum.auto()
    OPTIONAL = enum.auto()
    REPEATED = enum.auto()


class Space(msgspec.Struct, frozen=True):
    """This symbol matches optional whitespace between two JSON tokens."""


class Multiples(msgspec.Struct, frozen=True):
    """Only llguidance has an automaton for a number under `multipleOf`. It reads a schema."""

    schema: str


class Tokens(msgspec.Struct, frozen=True):
    """This symbol matches one whole token of the model, by id."""

    ranges: tuple[tuple[int, int], ...]
    """The ranges are inclusive, sorted and disjoint."""
    negated: bool = False


Symbol: TypeAlias = str | Use | Slot | Space | Multiples | Tokens | Regular
"""A `str` is literal text. llguidance reads each literal or expression greedily and never backs up,
so none may be a prefix of another in a way that the next character does not settle. Whole JSON
tokens and single characters are safe."""

Alternative: TypeAlias = tuple[Symbol, ...]
Rules: TypeAlias = dict[int, list[Alternative]]


def any_orders(rules: Rules) -> dict[int, AnyOrder]:
    """Map the number of each rule that lists an `AnyOrder`'s members to that symbol."""
    return {
        symbol.rule: symbol
        for alternatives in rules.values()
        for symbols in alternatives
        for symbol in symbols
        if isinstance(symbol, AnyOrder)
    }


class Builder:
    """A builder defines each rule once, and lazily, so that recursive schemas use no stack."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._definitions: list[Callable[[], Iterable[Alternative]]] = []

    def rule(self, key: Hashable, define: Callable[[], Iterable[Alternative]]) -> Ref:
        number = self._numbers.setdefault(key, len(self._definitions))
        if number == len(self._definitions):
            if number == MAX_RULES:
                raise ConstraintTooComplex(f"the grammar needs more than {MAX_RULES} rules")
            self._definitions.append(define)
        return Ref(number)

    def choice(self, *alternatives: Alternative) -> Ref:
        return self.rule(("choice", alternatives), lambda: alternatives)

    def finish(self) -> Rules:
        return {number: list(define()) for number, define in enumerate(self._definitions)}
