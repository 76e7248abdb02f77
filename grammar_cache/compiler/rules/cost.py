"""What xgrammar would spend on some rules, predicted so that it need not be tried.

It scans the vocabulary once for each state of each rule. A state that takes most words costs
milliseconds, and any other next to nothing. The figures are for 49,152 tokens on one core; they
are not scaled, so that a constraint gets the same engine with every model.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.rules.model import (
    MAX_SPACE,
    AnyOrder,
    Many,
    Multiples,
    Rules,
    Slot,
    Space,
    Tokens,
    Use,
)

# Past these, llguidance's few milliseconds bring the first token much sooner.
_QUICK_COMPILE_MS = 150
_QUICK_SERIALIZED_BYTES = 1_500_000
# Past this, xgrammar is not worth trying even where llguidance masks slowly.
MAX_COMPILE_MS = 3000

_STATE_MS = 0.03
_WORD_STATE_MS = 6.0
_PROSE_STATE_MS = 20.0
_SPACE_STATE_MS = 3.0
_BYTES_PER_EDGE = 17


class Cost(NamedTuple):
    compile_ms: float = 0
    edges: int = 0
    rules: int = 0

    @property
    def is_quick(self) -> bool:
        serialized_bytes = self.rules * self.edges * _BYTES_PER_EDGE
        return self.compile_ms <= _QUICK_COMPILE_MS and serialized_bytes <= _QUICK_SERIALIZED_BYTES


def of_rules(rules: Rules) -> Cost:
    """Predict the cost, which is infinite if xgrammar cannot express the rules."""
    edges, count = 0, len(rules)
    terminals = set()
    for alternatives in rules.values():
        # Alternatives that start alike share those states.
        starts = {
            symbols[: at + 1] if at < 4 else (symbols[0], at, symbol)
            for symbols in alternatives
            for at, symbol in enumerate(symbols)
        }
        for *_, symbol in starts:
            edges += len(symbol) if isinstance(symbol, str) else 1
            if isinstance(symbol, AnyOrder | Slot):
                return Cost(math.inf)
            if isinstance(symbol, Many):
                copies = symbol.low if symbol.high is None else symbol.high
                edges, count = edges + 2 * copies, count + copies
            elif not isinstance(symbol, str | Use):
                terminals.add(symbol)
    compile_ms = edges * _STATE_MS
    for terminal in terminals:
        own = of_terminal(terminal)
        compile_ms, edges, count = compile_ms + own.compile_ms, edges + own.edges, count + 1
    return Cost(compile_ms, edges, count)


@lru_cache(maxsize=4096)
def of_terminal(terminal: rx.Regular | Space | Multiples | Tokens) -> Cost:
    match terminal:
        case Space():
            return Cost(MAX_SPACE * _SPACE_STATE_MS, 3 * MAX_SPACE)
        case Tokens():
            return Cost(_STATE_MS, 1)
        case rx.Text(text):
            return Cost(len(text) * _STATE_MS, len(text.encode()))
        case rx.Chars(ranges):
            letters = sum(letter in terminal for letter in range(ord("a"), ord("z") + 1))
            weight = _PROSE_STATE_MS if ord(" ") in terminal else _WORD_STATE_MS
            edges = sum(1 if high < 0x80 else 6 for _, high in ranges)
            return Cost(_STATE_MS * edges + weight * (letters / 26) ** 3, edges)
        case rx.Concat(parts) | rx.Either(parts):
            costs = [of_terminal(part) for part in parts]
            return Cost(sum(c.compile_ms for c in costs), sum(c.edges for c in costs))
        case rx.Repeat(body, low, high):
            one, copies = of_terminal(body), low + 1 if high is None else high
            # A state that loops to itself has a shortcut.
            scans = copies - 0.75 if high is None else copies
            return Cost(
                one.compile_ms * scans,
                one.edges * (copies + (high is not None and high > low) * copies // 2),
            )
    return Cost(math.inf)
