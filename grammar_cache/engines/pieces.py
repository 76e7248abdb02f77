"""Finding the tokens that keep a string a piece (a substring) of the request's texts.

Any run of white space matches any other. So the texts have one space for each run, and a token is
looked up both as it is and with one space for each of its runs.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from grammar_cache.engines.matcher import Row, empty_row, row_of
from grammar_cache.engines.token_index import MAX_BYTES, Numbers, TokenIndex

# No UTF-8 has this byte, so no piece runs from one text into the next.
_BETWEEN_TEXTS = b"\xff"
# A mask follows at most this many match positions. Only a string's first letters have more.
_MAX_FOLLOWED = 4096
# A model that is refused its next word could write white space for ever. So a run stops growing at
# this many characters, or at the length of the texts' longest run.
_LONG_RUN = 16
_SPACE = ord(" ")
_WHITE_SPACE = [character for character in map(chr, range(0x3001)) if character.isspace()]
_RUN = re.compile(r"\s{2,}|[^\S ]")
_NOWHERE = np.zeros(0, np.intp)


class Progress(NamedTuple):
    places: Numbers
    """Each match of the string so far ends at one of these. A match that ends in a space is also
    kept just before that space, so that more white space can match it again."""
    end_markers: frozenset[bytes] = frozenset()
    """These are the remaining bytes of each end marker that may have begun."""
    begun: bytes = b""
    """These last bytes may be the start of a white space character."""
    spaces: Numbers = _NOWHERE
    """That unfinished character would match the spaces at these positions."""
    run: int = 0
    """The string ends with this many white space characters."""

    @property
    def has_strayed(self) -> bool:
        return not (len(self.places) or self.end_markers or self.begun)


class Pieces:
    def __init__(self, texts: Sequence[str], index: TokenIndex, raw_end: str | None) -> None:
        """A raw string ends with `raw_end`. Without one, the string is JSON."""
        self._index = index
        self._tokens = _texts_of_tokens(index, raw_end)
        runs = (len(run) for text in texts for run in _RUN.findall(text))
        self._longest_run = max(_LONG_RUN, max(runs, default=0))
        spelled = [_RUN.sub(" ", text) for text in texts]
        if not raw_end:
            spelled = [json.dumps(text, ensure_ascii=False)[1:-1] for text in spelled]
        data = (
            _BETWEEN_TEXTS.join(text.encode(errors="replace") for text in spelled)
            + _BETWEEN_TEXTS * 2
        )
        self._data = np.frombuffer(data, np.uint8)
        self._is_boundary = _boundaries(data, has_escapes=not raw_end)
        self._is_boundary[-1] = False
        self.start = Progress(np.flatnonzero(self._is_boundary))
        self._first_row = self._tokens.row(self._reached(self.start.places))

    def after(self, progress: Progress, text: bytes) -> Progress | None:
        """Return the progress after `text`, or None if it ends the string."""
        places, end_markers, begun, spaces, run = progress
        for byte in text:
            if self._is_boundary[places].any():
                end_markers |= self._tokens.end_markers
            end_markers = frozenset(rest[1:] for rest in end_markers if rest[0] == byte)
            if b"" in end_markers:
                return None
            following = self._data[places]
            spaces = spaces if begun else places[following == _SPACE]
            places = places[following == byte] + 1 if byte != 0xFF else _NOWHERE
            begun += bytes([byte])
            if len(spaces) and begun in self._tokens.white_space:
                places, begun, run = np.concatenate([spaces, spaces + 1]), b"", run + 1
            elif not (len(spaces) and begun in self._tokens.unfinished):
                begun, run = b"", 0
        if run >= self._longest_run:
            places = places[self._data[places] != _SPACE]
        return Progress(places, end_markers, begun, spaces if begun else _NOWHERE, run)

    def allowed(self, progress: Progress) -> Row:
        if progress is self.start:
            return self._first_row
        reached = self._reached(_thinned(progress.places))
        tokens = [token for rest in progress.end_markers for token in self._continuing(rest)]
        if progress.begun:
            spaces = _thinned(progress.spaces)
            for spelling in self._tokens.white_space:
                if (rest := spelling.removeprefix(progress.begun)) != spelling:
                    tokens += self._index.starting(rest)
                    if node := self._tokens.trie.node_of(rest):
                        reached |= self._reached(np.concatenate([spaces, spaces + 1]), node)
        return self._tokens.row(reached) | row_of(tokens, self._index.vocabulary)

    def _continuing(self, text: bytes) -> list[int]:
        return [*self._index.starting(text), *self._index.starting_with(text)]

    def _reached(self, places: Numbers, node: int = 0) -> NDArray[np.bool_]:
        """Flag each text in the trie whose rest after `node` follows one of the places."""
        trie = self._tokens.trie
        reached, may_end = np.zeros(trie.size, bool), np.zeros(trie.size, bool)
        nodes = np.full(len(places), node, np.intp)
        for _ in range(MAX_BYTES):
            may_end[nodes[self._is_boundary[places]]] = True
            nodes = trie.step(nodes, self._data[places])
            goes_on = (nodes > 0) & (self._data[places] != 0xFF)
            nodes, places = nodes[goes_on], places[goes_on] + 1
            if not len(nodes):
                break
            reached[nodes] = True
        allowed: NDArray[np.bool_] = reached[trie.nodes]
        before, ending = self._tokens.ending_tokens
        allowed[ending[may_end[before]]] = True
        return allowed


class _TextsOfTokens:
    """The trie has each token's own text, and then those texts with white space collapsed."""

    def __init__(self, index: TokenIndex, raw_end: str | None) -> None:
        self._vocabulary = index.vocabulary
        ends = (raw_end, raw_end.lstrip("\n")) if raw_end else ('"',)
        self.end_markers = frozenset(end.encode() for end in ends)
        self.white_space = {
            (each if raw_end else json.dumps(each, ensure_ascii=is_ascii)[1:-1]).encode()
            for each in _WHITE_SPACE
            for is_ascii in (False, True)
        }
        self.unfinished = {each[:at] for each in self.white_space for at in range(1, len(each))}
        collapsed = list(self._collapsed(has_escapes=not raw_end))
        self._owners = np.array([token for token, _ in collapsed], np.intp)
        texts = (*self._vocabulary.tokens, *(text for _, text in collapsed))
        self.trie = TokenIndex(replace(self._vocabulary, tokens=texts))
        self.ending_tokens = _ending_tokens(self.trie, self.end_markers)

    def row(self, texts: NDArray[np.bool_]) -> Row:
        """Return the mask of the tokens that stand for one of the flagged texts."""
        count = len(self._vocabulary.tokens)
        tokens = texts[:count].copy()
        tokens[self._owners[texts[count:]]] = True
        row, packed = empty_row(self._vocabulary), np.packbits(tokens, bitorder="little")
        row.view(np.uint8)[: len(packed)] = packed
        return row

    def _collapsed(self, *, has_escapes: bool) -> Iterator[tuple[int, bytes]]:
        whole, begun = (
            b"|".join(map(re.escape, each)) for each in (self.white_space, self.unfinished)
        )
        # The group passes over an escaped backslash, whose second half begins no escape.
        skipped = rb"(\\\\)" if has_escapes else b"((?!))"
        # A token that ends inside a character has two texts: it may or may not be white space.
        runs = [
            re.compile(rb"%b|(?:%b)+" % (skipped, character))
            for character in (whole, rb"%b|(?:%b)\Z" % (whole, begun))
        ]
        is_plain = re.compile(rb" ?[!-\[\]-~]*").fullmatch
        for token, text in enumerate(self._vocabulary.tokens):
            if not is_plain(text):
                found = {run.sub(lambda match: match[1] or b" ", text) for run in runs}
                yield from ((token, each) for each in found - {text})


