"""Finding each verbatim value of an answer in the request's messages.

The model gives a text and no position. If the text occurs more than once, the words of the value's
key choose the occurrence, and then the order of the values does.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice

import msgspec

from grammar_cache.check.verbatim import WHITE_SPACE, collapse
from grammar_cache.json_text import to_pointer
from grammar_cache.partial.places import Places
from grammar_cache.partial.scanning import scan

_MAX_OCCURRENCES = 1000
_LABEL_LENGTH = 80
_INSIDE_WORD = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d|(?<=\d[.,])\d")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A subtotal is not a total, however it is spelled.
_PREFIXES = ("sub", "non", "pre")
_LOOSE_PREFIX = re.compile(rf"\b({'|'.join(_PREFIXES)})[ -]")


class Span(msgspec.Struct, frozen=True):
    message: int
    start: int
    end: int


class _Message:
    def __init__(self, number: int, text: str) -> None:
        self._number, self._text, self._collapsed = number, text, collapse(text)
        self._runs: list[int] = []
        """These are the offsets of the runs of white space in the collapsed text."""
        self._removed = [0]
        """These count the characters removed before each run. The last is the total."""
        for run in WHITE_SPACE.finditer(text):
            self._runs.append(run.start() - self._removed[-1])
            self._removed.append(self._removed[-1] + len(run[0]) - 1)

    def occurrences(self, piece: str) -> list[Span]:
        """Return the occurrences that are whole words, or else the first occurrence."""
        whole = islice(filter(self._is_whole, self._find(piece)), _MAX_OCCURRENCES)
        return list(whole) or list(islice(self._find(piece), 1))

    def rank(self, span: Span, key: frozenset[str]) -> tuple[int, ...]:
        """Rank whole words first, then a label that has the key's words, then a later message."""
        is_whole, label = self._is_whole(span), self._label(span)
        for distance, word in enumerate(reversed(label)):
            if word in key:
                return is_whole, len(key.intersection(label)), self._number, -distance
            if any(word.removeprefix(prefix) in key for prefix in _PREFIXES):
                return is_whole, -1, self._number, 0
        return is_whole, 0, self._number, 0

    def _find(self, piece: str) -> Iterator[Span]:
        start = -1
        while (start := self._collapsed.find(piece, start + 1)) >= 0:
            yield Span(self._number, self._original(start), self._original(start + len(piece)))

    def _is_whole(self, span: Span) -> bool:
        return not any(_INSIDE_WORD.match(self._text, at) for at in (span.start, span.end))

    def _label(self, span: Span) -> list[str]:
        """Return the nearest line's words before the span, back to the value's last occurrence."""
        before = self._text[max(span.start - _LABEL_LENGTH, 0) : span.start]
        lines = before.rpartition(self._text[span.start : span.end])[2].splitlines()
        return next(filter(None, map(_words, reversed(lines))), [])

    def _original(self, offset: int) -> int:
        return offset + self._removed[bisect_left(self._runs, offset)]


class SpanFinder:
    """Finds the values of one answer, which must be asked for in their order."""

    def __init__(self, messages: Mapping[int, str]) -> None:
        self._sources = {number: _Message(number, text) for number, text in messages.items()}
        self._likeliest = cache(self._best_ranked)
        self._taken: set[Span] = set()
        self._last = Span(-1, 0, 0)

    def find(self, spellings: tuple[str, ...], key: str) -> Span | None:
        if not (found := self._likeliest(spellings, key)):
            return None
        free, last = [span for span in found if span not in self._taken] or found, self._last
        later = (s for s in free if s.message == last.message and s.start >= last.end)
        self._last = next(later, free[0])
        self._taken.add(self._last)
        return self._last

    def follows(self, span: Span, key: str) -> bool:
        """Return whether the span comes after a word of the key."""
        return self._sources[span.message].rank(span, _key_words(key))[1] > 0

    def _best_ranked(self, spellings: tuple[str, ...], key: str) -> list[Span]:
        words = _key_words(key)
        ranks = {
            span: source.rank(span, words)
            for source in self._sources.values()
            for spelling in spellings
            for span in source.occurrences(collapse(spelling))
        }
        best = max(ranks.values(), default=None)
        return sorted((s for s, rank in ranks.items() if rank == best), key=lambda s: s.start)


def find_spans(text: str, places: Places, messages: Mapping[int, str]) -> dict[str, Span]:
    """Return the span of each verbatim value, by the value's pointer."""
    finder, spans = SpanFinder(messages), {}
    for value in scan(text, is_whole=True).values:
        if not (value.data and isinstance(value.data, str)):
            continue
        if not any(node.keywords.get("x-verbatim") for node in places.at(value.path)):
            continue
        key = next((step for step in reversed(value.path) if isinstance(step, str)), "")
        if span := finder.find((value.data,), key):
            spans[to_pointer(value.path)] = span
    return spans


def _key_words(key: str) -> frozenset[str]:
    return frozenset(_words(_CAMEL_HUMP.sub(" ", key)))


def _words(text: str) -> list[str]:
    joined = _LOOSE_PREFIX.sub(r"\1", text.casefold().replace("_", " "))
    return [word.removesuffix("s") for word in _WORD.findall(joined)]
