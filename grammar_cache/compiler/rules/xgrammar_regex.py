"""Whether xgrammar builds the right automaton for a regex.

Its `Regex(...)` makes one rule where plain EBNF makes dozens, but it merges states that it should
not: `b(a{2,3})?` comes to match "ba". So each automaton is compared with its expression.
"""

import json
from functools import cache, lru_cache
from itertools import pairwise

import msgspec
import xgrammar

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after, boundaries
from grammar_cache.compiler.regular.printing import to_regex

_MAX_STATES = 1500
_EPSILON = -1
_ONE_OF_EACH_UTF8_LENGTH = frozenset({0x80, 0x800, 0x10000})
_NOT_CHARACTERS = frozenset({0xD800, 0x110000})


def macro(expression: rx.Regular) -> str:
    return f"Regex({json.dumps(to_regex(expression))})"


@lru_cache(maxsize=4096)
def is_built_faithfully(expression: rx.Regular) -> bool:
    """Walk the expression and the automaton side by side. Return True only if they surely agree."""
    automaton = _Automaton.of(expression)
    if automaton is None:
        return False
    pairs = [(expression, automaton.start)]
    seen = set(pairs)
    for ours, theirs in pairs:
        if rx.is_nullable(ours) == automaton.ends.isdisjoint(theirs) or len(pairs) > _MAX_STATES:
            return False
        for point in (boundaries(ours) | automaton.boundaries(theirs)) - _NOT_CHARACTERS:
            pair = (after(ours, point), automaton.after(theirs, point))
            if pair not in seen:
                seen.add(pair)
                pairs.append(pair)
    return True


@cache
def _compiler() -> xgrammar.GrammarCompiler:
    """Use a tiny vocabulary, so that compiling builds the automaton and little else."""
    info = xgrammar.TokenizerInfo([b"a", b"end"], stop_token_ids=[1])
    return xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)


class _Automaton:
    """This automaton is nondeterministic, and reads bytes."""

    def __init__(self, edges: list[list[list[int]]], start: int, ends: list[int]) -> None:
        self._edges = edges
        self.start = self._closure([start])
        self.ends = frozenset(ends)

    @classmethod
    def of(cls, expression: rx.Regular) -> "_Automaton | None":
        try:
            grammar = _compiler().compile_grammar(f"root ::= {macro(expression)}").grammar
        except RuntimeError:
            return None
        # A long repeat becomes a rule of its own.
        if str(grammar).count("::=") > 1:
            return None
        (whole, start, ends, *_), *_ = msgspec.json.decode(grammar.serialize_json())[
            "per_rule_fsms"
        ][0]
        edges, offsets = whole["edges"]["data_"], whole["edges"]["indptr_"]
        if any(low < _EPSILON for low, _, _ in edges):
            return None
        return cls([edges[begin:end] for begin, end in pairwise(offsets)], start, ends)

    def after(self, states: frozenset[int], point: int) -> frozenset[int]:
        for byte in chr(point).encode():
            states = self._closure(
                [
                    to
                    for state in states
                    for low, high, to in self._edges[state]
                    if 0 <= low <= byte <= high
                ]
            )
        return states

    def boundaries(self, states: frozenset[int]) -> set[int]:
        points: set[int] = set()
        for state in states:
            for low, high, _ in self._edges[state]:
                if low != _EPSILON:
                    points.update((low, high + 1) if high < 0x80 else _ONE_OF_EACH_UTF8_LENGTH)
        return points

    def _closure(self, states: list[int]) -> frozenset[int]:
        for state in states:
            states += [
                to for low, _, to in self._edges[state] if low == _EPSILON and to not in states
            ]
        return frozenset(states)
