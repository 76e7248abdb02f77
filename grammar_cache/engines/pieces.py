"""Which tokens keep a string a piece of some texts, as one notation spells them."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from grammar_cache.engines.matcher import Row, empty_row, row_of
from grammar_cache.engines.token_index import MAX_BYTES, Numbers, TokenIndex

# No UTF-8 has this byte, so no piece runs from one text into the next.
_BETWEEN_TEXTS = b"\xff"
# A mask follows this many of the places where a piece could be. Only its first letters have more.
_MAX_FOLLOWED = 4096


class Progress(NamedTuple):
    places: Numbers
    """Where the text so far ends, each time that it is found."""
    closings: frozenset[bytes] = frozenset()
    """What is left of each closing that may have begun."""


class Pieces:
    def __init__(self, texts: Sequence[str], index: TokenIndex, raw_end: str | None) -> None:
        """`raw_end` closes a string that is written raw. Otherwise it is JSON's."""
        self._index = index
        spelled = [
            text if raw_end else json.dumps(text, ensure_ascii=False)[1:-1] for text in texts
        ]
        data = (
            _BETWEEN_TEXTS.join(text.encode(errors="replace") for text in spelled)
            + _BETWEEN_TEXTS * 2
        )
        self._data = np.frombuffer(data, np.uint8)
        self._is_boundary = _boundaries(data, has_escapes=not raw_end)
        self._is_boundary[-1] = False
        ends = (raw_end, raw_end.lstrip("\n")) if raw_end else ('"',)
        self._closings = frozenset(end.encode() for end in ends)
        self.start = Progress(np.flatnonzero(self._is_boundary))
        self._first_row = self._row(self.start.places)

    def after(self, progress: Progress, text: bytes) -> Progress | None:
        """None once the string is closed. Its places and closings are empty if the text strays."""
        places, closings = progress
        for byte in text:
            if self._is_boundary[places].any():
                closings |= self._closings
            closings = frozenset(rest[1:] for rest in closings if rest[0] == byte)
            if b"" in closings:
                return None
            places = places[self._data[places] == byte] + 1 if byte != 0xFF else places[:0]
        return Progress(places, closings)

    def allowed(self, progress: Progress) -> Row:
        if progress is self.start:
            return self._first_row
        row = self._row(progress.places[:: len(progress.places) // _MAX_FOLLOWED + 1])
        for rest in progress.closings:
            tokens = [*self._index.starting(rest), *self._index.starting_with(rest)]
            row |= row_of(tokens, self._index.vocabulary)
        return row

    def _row(self, places: Numbers) -> Row:
        index = self._index
        reached, may_close = np.zeros(index.size, bool), np.zeros(index.size, bool)
        nodes = np.zeros(len(places), np.intp)
        for _ in range(MAX_BYTES):
            may_close[nodes[self._is_boundary[places]]] = True
            nodes = index.step(nodes, self._data[places])
            goes_on = (nodes > 0) & (self._data[places] != 0xFF)
            nodes, places = nodes[goes_on], places[goes_on] + 1
            if not len(nodes):
                break
            reached[nodes] = True
        allowed = reached[index.nodes]
        before, closers = _closers(index, self._closings)
        allowed[closers[may_close[before]]] = True
        row, packed = empty_row(index.vocabulary), np.packbits(allowed, bitorder="little")
        row.view(np.uint8)[: len(packed)] = packed
        return row


def prepare_pieces(index: TokenIndex) -> None:
    """Pays now for what the first JSON string would."""
    Pieces([], index, None)


def _boundaries(data: bytes, *, has_escapes: bool) -> NDArray[np.bool_]:
    """Whether each byte begins a character."""
    if has_escapes:  # each is replaced with as many bytes that are shaped like one character
        data = data.replace(b"\\\\", b"\xc0\x80")
        data = data.replace(b"\\u00", b"\xc0\x80\x80\xfe")
    shape = np.frombuffer(data, np.uint8)
    inside: NDArray[np.bool_] = shape & 0xC0 == 0x80
    if has_escapes:
        (hexadecimal,) = np.nonzero(shape == 0xFE)
        inside[np.concatenate([hexadecimal, hexadecimal + 1, hexadecimal + 2])] = True
        inside[np.flatnonzero(shape == ord("\\")) + 1] = True
    return ~inside


@lru_cache(maxsize=8)
def _closers(index: TokenIndex, closings: frozenset[bytes]) -> tuple[Numbers, Numbers]:
    """The tokens in which a closing begins, and the node of the text before it in each."""
    firsts = {closing[:1] for closing in closings}
    node_of = lru_cache(maxsize=None)(index.node_of)
    found = [
        (node, token)
        for first in firsts
        for token, text in enumerate(index.vocabulary.tokens)
        if first in text
        for at in range(min(len(text), MAX_BYTES))
        if any(text.startswith(end, at) or end.startswith(text[at:]) for end in closings)
        if (node := node_of(text[:at])) is not None
    ]
    before, tokens = np.array(found, np.intp).reshape(-1, 2).T
    return before, tokens
