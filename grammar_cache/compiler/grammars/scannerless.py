"""Folding Lark's lexer into the productions, so that an engine needs no lexer of its own.

A production is copied for each ban (see `lexer`) that it can meet and leave. Only bans on what
could come next count, so most productions have one copy.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from grammar_cache.compiler.grammars.lexer import Ban, Lexer
from grammar_cache.compiler.grammars.model import (
    ROOT,
    Part,
    Parts,
    ProductionBuilder,
    Productions,
    reachable,
)
from grammar_cache.compiler.grammars.neighbours import Neighbours
from grammar_cache.compiler.grammars.terminals import Terminal
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.rules.model import Many, Ref
from grammar_cache.errors import ConstraintTooComplex

MAX_EXTRA_PLACES = 50_000
"""The copies may add this many places to the grammar's own. Past that, terminals may end early."""
# A longer counted repeat is kept whole, and no ban crosses its borders.
_MAX_UNROLLED = 12

_Bans = frozenset[Ban]


class Lexed(NamedTuple):
    productions: Productions
    terminals: dict[int, Terminal]
    """Each terminal is keyed by the number of the production that stands for it."""
    ignored: list[Terminal]


def scannerless(lexed: Lexed, *, may_end_early: bool = False) -> Productions:
    """Fold the lexer in. Terminals end early if one would be unusable, as in `/.+/ "END"`."""
    lexed = lexed._replace(productions=_without_repeats(lexed.productions))
    lexer = Lexer(lexed.terminals.values(), lexed.ignored)
    greedy = None
    if not may_end_early:
        with suppress(ConstraintTooComplex):
            greedy = _Copies(_BanAnalysis(lexed, lexer, is_greedy=True))
    if greedy and greedy.terminals == lexed.terminals.keys() & lexed.productions.keys():
        return greedy.productions
    loose = _Copies(_BanAnalysis(lexed, lexer, is_greedy=False))
    return (greedy if greedy and greedy.terminals == loose.terminals else loose).productions


def _without_repeats(productions: Productions) -> Productions:
    plain: Productions = {}
    numbers: dict[Many, int] = {}
    first = max(productions) + 1

    def unrolled(part: Part) -> Part:
        if not isinstance(part, Many) or max(part.low, part.high or 0) > _MAX_UNROLLED:
            return part
        if part not in numbers:
            number = numbers[part] = first + len(numbers)
            one = Ref(part.rule)
            if part.high is None:
                plain[number] = [(one,) * part.low, (Ref(number), one)]
            else:
                fewer = Many(part.rule, max(part.low - 1, 0), part.high - 1)
                plain[number] = [(one, unrolled(fewer)) if fewer.high else (one,)]
                plain[number] += [()] * (part.low == 0)
        return Ref(numbers[part])

    for number, alternatives in productions.items():
        plain[number] = [tuple(map(unrolled, parts)) for parts in alternatives]
    return reachable(plain)


class _Place(NamedTuple):
    """A place is an Earley item: a position in an alternative, plus the ban met at its start."""

    number: int
    met: Ban
    alternative: int
    at: int


class _BanAnalysis:
    """The analysis finds the bans that can apply at each place, as an Earley parser finds items."""

    def __init__(self, lexed: Lexed, lexer: Lexer, *, is_greedy: bool) -> None:
        self.productions, self.terminals, self.lexer = lexed.productions, lexed.terminals, lexer
        starts = {n: lexer.start_of(one) * is_greedy for n, one in self.terminals.items()}
        empty = [n for n, one in self.terminals.items() if rx.is_nullable(one.cover)]
        self.neighbours = Neighbours(
            self.productions, starts, empty, lexer.start_of_gap * is_greedy
        )
        self.holding: defaultdict[_Place, set[Ban]] = defaultdict(set)
        self.left: dict[tuple[int, Ban], set[Ban]] = {}
        """This maps a production and the ban that it meets to the bans that it can leave."""
        self._waiting: defaultdict[tuple[int, Ban], list[_Place]] = defaultdict(list)
        self._pending: list[tuple[_Place, Ban]] = []
        places = sum(len(parts) + 1 for options in self.productions.values() for parts in options)
        budget = places + MAX_EXTRA_PLACES
        self._enter(ROOT, 0)
        while self._pending:
            place, ban = self._pending.pop()
            if ban not in self.holding[place]:
                if (budget := budget - 1) < 0:
                    raise ConstraintTooComplex("the grammar's terminals overlap in too many ways")
                self.holding[place].add(ban)
                self._go_on(place, ban)

    def meeting(self, part: Ref | Many, ban: Ban) -> tuple[int, Ban]:
        return part.rule, ban & self.neighbours.before(part.rule) if isinstance(part, Ref) else 0

    def past(self, place: _Place, left: Ban) -> Ban:
        """Return the ban that applies after the part at `place`, if that part left `left`."""
        part = self.productions[place.number][place.alternative][place.at]
        after = self.neighbours.after[place.number][place.alternative][place.at]
        return left & after if isinstance(part, Ref) else 0

    def _enter(self, number: int, met: Ban) -> set[Ban]:
        if (number, met) not in self.left:
            left = self.left[number, met] = set()
            if terminal := self.terminals.get(number):
                endings = self.lexer.endings(terminal, self.neighbours.follow[number])
                texts = partial(self.lexer.texts, terminal, met)
                left.update(ban for ban in endings if texts(endings[ban]) != rx.NOTHING)
            alternatives = range(len(self.productions[number]))
            self._pending += ((_Place(number, met, at, 0), met) for at in alternatives)
        return self.left[number, met]

    def _go_on(self, place: _Place, ban: Ban) -> None:
        parts = self.productions[place.number][place.alternative]
        if place.at == len(parts):
            own = (place.number, place.met)
            if (left := ban & self.neighbours.follow[place.number]) not in self.left[own]:
                self.left[own].add(left)
                for waiting in self._waiting[own]:
                    self._step(waiting, left)
            return
        part = parts[place.at]
        if isinstance(part, Ref | Many):
            self._waiting[used := self.meeting(part, ban)].append(place)
            for left in self._enter(*used):
                self._step(place, left)
        if not isinstance(part, Ref | Many) or (isinstance(part, Many) and part.low == 0):
            self._step(place, 0)

    def _step(self, place: _Place, left: Ban) -> None:
        self._pending.append((_Place(*place[:3], place.at + 1), self.past(place, left)))


