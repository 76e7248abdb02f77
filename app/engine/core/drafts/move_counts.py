"""Counting how often the model has made each move in each kind of place.

A move is a name, such as "usual", "copy" or "other", or a token that spells forced text or
punctuation. No other value that a request generated is stored, so none can become another's draft.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from cachetools import LRUCache

Move = str | int

_MAX_PLACES = 50_000
# How many observations the more general estimate is worth.
_PRIOR_WEIGHT = 1.5
# Counts are halved here, so that old traffic fades.
_MAX_COUNT = 48


class MoveCounts:
    def __init__(self) -> None:
        self._counts: LRUCache[Hashable, Counter[Move]] = LRUCache(_MAX_PLACES)

    def of(self, grammar_key: str) -> "GrammarMoveCounts":
        return GrammarMoveCounts(self, grammar_key)

    def chances(self, place: Hashable, prior: Mapping[Move, float]) -> Mapping[Move, float]:
        if not (counts := self._counts.get(place)):
            return prior
        total = counts.total() + _PRIOR_WEIGHT
        return {
            move: (counts[move] + _PRIOR_WEIGHT * prior.get(move, 0)) / total
            for move in (*prior, *counts)
        }

    def count(self, place: Hashable, move: Move) -> None:
        counts = self._counts.setdefault(place, Counter())
        counts[move] += 1
        if counts.total() > _MAX_COUNT:
            self._counts[place] = +Counter({move: count // 2 for move, count in counts.items()})


@dataclass(frozen=True)
class GrammarMoveCounts:
    """One grammar's counts fall back on those of all grammars, so that a new one starts well."""

    counts: MoveCounts
    key: str

    def chances(
        self, kind: Hashable, place: Hashable, prior: Mapping[Move, float]
    ) -> Mapping[Move, float]:
        return self.counts.chances((self.key, kind, place), self.counts.chances(kind, prior))

    def count(self, kind: Hashable, place: Hashable, move: Move, *, is_general: bool) -> None:
        self.counts.count((self.key, kind, place), move)
        self.counts.count(kind, move if is_general else "other")
