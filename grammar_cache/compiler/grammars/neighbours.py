"""The FIRST and FOLLOW sets of each production, as bit masks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from grammar_cache.compiler.grammars.model import ROOT, Part, Parts, Productions, shortest_lengths
from grammar_cache.compiler.rules.model import Many, Ref


class Neighbours:
    def __init__(
        self,
        productions: Productions,
        terminals: Mapping[int, int],
        empty: Iterable[int],
        last: int,
    ) -> None:
        """Take each terminal's bits, the nullable terminals, and the FOLLOW set of the root."""
        shortest = shortest_lengths(productions | {number: [()] for number in empty})
        self._empty = {number for number, length in shortest.items() if length == 0}
        self._first = defaultdict(int, terminals)
        self.follow = defaultdict(int, {ROOT: last})
        starts: defaultdict[int, set[int]] = defaultdict(set)
        ends: defaultdict[int, set[int]] = defaultdict(set)
        for number, alternatives in productions.items():
            for parts in alternatives:
                for used in self._leading(parts):
                    starts[used].add(number)
                ends[number].update(self._leading(parts[::-1]))
        _spread(self._first, starts)
        for number, alternatives in productions.items():
            for parts in alternatives:
                for part, bits in zip(parts, self._after_each(number, parts), strict=True):
                    if isinstance(part, Ref | Many):
                        self.follow[part.rule] |= bits
        _spread(self.follow, ends)
        self.after = {
            number: [self._after_each(number, parts) for parts in alternatives]
            for number, alternatives in productions.items()
        }
        """This has the FOLLOW set of each part of each alternative."""

    def before(self, number: int) -> int:
        """Return what can come next where the production starts."""
        return self._first[number] | (self.follow[number] if number in self._empty else 0)

    def _after_each(self, number: int, parts: Parts) -> list[int]:
        after, bits = [], self.follow[number]
        for part in reversed(parts):
            after.append(bits)
            own = self._first[part.rule] if isinstance(part, Ref | Many) else 0
            bits = own | bits if self._can_be_empty(part) else own
        return after[::-1]

    def _can_be_empty(self, part: Part) -> bool:
        if isinstance(part, Many) and part.low == 0:
            return True
        return isinstance(part, Ref | Many) and part.rule in self._empty

    def _leading(self, parts: Parts) -> list[int]:
        used = []
        for part in parts:
            if isinstance(part, Ref | Many):
                used.append(part.rule)
            if not self._can_be_empty(part):
                break
        return used


def _spread(bits: defaultdict[int, int], heirs: defaultdict[int, set[int]]) -> None:
    pending = list(bits)
    while pending:
        source = pending.pop()
        for heir in heirs[source]:
            if bits[source] & ~bits[heir]:
                bits[heir] |= bits[source]
                pending.append(heir)