class _Copies:
    """Copies are written from the root down and from right to left, so that each has a text."""

    def __init__(self, bans: _BanAnalysis) -> None:
        self._bans = bans
        self._builder = ProductionBuilder()
        self._unwritten: list[tuple[Hashable, Callable[[], list[Parts]]]] = []
        self.terminals: set[int] = set()
        self._later("root", self._root)
        for key, write in self._unwritten:
            self._builder.define(key, write())
        self.productions = self._builder.productions

    def _later(self, key: Hashable, write: Callable[[], list[Parts]]) -> Ref:
        if key not in self._builder:
            self._unwritten.append((key, write))
        return self._builder.named(key)

    def _root(self) -> list[Parts]:
        by_gap: defaultdict[rx.Regular, _Bans] = defaultdict(frozenset)
        for left in self._bans.left[ROOT, 0]:
            by_gap[self._bans.lexer.gap(left)] |= {left}
        return [(self._copy(ROOT, 0, left), gap) for gap, left in by_gap.items()]

    def _copy(self, number: int, met: Ban, left: _Bans) -> Ref:
        return self._later((number, met, left), partial(self._alternatives, number, met, left))

    def _alternatives(self, number: int, met: Ban, left: _Bans) -> list[Parts]:
        bans, follow = self._bans, self._bans.neighbours.follow[number]
        if terminal := bans.terminals.get(number):
            self.terminals.add(number)
            endings = bans.lexer.endings(terminal, follow)
            wanted = frozenset(ending for ban in left for ending in endings[ban])
            return [(bans.lexer.texts(terminal, met, wanted),)]
        alternatives = []
        for index, parts in enumerate(bans.productions[number]):
            end = _Place(number, met, index, len(parts))
            if holding := frozenset(ban for ban in bans.holding[end] if ban & follow in left):
                alternatives.append(self._up_to(end, holding))
        return alternatives

    def _up_to(self, place: _Place, holding: _Bans) -> Parts:
        """Return the parts before `place`, such that one of these bans applies there."""
        backwards: list[Part] = []
        while place.at:
            place = _Place(*place[:3], place.at - 1)
            ways = self._ways_past(place, holding)
            if len(ways) > 1:
                backwards.append(self._later((place, holding), partial(self._any_way, place, ways)))
                break
            part, holding = ways.popitem()
            backwards.append(part)
        return tuple(reversed(backwards))

    def _any_way(self, place: _Place, ways: dict[Part, _Bans]) -> list[Parts]:
        return [(*self._up_to(place, holding), part) for part, holding in ways.items()]

    def _ways_past(self, place: _Place, wanted: _Bans) -> dict[Part, _Bans]:
        """Map each copy of the part at `place` that leaves a wanted ban to the bans it meets."""
        bans = self._bans
        part = bans.productions[place.number][place.alternative][place.at]
        if not isinstance(part, Ref | Many):
            return {part: frozenset(bans.holding[place])}
        ways: defaultdict[Part, _Bans] = defaultdict(frozenset)
        for ban in bans.holding[place]:
            used = bans.meeting(part, ban)
            left = frozenset(one for one in bans.left[used] if bans.past(place, one) in wanted)
            if isinstance(part, Many):
                ways[Many(self._copy(*used, left).rule, part.low, part.high)] |= {ban}
            elif left:
                ways[self._copy(*used, left)] |= {ban}
        return ways
