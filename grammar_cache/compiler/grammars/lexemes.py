"""Cutting expressions up until llguidance's greedy lexer loses no text of the grammar."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from grammar_cache.compiler.grammars import overlaps
from grammar_cache.compiler.grammars.automata import extent
from grammar_cache.compiler.grammars.model import Part, Parts, Productions, parts_of
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Regular
from grammar_cache.compiler.rules import cost
from grammar_cache.compiler.rules.model import Many, Ref

MAX_SEARCH_STEPS = 60_000
MAX_SEARCH_STEPS_PER_CHARACTER = 6
_MAX_ROUNDS = 12
_WIDE_CLASS_MS = 1


class Lexemes(NamedTuple):
    productions: Productions
    spells_out_words: bool
    """If this is set, free text is parsed a character at a time, which makes its masks slow."""


def safe_for_llguidance(productions: Productions, *, is_last: bool = True) -> Lexemes:
    """Cut up overlapping expressions, as a last resort into single characters, which are safe.

    Unless the grammar `is_last` in the answer, any character may follow it.
    """
    sizes = (
        extent(part).size + 1 if isinstance(part, Regular) else 1 for part in parts_of(productions)
    )
    budget = overlaps.Budget(MAX_SEARCH_STEPS + MAX_SEARCH_STEPS_PER_CHARACTER * sum(sizes))
    cutter = _Cutter(productions)
    with suppress(overlaps.OutOfSteps):
        for _ in range(_MAX_ROUNDS):
            if not (culprits := overlaps.overlapping(cutter.productions, budget, is_last)):
                return Lexemes(cutter.productions, cutter.spells_out_words)
            cutter.cut(culprits)
    while long := {part for part in parts_of(cutter.productions) if _is_long(part)}:
        cutter.cut(long)
    return Lexemes(cutter.productions, cutter.spells_out_words)


def _is_long(part: Part) -> bool:
    if isinstance(part, rx.Text):
        return len(part.text) > 1
    return isinstance(part, rx.Concat | rx.Either | rx.Repeat)


class _Cutter:
    def __init__(self, productions: Productions) -> None:
        self.productions = dict(productions)
        self.spells_out_words = False
        self._first = max(productions) + 1
        self._groups: dict[frozenset[Regular], int] = {}

    def cut(self, culprits: Iterable[Part]) -> None:
        """Replace each culprit with its own parts."""
        pieces = {part: self._pieces(part) for part in culprits}
        for number, alternatives in self.productions.items():
            self.productions[number] = [
                tuple(piece for part in parts for piece in pieces.get(part, (part,)))
                for parts in alternatives
            ]

    def _pieces(self, part: Part) -> Parts:
        match part:
            case rx.Text(text):
                return tuple(map(rx.Text, text))
            case rx.Concat(parts):
                return parts
            case rx.Either(options):
                return (Ref(self._group(options)),)
            case rx.Repeat(body, low, high):
                if high != 1 and cost.of_terminal(body).compile_ms > _WIDE_CLASS_MS:
                    self.spells_out_words = True
                return (Many(self._group(frozenset([body])), low, high),)
        return (part,)

    def _group(self, options: frozenset[Regular]) -> int:
        if options not in self._groups:
            self._groups[options] = self._first + len(self._groups)
            self.productions[self._groups[options]] = [(option,) for option in options]
        return self._groups[options]
