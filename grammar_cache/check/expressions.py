"""The expressions into which the check reads a grammar, a regex or a structural tag."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Literal, Protocol, TypeAlias

from grammar_cache.check.verdicts import Violation

QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_MAX_WORDS_SIDE_BY_SIDE = 32


@dataclass(eq=False, slots=True)
class Text:
    text: str


@dataclass(eq=False, slots=True)
class Character:
    admits: Callable[[str], object]


@dataclass(eq=False, slots=True)
class Series:
    parts: Sequence[Expression]


@dataclass(eq=False, slots=True)
class Either:
    options: Sequence[Expression]


@dataclass(eq=False, slots=True)
class Repeat:
    body: Expression
    low: int = 0
    high: int | None = None


@dataclass(eq=False)
class Rule:
    """A rule's body is built lazily, so that it can refer to the rule."""

    make_body: Callable[[], Expression]

    @cached_property
    def body(self) -> Expression:
        return self.make_body()


@dataclass(eq=False, slots=True)
class Lockstep:
    """All parts read the same text, and none may contain a `Delegated`.

    Mode "all" needs every part to match. "not" needs the part not to match. "first" needs it to
    match the text and no shorter prefix. "never" needs it to match neither the text nor a prefix.
    """

    mode: Literal["all", "not", "first", "never"]
    parts: Sequence[Expression]


class Scanner(Protocol):
    """A scanner runs the recognizer over one text."""

    text: str
    faults: dict[int, Violation]
    """This maps the end of each delegated part that was well formed, but invalid, to the reason."""

    def ends(self, expression: Expression, start: int, limit: int) -> Iterator[int]:
        """Yield each position up to `limit` where the expression can end, begun at `start`."""


@dataclass(eq=False, slots=True)
class Delegated:
    """Another validator judges this part. Given a start, `ends` says where the part can end."""

    ends: Callable[[Scanner, int], Iterable[int]]
    confirms: Callable[[str, int, int], object] | None = None
    """This costly second test takes a text, a start and an end. Dead ends are not tested."""


Expression: TypeAlias = Text | Character | Series | Either | Repeat | Rule | Lockstep | Delegated

EMPTY = Series(())
NOTHING = Either(())
ANY_CHARACTER = Character(lambda _: True)
ANY_TEXT = Repeat(ANY_CHARACTER)
START = Delegated(lambda _, at: [at] * (at == 0))
END: Delegated = Delegated(lambda scanner, at: [at] * (at == len(scanner.text)))


def series(*parts: Expression) -> Expression:
    return parts[0] if len(parts) == 1 else Series(parts)


def either(*options: Expression) -> Expression:
    words = [option.text for option in options if isinstance(option, Text) and option.text]
    if len(words) > _MAX_WORDS_SIDE_BY_SIDE:
        others = [option for option in options if not (isinstance(option, Text) and option.text)]
        return Either([*others, *_by_first_character(words)])
    return options[0] if len(options) == 1 else Either(options)


def _by_first_character(words: list[str]) -> Iterator[Expression]:
    for first, group in groupby(sorted(set(words)), itemgetter(0)):
        yield series(Text(first), Rule(partial(either, *(Text(word[1:]) for word in group))))


def optional(body: Expression) -> Expression:
    return Repeat(body, 0, 1)


def text_without(stops: Iterable[str]) -> Expression:
    texts = [Text(stop) for stop in stops if stop]
    return Lockstep("never", [series(ANY_TEXT, either(*texts))]) if texts else ANY_TEXT


def dispatch(free_text: Expression, call: Expression, *, loops: bool) -> Expression:
    """Return free text with calls in it. Unless it `loops`, the first call ends it."""
    if loops:
        return series(free_text, Repeat(series(call, free_text)))
    return series(free_text, optional(call))


def run_of(chunks: Sequence[str]) -> Expression:
    """Match any run of consecutive chunks."""
    tails: list[Expression] = [EMPTY]
    for chunk in reversed(chunks):
        tails.append(series(Text(chunk), optional(tails[-1])))
    return either(*tails)
