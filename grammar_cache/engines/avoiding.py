"""Masks that keep an answer's next value from repeating one that was found wrong."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from grammar_cache.engines.matcher import Matcher, Row, empty_row, row_of, tokens_of
from grammar_cache.engines.token_index import TokenIndex

_OPENERS = b' \t\r\n"[{'
_AFTER_SCALAR = b",]} \n"
# With this many allowed tokens a string is free text, so banning its first token is enough.
_FREE_TOKENS = 1000
_LOOKAHEAD_BYTES = 64


class _Item(NamedTuple):
    """An item is the JSON scanning state of the value being written."""

    avoided: frozenset[bytes]
    text: bytes = b""
    depth: int = 0
    in_string: bool = False
    escaped: bool = False

    def after(self, data: bytes, *, in_set: bool) -> "_Item":
        avoided, text, depth, in_string, escaped = self
        for byte in (data[at : at + 1] for at in range(len(data))):
            if not in_string and not depth and byte in b",]}":
                goes_on = in_set and byte == b","
                avoided, text = avoided | {text.rstrip()} if goes_on else frozenset(), b""
                if not goes_on:
                    break
                continue
            if not in_string:
                depth += (byte in b"[{") - (byte in b"]}")
            in_string ^= byte == b'"' and not escaped
            escaped = in_string and byte == b"\\" and not escaped
            text = (text + byte).lstrip()
        return _Item(avoided, text, depth, in_string, escaped)


class AvoidingMatcher:
    """It narrows masks but never empties one. A wrong value that slips through fails its check."""

    def __init__(
        self, inner: Matcher, index: TokenIndex, avoided: Collection[bytes], *, in_set: bool
    ) -> None:
        self._inner = inner
        self._index = index
        self._texts = index.vocabulary.tokens
        self._in_set = in_set
        self._items = [_Item(frozenset(avoided))]

    def accept(self, token: int) -> bool:
        if accepted := self._inner.accept(token):
            item = self._items[-1]
            is_over = not item.avoided
            self._items.append(
                item if is_over else item.after(self._texts[token], in_set=self._in_set)
            )
        return accepted

    def rollback(self, count: int) -> None:
        del self._items[len(self._items) - count :]
        self._inner.rollback(count)

    def fill_mask(self, row: Row) -> None:
        self._inner.fill_mask(row)
        if not (item := self._items[-1]).avoided:
            return
        begins = _is_free(row) and not item.text.strip(_OPENERS)
        banned = self._first_tokens(item) if begins else self._last_choices(item)
        if (kept := row & ~row_of(list(banned), self._index.vocabulary)).any():
            row[:] = kept

    def can_stop(self) -> bool:
        return self._inner.can_stop()

    def is_terminated(self) -> bool:
        return self._inner.is_terminated()

    def forced_bytes(self) -> bytes:
        return self._inner.forced_bytes()

    def _rests(self, item: _Item) -> Iterator[bytes]:
        for value in item.avoided:
            is_scalar = value[-1:] not in b'"]}'
            for whole in [value + bytes([end]) for end in _AFTER_SCALAR] if is_scalar else [value]:
                if whole.startswith(item.text) and whole != item.text:
                    yield whole[len(item.text) :]
                    if not item.text:
                        yield b" " + whole

    def _first_tokens(self, item: _Item) -> Iterator[int]:
        for rest in self._rests(item):
            yield from (t for t in self._index.starting(rest) if self._texts[t].strip(_OPENERS))
            yield from self._index.starting_with(rest)

    def _last_choices(self, item: _Item) -> Iterator[int]:
        """Yield the tokens that finish an avoided value, or leave no way but to finish one."""
        rests = frozenset(self._rests(item))
        known: dict[frozenset[bytes], bool] = {}
        for rest in rests:
            yield from self._index.starting_with(rest)
        for token in {token for rest in rests for token in self._index.starting(rest)}:
            if self._dooms(token, rests, known, _LOOKAHEAD_BYTES):
                yield token

    def _dooms(
        self, token: int, rests: frozenset[bytes], known: dict[frozenset[bytes], bool], depth: int
    ) -> bool:
        text = self._texts[token]
        rests = frozenset(rest[len(text) :] for rest in rests if rest.startswith(text))
        if b"" in rests:
            return True
        if rests not in known and rests and depth and self._inner.accept(token):
            singles = [next(self._index.starting(byte), None) for byte in self._next_bytes()]
            known[rests] = bool(singles) and all(
                one is not None and self._dooms(one, rests, known, depth - 1) for one in singles
            )
            self._inner.rollback(1)
        return known.get(rests, False)

    def _next_bytes(self) -> set[bytes]:
        """Return the bytes that can come next, or none if the text is free."""
        if forced := self._inner.forced_bytes():
            return {forced[:1]}
        self._inner.fill_mask(row := empty_row(self._index.vocabulary))
        return set() if _is_free(row) else {self._texts[token][:1] for token in tokens_of(row)}


def _is_free(row: Row) -> bool:
    return int(np.bitwise_count(row.view(np.uint32)).sum()) > _FREE_TOKENS
