"""Converting an automaton to one expression by state elimination."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TypeVar

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Regular

State = TypeVar("State", bound=Hashable)
Edges = Mapping[int, Mapping[int, Regular]]
"""The edges map each state to its successors, and each successor to the text that leads to it."""

_MAX_STATES = 600
_MAX_COPIED = 1000
# The engines' regex parsers and our own printers recurse.
_MAX_DEPTH = 60
_ENTRY, _EXIT = -1, -2


def expression_of(
    start: State, moves: Callable[[State], Iterable[tuple[Regular, State | None]]]
) -> Regular | None:
    """Return the texts that lead from `start` to the state None. Return None past a limit."""
    graph = _Graph(0)
    states = [start]
    numbers: dict[State | None, int] = {start: 0, None: _EXIT}
    for number, state in enumerate(states):
        for label, target in moves(state):
            if label == rx.NOTHING:
                continue
            if target is not None and target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            graph.add(number, label, numbers[target])
        if len(states) > _MAX_STATES:
            return None
    if not graph.eliminate(range(len(states)), _MAX_COPIED):
        return None
    return graph.whole if _is_shallow(graph.whole, _MAX_DEPTH) else None


def paths(edges: Edges, start: int, ends: Collection[int]) -> Regular:
    """Return the texts that lead from `start` to one of `ends`, however large the expression."""
    graph = _Graph(start)
    for state, targets in edges.items():
        for target, label in targets.items():
            graph.add(state, label, target)
    for end in ends:
        graph.add(end, rx.EMPTY, _EXIT)
    graph.eliminate(edges, math.inf)
    return graph.whole


class _Graph:
    def __init__(self, start: int) -> None:
        self.onward: defaultdict[int, dict[int, Regular]] = defaultdict(dict)
        self._sources: defaultdict[int, set[int]] = defaultdict(set)
        self.add(_ENTRY, rx.EMPTY, start)

    @property
    def whole(self) -> Regular:
        return self.onward[_ENTRY].get(_EXIT, rx.NOTHING)

    def eliminate(self, states: Iterable[int], max_copied: float) -> bool:
        """Bypass the states, cheapest first. Return False if one would copy too much."""
        growth = {state: self.growth(state) for state in states}
        while growth:
            state = min(growth, key=growth.__getitem__)
            if growth.pop(state) > max_copied:
                return False
            growth |= {near: self.growth(near) for near in self.bypass(state) if near in growth}
        return True

    def add(self, source: int, label: Regular, target: int) -> None:
        self.onward[source][target] = _union(self.onward[source].get(target, rx.NOTHING), label)
        self._sources[target].add(source)

    def growth(self, state: int) -> int:
        """Return how much is copied if the state is bypassed."""
        ins = [rx.size(self.onward[source][state]) for source in self._sources[state] - {state}]
        outs = [rx.size(label) for target, label in self.onward[state].items() if target != state]
        loop = rx.size(self.onward[state][state]) if state in self.onward[state] else 0
        paths = len(ins) * len(outs)
        return sum(ins) * (len(outs) - 1) + sum(outs) * (len(ins) - 1) + loop * (paths - 1)

    def bypass(self, state: int) -> set[int]:
        """Remove the state, and return its neighbours."""
        outs, sources = self.onward.pop(state, {}), self._sources.pop(state, set()) - {state}
        loop = rx.repeat(outs.pop(state, rx.NOTHING))
        for target in outs:
            self._sources[target].remove(state)
        for source in sources:
            inward = self.onward[source].pop(state)
            is_looped = isinstance(loop, rx.Repeat) and loop.body == inward
            arrival = rx.repeat(inward, 1) if is_looped else rx.concat(inward, loop)
            for target, outward in outs.items():
                self.add(source, rx.concat(arrival, outward), target)
        return sources | outs.keys()


def _union(one: Regular, other: Regular) -> Regular:
    if isinstance(one, rx.Chars) and isinstance(other, rx.Chars):
        return rx.chars(one.ranges + other.ranges)
    return rx.either(one, other)


def _is_shallow(expression: Regular, depth: int) -> bool:
    match expression:
        case rx.Chars() | rx.Text():
            return True
        case rx.Repeat(body) | rx.Not(body):
            return depth > 0 and _is_shallow(body, depth - 1)
    return depth > 0 and all(_is_shallow(part, depth - 1) for part in expression.parts)
