"""What generation sees of a grammar, whichever engine enforces it.

An engine sees nearly every token as text. Stop tokens and special tokens are handled here, so that
both engines behave alike.
"""

from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary

Row = NDArray[np.int32]

MAX_FORCED_BYTES = 256
# The tokens that are prefixes of one text cannot fill more words of a mask than this.
_MAX_MASK_WORDS = 32


class Matcher(Protocol):
    """A matcher is the parsing state of one sequence.

    Any method raises `ConstraintTooComplex` once the engine has hit one of its limits.
    """

    def accept(self, token: int) -> bool:
        """Advance by one token, or return False and leave the state as it was."""

    def rollback(self, count: int) -> None:
        """Undo the last `count` accepted tokens, a stop token included."""

    def fill_mask(self, row: Row) -> None:
        """Set the bit of each allowed token, and clear the others.

        After the end, the stop tokens stay allowed, so that a row is never empty. Raise
        `InvalidConstraint` if the only continuation is text that is also a stop token.
        """

    def can_stop(self) -> bool:
        """Return whether the text so far is a complete answer."""

    def is_terminated(self) -> bool:
        """Return whether a stop token was accepted."""

    def forced_bytes(self) -> bytes:
        """Return the text that must come next, or a prefix of it. It may end inside a character."""


class EngineParser(Protocol):
    """This is one engine's parsing state, which sees only text tokens."""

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


def allows(row: Row, tokens: NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.asarray(row[tokens >> 5] >> (tokens & 31) & 1, np.bool_)


def few_allowed(mask: Row) -> list[int] | None:
    """Return the tokens that the mask allows, or None if they are many."""
    words = np.flatnonzero(mask)
    if len(words) > _MAX_MASK_WORDS:
        return None
    bits = np.flatnonzero(np.unpackbits(mask[words].view(np.uint8), bitorder="little"))
    tokens: list[int] = (words[bits >> 5] * 32 + (bits & 31)).tolist()
    return tokens


class Grammar:
    """A grammar is a loaded artifact. It is immutable, and all its sequences share it."""

    def __init__(
        self,
        start: Callable[[], EngineParser],
        size_bytes: int,
        vocabulary: Vocabulary,
        not_text: frozenset[int],
        probe: "ForcedTextProbe | None",
    ) -> None:
        self.start = start
        self.size_bytes = size_bytes
        self.vocabulary = vocabulary
        self.not_text = not_text
        self.probe = probe
        padding = range(len(vocabulary.tokens), 32 * len(empty_row(vocabulary)))
        self.text_row = ~row_of([*not_text, *padding], vocabulary)

    def matcher(self, stop_tokens: Collection[int]) -> Matcher:
        """Return a new matcher, which allows the stop tokens only after a complete answer."""
        return GuardedMatcher(self, stop_tokens)


class ForcedTextProbe:
    """The probe finds forced text from masks, a byte at a time.

    An engine's own search is quicker, but runs to the end of the text however far that is.
    """

    _MAX_BYTES = 32

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._singles = {text: at for at, text in enumerate(vocabulary.tokens) if len(text) == 1}

    def forced_bytes(self, parser: EngineParser, text_row: Row) -> bytes:
        row, forced = empty_row(self._vocabulary), b""
        while len(forced) < self._MAX_BYTES and not parser.is_complete():
            parser.fill_mask(row)
            starts = {self._vocabulary.tokens[at][:1] for at in few_allowed(row & text_row) or ()}
            byte = starts.pop() if len(starts) == 1 else b""
            if byte not in self._singles or not parser.accept(self._singles[byte]):
                break
            forced += byte
        if forced:
            parser.rollback(len(forced))
        return forced


class GuardedMatcher:
    def __init__(self, grammar: Grammar, stop_tokens: Collection[int]) -> None:
        self._grammar = grammar
        self._parser = grammar.start()
        self._size = len(grammar.vocabulary.tokens)
        self._stops = frozenset(token for token in stop_tokens if 0 <= token < self._size)
        self._stop_row = row_of(self._stops, grammar.vocabulary)
        self._text_row = grammar.text_row & ~self._stop_row
        self._stops_take_text = not self._stops <= grammar.not_text
        self._text_tokens = 0
        self._terminated = False

    def accept(self, token: int) -> bool:
        if self._terminated:
            return False
        if token in self._stops:
            self._terminated = self._parser.is_complete()
            return self._terminated
        if token in self._grammar.not_text or not 0 <= token < self._size:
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
        if self.can_stop():
            return b""
        if self._grammar.probe:
            return self._grammar.probe.forced_bytes(self._parser, self._grammar.text_row)
        return self._parser.forced_bytes()[:MAX_FORCED_BYTES]
