"""An Earley parser that knows, after each character, the shortest way to finish the text."""

from __future__ import annotations

import math
from collections.abc import Iterator

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after
from grammar_cache.compiler.rules.model import Many, Ref
from grammar_cache.partial.endings import UNKNOWN, Endings, Members, Rest


class _Frame:
    """A frame stands for a rule that began at one place."""

    def __init__(self) -> None:
        self.callers: list[_Item] = []
        self.way_out: _Item | None = None
        self.length = math.inf
        """The shortest text from this rule's end to the answer's end has this length."""


_Item = tuple[Rest, _Frame]


class Parser:
    def __init__(self, endings: Endings, root: int) -> None:
        self._endings = endings
        self._top = _Frame()
        self._top.length = 0
        self._text = ""
        self._items = [self._expanded([((Ref(root),), self._top)])]
        """Each place has the items that wait for a character, or have finished the answer."""

    def read(self, text: str) -> None:
        """Replace the last text. What the two have in common is not parsed again."""
        shared = len(self._text)
        while not text.startswith(self._text[:shared]):
            shared //= 2
        self._text = text
        del self._items[shared + 1 :]
        for point in map(ord, text[shared:]):
            moved = [
                ((following, *rest[1:]), frame)
                for rest, frame in self._items[-1]
                if rest and (following := after(rest[0], point)) != rx.NOTHING
            ]
            self._items.append(self._expanded(moved))

    def ending_length(self, at: int) -> float:
        """Estimate the length of `ending(at)`. It is infinite where there is no ending."""
        return min(map(self._length, self._items[at]), default=math.inf)

    def ending(self, at: int) -> str:
        """Return the shortest text that finishes the first `at` characters."""
        item: _Item | None = min(self._items[at], key=self._length)
        pieces = []
        while item is not None:
            pieces.append(self._endings.text(item[0]))
            item = item[1].way_out
        return "".join(pieces)

    def _length(self, item: _Item) -> float:
        return self._endings.length(item[0]) + item[1].length

    def _expanded(self, pending: list[_Item]) -> list[_Item]:
        begun: dict[int, _Frame] = {}
        ended: set[_Frame] = set()
        seen: set[_Item] = set()
        waiting: list[_Item] = []
        while pending:
            rest, frame = item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            if not rest:
                ended.add(frame)
                pending += frame.callers
                waiting += [item] * (frame is self._top)
            elif isinstance(rest[0], Ref):
                if (inner := begun.get(rest[0].rule)) is None:
                    inner = begun[rest[0].rule] = _Frame()
                    pending += ((way, inner) for way in self._endings.rules[rest[0].rule])
                inner.callers.append((rest[1:], frame))
                pending += [(rest[1:], frame)] * (inner in ended)
            else:
                waiting += [item] * isinstance(rest[0], rx.Regular)
                pending += (((*way, *rest[1:]), frame) for way in self._unfolded(rest[0]))
        self._find_ways_out(list(begun.values()))
        return waiting

    def _unfolded(self, symbol: rx.Regular | Many | Members) -> Iterator[Rest]:
        match symbol:
            case Members():
                yield from self._endings.following(symbol)
            case Many(rule, low, high):
                if not low:
                    yield ()
                if high != 0:
                    yield Ref(rule), Many(rule, max(low - 1, 0), high and high - 1)
            case _ if symbol is UNKNOWN or rx.is_nullable(symbol):
                yield ()

    def _find_ways_out(self, frames: list[_Frame]) -> None:
        """Rules that begin at one place can call each other, so it repeats until all settle."""
        has_changed = bool(frames)
        while has_changed:
            has_changed = False
            for frame in frames:
                caller = min(frame.callers, key=self._length)
                if (length := self._length(caller)) < frame.length:
                    frame.length, frame.way_out, has_changed = length, caller, True
