"""Dropping rules that can never finish, and merging the rest into as few as will do.

The count matters: xgrammar writes out its whole automaton once for each rule.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.rules.model import (
    Alternative,
    Many,
    Multiples,
    Provided,
    Ref,
    Rules,
    Slot,
    Space,
    Symbol,
    Tokens,
    Use,
)

_MERGE_ROUNDS = 6


def shortest_lengths(rules: Rules) -> dict[int, int]:
    """Return the length of each rule's shortest text. A rule that has no text has no entry.

    In Knuth's extension of Dijkstra's algorithm, an alternative is measured once its parts are.
    """
    ready: list[tuple[int, int]] = []
    waiting: defaultdict[int, list[tuple[int, Alternative, set[int]]]] = defaultdict(list)
    known: dict[int, int] = {}

    def measure(number: int, alternative: Alternative) -> None:
        if number not in known and (length := shortest_length(alternative, known)) is not None:
            heapq.heappush(ready, (length, number))

    for number, alternatives in rules.items():
        for alternative in alternatives:
            needs = {s.rule for s in alternative if isinstance(s, Use) and _least(s)}
            for needed in needs:
                waiting[needed].append((number, alternative, needs))
            if not needs:
                measure(number, alternative)
    while ready:
        length, number = heapq.heappop(ready)
        known.setdefault(number, length)
        for user, alternative, needs in waiting.pop(number, ()):
            needs.remove(number)
            if not needs:
                measure(user, alternative)
    return known


def shortest_length(alternative: Alternative, known: dict[int, int]) -> int | None:
    total = 0
    for symbol in alternative:
        if isinstance(symbol, str):
            total += len(symbol)
        elif isinstance(symbol, Use):
            count = _least(symbol)
            if count and symbol.rule not in known:
                return None
            total += count * known.get(symbol.rule, 0)
        elif not isinstance(symbol, (Space, Slot, Multiples, Tokens)):
            if symbol == rx.NOTHING:
                return None
            total += rx.lengths(symbol)[0]
    return total


def _least(use: Use) -> int:
    return use.low if isinstance(use, Many) else 1


def prune(rules: Rules, roots: Iterable[int], shortest: dict[int, int]) -> Rules:
    """Keep only the rules that the roots reach and that can finish."""

    def is_written(symbol: Symbol) -> bool:
        if isinstance(symbol, Use):
            return symbol.rule in shortest and not isinstance(symbol, Provided)
        return True

    kept: Rules = {}
    pending = list(roots)
    while pending:
        number = pending.pop()
        if number not in kept:
            kept[number] = [
                tuple(s for s in alternative if is_written(s))
                for alternative in rules[number]
                if shortest_length(alternative, shortest) is not None
            ]
            pending += _used(kept[number])
    return dict(sorted(kept.items()))


def compact(rules: Rules, roots: Collection[int]) -> Rules:
    for _ in range(_MERGE_ROUNDS):
        merged = _merge_equal(rules, roots)
        if len(merged) == len(rules):
            break
        rules = merged
    return _inline(rules, roots)


def _used(alternatives: list[Alternative]) -> list[int]:
    return [s.rule for symbols in alternatives for s in symbols if isinstance(s, Use)]


def _merge_equal(rules: Rules, roots: Collection[int]) -> Rules:
    """Keep one rule for each distinct definition, and none that only names another."""
    first: dict[tuple[Alternative, ...], int] = {}
    replaced: dict[int, int] = {}
    for number, alternatives in rules.items():
        match alternatives:
            case [(Ref(same),)]:
                pass
            case _:
                same = first.setdefault(tuple(alternatives), number)
        if same != number and number not in roots:
            replaced[number] = same

    def renamed(symbol: Symbol) -> Symbol:
        if not isinstance(symbol, Use) or symbol.rule not in replaced:
            return symbol
        number = symbol.rule
        while number in replaced:
            number = replaced[number]
        return replace(symbol, rule=number)

    return {
        number: list(dict.fromkeys(tuple(map(renamed, symbols)) for symbols in alternatives))
        for number, alternatives in rules.items()
        if number not in replaced
    }


def _inline(rules: Rules, roots: Collection[int]) -> Rules:
    """Inline each rule that is used once or has only one symbol."""
    uses = Counter(used for alternatives in rules.values() for used in _used(alternatives))

    def is_movable(number: int) -> bool:
        alternatives = rules[number]
        is_tiny = len(alternatives) == 1 and len(alternatives[0]) == 1 and not _used(alternatives)
        return number not in roots and (uses[number] == 1 or is_tiny)

    def spelled_out(alternative: Alternative) -> Alternative:
        done: list[Symbol] = []
        pending = list(reversed(alternative))
        while pending:
            symbol = pending.pop()
            if isinstance(symbol, Ref) and len(rules[symbol.rule]) == 1 and is_movable(symbol.rule):
                pending += reversed(rules[symbol.rule][0])
            else:
                done.append(symbol)
        return tuple(done)

    kept: Rules = {}
    wanted = list(roots)
    while wanted:
        number = wanted.pop()
        if number in kept:
            continue
        kept[number] = []
        alternatives = list(rules[number])
        for alternative in alternatives:
            match spelled_out(alternative):
                case (Ref(only),) if is_movable(only):
                    alternatives += rules[only]
                case symbols:
                    kept[number].append(symbols)
        wanted += _used(kept[number])
    return kept