_texts_of_tokens = lru_cache(maxsize=8)(_TextsOfTokens)


def _thinned(places: Numbers) -> Numbers:
    return places[:: len(places) // _MAX_FOLLOWED + 1]


def _boundaries(data: bytes, *, has_escapes: bool) -> NDArray[np.bool_]:
    """Return for each byte whether it begins a character."""
    if has_escapes:  # Each escape is replaced by as many bytes that look like one character.
        data = data.replace(b"\\\\", b"\xc0\x80")
        data = data.replace(b"\\u00", b"\xc0\x80\x80\xfe")
    shape = np.frombuffer(data, np.uint8)
    inside: NDArray[np.bool_] = shape & 0xC0 == 0x80
    if has_escapes:
        (hexadecimal,) = np.nonzero(shape == 0xFE)
        inside[np.concatenate([hexadecimal, hexadecimal + 1, hexadecimal + 2])] = True
        inside[np.flatnonzero(shape == ord("\\")) + 1] = True
    return ~inside


def _ending_tokens(index: TokenIndex, end_markers: frozenset[bytes]) -> tuple[Numbers, Numbers]:
    """Return the trie node before each end marker that begins inside a token, and those tokens."""
    firsts = {marker[:1] for marker in end_markers}
    node_of = lru_cache(maxsize=None)(index.node_of)
    found = [
        (node, token)
        for first in firsts
        for token, text in enumerate(index.vocabulary.tokens)
        if first in text
        for at in range(min(len(text), MAX_BYTES))
        if any(text.startswith(end, at) or end.startswith(text[at:]) for end in end_markers)
        if (node := node_of(text[:at])) is not None
    ]
    before, tokens = np.array(found, np.intp).reshape(-1, 2).T
    return before, tokens
