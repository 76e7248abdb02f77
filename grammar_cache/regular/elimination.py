"""From an automaton to one expression, by taking out its states one at a time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from grammar_cache.regular import expressions as rx
from grammar_cache.regular.expressions import Regular

State = TypeVar("State", bound=Hashable)

_MAX_STATES = 600
_MAX_COPIED = 1000
# The engines' regex parsers and our own printers recurse.
_MAX_DEPTH = 60
_ENTRY, _EXIT = -1, -2


def expression_of(
    start: State, moves: Callable[[State], Iterable[tuple[Regular, State | None]]]
) -> Regular | None:
    """The texts that lead from `start` to the state None. There is no result past a limit."""
    graph = _Graph()
    graph.add(_ENTRY, rx.EMPTY, 0)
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
    growth = {number: graph.growth(number) for number in range(len(states))}
    while growth:
        number = min(growth, key=growth.__getitem__)
        if growth.pop(number) > _MAX_COPIED:
            return None
        growth |= {near: graph.growth(near) for near in graph.bypass(number) if near in growth}
    whole = graph.onward[_ENTRY].get(_EXIT, rx.NOTHING)
    return whole if _is_shallow(whole, _MAX_DEPTH) else None


class _Graph:
    def __init__(self) -> None:
        self.onward: defaultdict[int, dict[int, Regular]] = defaultdict(dict)
        self._sources: defaultdict[int, set[int]] = defaultdict(set)

    def add(self, source: int, label: Regular, target: int) -> None:
        self.onward[source][target] = _union(self.onward[source].get(target, rx.NOTHING), label)
        self._sources[target].add(source)

    def growth(self, state: int) -> int:
        """How much is copied if the state is bypassed. The order decides the result's size."""
        ins = [rx.size(self.onward[source][state]) for source in self._sources[state] - {state}]
        outs = [rx.size(label) for target, label in self.onward[state].items() if target != state]
        loop = rx.size(self.onward[state][state]) if state in self.onward[state] else 0
        paths = len(ins) * len(outs)
        return sum(ins) * (len(outs) - 1) + sum(outs) * (len(ins) - 1) + loop * (paths - 1)

    def bypass(self, state: int) -> set[int]:
        """Removes the state and returns its neighbours."""
        outs, sources = self.onward.pop(state, {}), self._sources.pop(state, set()) - {state}
        loop = rx.repeat(outs.pop(state, rx.NOTHING))
        for target in outs:
            self._sources[target].remove(state)
        for source in sources:
            inward = self.onward[source].pop(state)
            for target, outward in outs.items():
                self.add(source, rx.concat(inward, loop, outward), target)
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
