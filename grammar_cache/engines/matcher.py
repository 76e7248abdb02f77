"""Stop tokens and special tokens, handled once so that both engines behave alike.

An engine sees nearly every token as text. This layer takes out those that are not.
"""

from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary

Row = NDArray[np.int32]

MAX_FORCED_BYTES = 256


class Parser(Protocol):
    """One engine's parsing state, over text tokens only."""

    def accept(self, token: int) -> bool: ...
    def rollback(self, count: int) -> None: ...
    def fill_mask(self, row: Row) -> None: ...
    def is_complete(self) -> bool: ...
    def forced_bytes(self) -> bytes: ...


def empty_row(vocabulary: Vocabulary) -> Row:
    return np.zeros((len(vocabulary.tokens) + 31) // 32, dtype=np.int32)


def row_of(tokens: Collection[int], vocabulary: Vocabulary) -> Row:
    row = empty_row(vocabulary)
    ids = np.fromiter(tokens, dtype=np.uint32, count=len(tokens))
    np.bitwise_or.at(row.view(np.uint32), ids >> 5, np.uint32(1) << (ids & 31))
    return row


def tokens_of(row: Row) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little").view(np.bool_))


class LoadedGrammar:
    def __init__(
        self,
        start: Callable[[], Parser],
        size_bytes: int,
        vocabulary: Vocabulary,
        not_text: frozenset[int],
    ) -> None:
        self.size_bytes = size_bytes
        self._start = start
        self._vocabulary = vocabulary
        self._not_text = not_text
        padding = range(len(vocabulary.tokens), 32 * len(empty_row(vocabulary)))
        self._text_row = ~row_of([*not_text, *padding], vocabulary)

    def matcher(self, stop_tokens: Collection[int]) -> "GuardedMatcher":
        size = len(self._vocabulary.tokens)
        stops = frozenset(token for token in stop_tokens if 0 <= token < size)
        stop_row = row_of(stops, self._vocabulary)
        return GuardedMatcher(
            self._start(), size, self._not_text, stops, self._text_row & ~stop_row, stop_row
        )


class GuardedMatcher:
    def __init__(
        self,
        parser: Parser,
        size: int,
        not_text: frozenset[int],
        stops: frozenset[int],
        text_row: Row,
        stop_row: Row,
    ) -> None:
        self._parser = parser
        self._size = size
        self._not_text = not_text
        self._stops = stops
        self._text_row = text_row
        self._stop_row = stop_row
        self._stops_take_text = not stops <= not_text
        self._text_tokens = 0
        self._terminated = False

    def accept(self, token: int) -> bool:
        if self._terminated:
            return False
        if token in self._stops:
            self._terminated = self._parser.is_complete()
            return self._terminated
        if token in self._not_text or not 0 <= token < self._size:
            return False
        accepted = self._parser.accept(token)
        self._text_tokens += accepted
        return accepted

    def rollback(self, count: int) -> None:
        if not 0 <= count <= self._text_tokens + self._terminated:
            raise ValueError(f"cannot roll back {count} tokens: fewer were accepted")
        if count and self._terminated:
            self._terminated = False
            count -= 1
        if count:
            self._parser.rollback(count)
            self._text_tokens -= count

    def fill_mask(self, row: Row) -> None:
        # The engines write through a raw pointer.
        if row.shape != self._text_row.shape or row.dtype != np.int32 or not row.flags.carray:
            raise ValueError(f"a mask is {len(self._text_row)} contiguous, writable int32 words")
        if self._terminated:
            row[:] = self._stop_row
            return
        self._parser.fill_mask(row)
        row &= self._text_row
        if self._parser.is_complete():
            row |= self._stop_row
        elif self._stops_take_text and not row.any():
            raise InvalidConstraint(
                "the constraint needs text that `stop_token_ids` makes a stop token"
            )

    def can_stop(self) -> bool:
        return self._terminated or self._parser.is_complete()

    def is_terminated(self) -> bool:
        return self._terminated

    def forced_bytes(self) -> bytes:
        return b"" if self.can_stop() else self._parser.forced_bytes()[:MAX_FORCED_BYTES]
