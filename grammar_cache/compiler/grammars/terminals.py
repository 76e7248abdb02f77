"""The texts of a Lark terminal, which are those at which `re.match` would stop.

They are fewer than the pattern has: `<.*?>` stops at the first `>`, and `a|ab` never gets to the
`b`. So the branches run side by side in `re`'s order, and a match drops all those after it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from grammar_cache.compiler.grammars import automata, python_regex
from grammar_cache.compiler.grammars.python_regex import Ahead, Behind, Branch, Loop, Steps
from grammar_cache.compiler.regular import elimination
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Chars, Regular

# Past these limits, a terminal has every text of its pattern, and may end wherever that can.
MAX_STATES = 1000
MAX_STATES_IF_GREEDY = 100
MAX_SPELLED = automata.Extent(size=50_000, depth=60)


class Terminal:
    """`endings` has, for each way the terminal can end, the characters that cannot come next."""

    def __init__(self, cover: Regular, automaton: _Automaton | None = None) -> None:
        self.cover = cover
        self._automaton = automaton
        self.endings = frozenset(automaton.endings.values() if automaton else [rx.NOTHING])
        self._texts: dict[frozenset[Chars], Regular] = {}

    @classmethod
    def of_pattern(cls, pattern: str) -> Terminal:
        steps = python_regex.parse(pattern)
        cover = python_regex.cover(steps)
        # The lark package refuses a terminal that can be empty, so there is no lexer to imitate.
        return cls(cover, None if rx.is_nullable(cover) else _Explorer(steps).automaton())

    def texts(self, endings: frozenset[Chars]) -> Regular:
        """Return the terminal's texts that end in one of these ways."""
        automaton = self._automaton
        if automaton is None or (automaton.is_whole_cover and endings == self.endings):
            return self.cover
        if endings not in self._texts:
            ends = [state for state, banned in automaton.endings.items() if banned in endings]
            texts = elimination.paths(automaton.edges, 0, ends)
            try:
                fits = automata.extent(texts).fits(MAX_SPELLED)
            except RecursionError:
                fits = False
            self._texts[endings] = texts if fits else self.cover
        return self._texts[endings]


class _Automaton(NamedTuple):
    edges: elimination.Edges
    endings: dict[int, Chars]
    is_whole_cover: bool


class _Thread(NamedTuple):
    """A thread is one way through the pattern. It matches when its steps and lookaheads pass."""

    steps: Steps
    lookaheads: frozenset[tuple[tuple[_Thread, ...], bool]] = frozenset()


class _Move(NamedTuple):
    threads: tuple[_Thread, ...]
    may_end: bool
    """If this is set, the terminal can end before the character."""
    must_match: bool
    """If this is set, there is a match by now, whatever comes after the character."""


_Cell = frozenset[Chars]
"""A cell is a character, known by the sets that contain it. The end of the text is in none."""
_END: _Cell = frozenset()


