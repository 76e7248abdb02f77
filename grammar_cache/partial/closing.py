"""Choosing where to cut an answer, and what to end it with, so that it fits a budget of tokens."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from grammar_cache.partial.parsing import Parser

# Up to this many tokens of the budget go unused, if that leaves less to be made up.
NEAR_TOKENS = 24
_MAX_ENDING_CHARACTERS = 200_000
_IN_NUMBERS = frozenset("0123456789.eE+-")


class Closing(msgspec.Struct, frozen=True, tag=True):
    tokens_kept: int | None
    """It is None if no part of the answer can be finished within the budget."""
    text: str = ""
    """This text follows the kept tokens."""
    has_ending: bool = False
    """It is false if the answer is whole where it is cut."""
    tokens_needed: int | None = None
    """The shortest valid answer needs this many, if it does not fit and can be counted."""


class _Cut(NamedTuple):
    made_up: float
    dropped: int
    closing: Closing


class Closer:
    """A closer serves one answer. As the answer grows, its cut never moves back."""

    def __init__(self, parser: Parser, spell: Callable[[str], list[int]], is_json: bool) -> None:
        self._parser = parser
        self._is_json = is_json
        self._count = lru_cache(maxsize=256)(lambda text: len(spell(text)))

    def close(self, text: str, token_ends: Sequence[int], budget: int, fixed: int) -> Closing:
        """`token_ends` counts characters. The first `fixed` tokens have been sent."""
        self._parser.read(text)
        near: list[_Cut] = []
        for at in self._places(text, token_ends, token_ends[fixed - 1] if fixed else 0):
            if (made_up := self._parser.ending_length(at)) > _MAX_ENDING_CHARACTERS:
                continue
            kept = bisect_right(token_ends, at)
            begun, ending = text[token_ends[kept - 1] if kept else 0 : at], self._parser.ending(at)
            spare = budget - kept - self._count(begun + ending)
            cut = _Cut(made_up, len(text) - at, Closing(kept, begun + ending, bool(ending)))
            if spare > min(NEAR_TOKENS, budget // 4):
                return min(near, default=cut, key=lambda cut: cut[:2]).closing
            near += [cut] * (spare >= 0)
        if near:
            return min(near, key=lambda cut: cut[:2]).closing
        is_countable = self._parser.ending_length(0) <= _MAX_ENDING_CHARACTERS
        needed = self._count(self._parser.ending(0)) if is_countable else None
        return Closing(None, tokens_needed=needed)

    def _places(self, text: str, token_ends: Sequence[int], first: int) -> Iterator[int]:
        """Yield the places to cut, latest first: between tokens, and before commas inside
        tokens."""
        between = set(token_ends)
        for at in range(len(text), first - 1, -1):
            # A number with its last digits cut off is another, and a comma promises a value.
            in_number = _IN_NUMBERS.issuperset(text[at - 1 : at + 1])
            is_poor = in_number or text.endswith((",", ", "), 0, at)
            is_place = at in between or text[at : at + 1] == ","
            if at == first or (is_place and not (self._is_json and is_poor)):
                yield at
