"""Lark's lexer, modelled one terminal at a time.

The lexer skips ignored text, and does not end a terminal before a character that would lengthen it:
`NAME "from"` does not match "afrom". So each terminal leaves a "ban" on the next character.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from grammar_cache.compiler.grammars import automata
from grammar_cache.compiler.grammars.terminals import Terminal
from grammar_cache.compiler.regular import elimination
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.edges import among, first_characters
from grammar_cache.compiler.regular.expressions import Chars, Regular

Ban = int
"""A ban has one bit for each class of characters that cannot come next."""
_WHOLE: Ban = -1
GAP = Terminal(rx.EMPTY)
"""The gap stands for ignored text with no terminal after it."""


class Lexer:
    def __init__(self, terminals: Iterable[Terminal], ignored: list[Terminal]) -> None:
        self._ignored = ignored
        endings = frozenset(ending for one in (*terminals, *ignored) for ending in one.endings)
        self._cells = [members for members, _ in automata.partition(endings)]
        self._ban_on = cache(self._cells_touched)
        self._banned = cache(self._characters)
        self._gap_edges = cache(self._gap_automaton)
        self._gap_to = cache(self._gap_texts)
        firsts = [first_characters(terminal.cover) for terminal in ignored]
        self.start_of_gap = self._ban_on(rx.union(firsts))

    def start_of(self, terminal: Terminal) -> Ban:
        """Return the bans that can affect the terminal, or ignored text before it."""
        return self._ban_on(first_characters(terminal.cover)) | self.start_of_gap

    def endings(self, terminal: Terminal, relevant: Ban) -> dict[Ban, frozenset[Chars]]:
        """Group the terminal's endings by the relevant part of the ban that they leave."""
        by_ban: defaultdict[Ban, frozenset[Chars]] = defaultdict(frozenset)
        for ending in terminal.endings:
            by_ban[self._ban_on(ending) & relevant] |= {ending}
        return by_ban

    def texts(self, terminal: Terminal, met: Ban, endings: frozenset[Chars]) -> Regular:
        """Return its texts with leading ignored text, so that " from" is in one automaton."""
        if terminal is GAP:
            return self.gap(met)
        own = terminal.texts(endings)
        bans: defaultdict[Regular, tuple[Ban, ...]] = defaultdict(tuple)
        for ban in self._gap_edges(met):
            bans[_not_starting_with(own, self._banned(ban))] += (ban,)
        texts = rx.either(*(rx.concat(self._gap_to(met, bans[rest]), rest) for rest in bans))
        return rx.optional(texts) if rx.is_nullable(own) else texts

    def gap(self, met: Ban) -> Regular:
        return self._gap_to(met, tuple(self._gap_edges(met)))

    def _cells_touched(self, members: Chars) -> Ban:
        cells = enumerate(self._cells)
        return sum(1 << bit for bit, cell in cells if automata.overlap(cell, members))

    def _characters(self, ban: Ban) -> Chars:
        return rx.union(cell for bit, cell in enumerate(self._cells) if ban >> bit & 1)

    def _gap_texts(self, met: Ban, left: Collection[Ban]) -> Regular:
        return elimination.paths(self._gap_edges(met), met, left)

    def _gap_automaton(self, first: Ban) -> elimination.Edges:
        """Build the automaton of ignored text, which has a state for each ban."""
        edges: dict[Ban, dict[Ban, Regular]] = {}
        bans = [first]
        for met in bans:
            if met in edges:
                continue
            edges[met] = {}
            for terminal in self._ignored:
                for left, endings in self.endings(terminal, _WHOLE).items():
                    texts = _not_starting_with(terminal.texts(endings), self._banned(met))
                    if texts != rx.NOTHING:
                        edges[met][left] = rx.either(texts, edges[met].get(left, rx.NOTHING))
                        bans.append(left)
        return edges


def _not_starting_with(texts: Regular, banned: Chars) -> Regular:
    return among(texts, rx.other_than(banned), last=False)