class _Explorer:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        inner = list(_all_steps(steps))
        sets = (step.members if isinstance(step, Behind) else step for step in inner)
        self._cells = automata.partition(
            frozenset([rx.ANY_CHAR, *(members for members in sets if isinstance(members, Chars))])
        )
        self._looked_back_at = {step.members for step in inner if isinstance(step, Behind)}
        self._is_whole_cover = not any(isinstance(step, Ahead | Behind) for step in inner)
        is_greedy = not any(isinstance(step, Loop) and step.is_lazy for step in inner)
        self._max_states = (
            MAX_STATES_IF_GREEDY if is_greedy and self._is_whole_cover else MAX_STATES
        )

    def automaton(self) -> _Automaton | None:
        states: list[tuple[tuple[_Thread, ...], _Cell | None]] = [((_Thread(self._steps),), None)]
        numbers = {states[0]: 0}
        moves: list[list[_Move]] = []
        targets: list[list[int | None]] = []
        matched: list[bool] = []
        for threads, before in states:
            if len(states) > self._max_states or len(threads) > MAX_STATES:
                return None
            moves.append([self._move(threads, before, cell) for _, cell in self._cells])
            at_end = self._move(threads, before, _END)
            matched.append(all(move.must_match for move in (*moves[-1], at_end)))
            targets.append([])
            for move, (_, cell) in zip(moves[-1], self._cells, strict=True):
                state = (move.threads, cell & self._looked_back_at)
                if move.threads and numbers.setdefault(state, len(states)) == len(states):
                    states.append(state)
                targets[-1].append(numbers.get(state))
            moves[-1].append(at_end)
        endings = [self._ending(*state, matched) for state in zip(moves, targets, strict=True)]
        return self._smallest(targets, endings)

    def _ending(
        self, moves: list[_Move], targets: list[int | None], matched: list[bool]
    ) -> Chars | None:
        """Return what cannot follow if the terminal ends here, or None if it cannot end here."""
        if not any(move.may_end for move in moves):
            return None
        return rx.union(
            members
            for (members, _), move, target in zip(self._cells, moves, targets, strict=False)
            if not move.may_end or (target is not None and matched[target])
        )

    def _smallest(self, targets: list[list[int | None]], endings: list[Chars | None]) -> _Automaton:
        same = automata.equivalent_states(targets, endings)
        kept = sorted(set(same))
        edges: dict[int, dict[int, Regular]] = {}
        for state in kept:
            sets: defaultdict[int, list[Chars]] = defaultdict(list)
            for (members, _), target in zip(self._cells, targets[state], strict=True):
                if target is not None:
                    sets[same[target]].append(members)
            edges[state] = {to: python_regex.cover((rx.union(sets[to]),)) for to in sets}
        ends = {state: banned for state in kept if (banned := endings[state]) is not None}
        return _Automaton(edges, ends, self._is_whole_cover)

    def _move(self, threads: Collection[_Thread], before: _Cell | None, cell: _Cell) -> _Move:
        going: dict[_Thread, None] = {}
        may_end = must_match = False
        for thread, is_match in _advanced(threads, before, cell):
            if is_match:
                may_end, must_match = True, must_match or not thread.lookaheads
            elif not must_match:
                going[thread] = None
            elif thread not in going:
                self._is_whole_cover = False
        return _Move(tuple(going), may_end, must_match)


def _advanced(
    threads: Collection[_Thread], before: _Cell | None, cell: _Cell
) -> Iterator[tuple[_Thread, bool]]:
    """Yield, in `re`'s order, each thread that takes the character or has matched before it."""
    pending, seen = list(threads)[::-1], set()
    while pending:
        if (thread := pending.pop()) in seen:
            continue
        seen.add(thread)
        steps, lookaheads = thread
        rest = steps[1:]
        match steps[0] if steps else None:
            case Branch(options):
                pending += (_Thread(option + rest, lookaheads) for option in reversed(options))
            case Loop(body, low, high, is_lazy) as loop:
                fewer = replace(loop, low=max(low - 1, 0), high=high and high - 1)
                ways = [(*body, fewer, *rest)] * (high != 0) + [rest] * (low == 0)
                pending += (_Thread(way, lookaheads) for way in (ways if is_lazy else ways[::-1]))
            case Ahead(body, negative):
                pending.append(_Thread(rest, lookaheads | {((_Thread(body),), negative)}))
            case Behind(members, negative):
                # What came before the terminal is not known here.
                if before is None or (members in before) != negative:
                    pending.append(_Thread(rest, lookaheads))
            case members if members is None or members in cell:
                if (undecided := _undecided(thread, before, cell)) is not None:
                    yield _Thread(rest, undecided), members is None


def _undecided(
    thread: _Thread, before: _Cell | None, cell: _Cell
) -> frozenset[tuple[tuple[_Thread, ...], bool]] | None:
    """Return the lookaheads still undecided after the character, or None if one fails."""
    remaining = set()
    for threads, negative in thread.lookaheads:
        advanced = list(_advanced(threads, before, cell))
        is_found = any(inner == _Thread(()) for inner, _ in advanced)
        if advanced and not is_found:
            remaining.add((tuple(dict.fromkeys(inner for inner, _ in advanced)), negative))
        elif is_found == negative:
            return None
    return frozenset(remaining)


def _all_steps(steps: Steps) -> Iterator[python_regex.Step]:
    for step in steps:
        yield step
        if isinstance(step, Loop | Ahead):
            yield from _all_steps(step.body)
        elif isinstance(step, Branch):
            for option in step.options:
                yield from _all_steps(option)
