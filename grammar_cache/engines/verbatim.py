"""Enforcing `x-verbatim` outside the grammar, which is cached and must not contain request text.

In the grammar, a verbatim string begins with a mark that no answer has. This matcher feeds the mark
to the grammar's matcher, and until the string ends allows only tokens that keep it a quotation.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from grammar_cache.artifact import JSON_MARK, RAW_MARK
from grammar_cache.engines.matcher import Matcher, Row, allows, empty_row, row_of
from grammar_cache.engines.pieces import Pieces, Progress
from grammar_cache.engines.token_index import TokenIndex

# Free text accepts the marks too. Only free text also accepts this byte.
_NO_MARK = b"\x02"
# A string opens with one of these, in JSON and in the markup of every family's tool calls.
_OPENINGS = (b'"', b">")
# Only free text allows more heads than this, and there a quotation mark opens no string.
_MAX_HEADS = 32


class _Splits:
    """The mark can fall inside a token, as in ` "$`. Such a token counts as its head and tail."""

    def __init__(self, index: TokenIndex) -> None:
        vocabulary = index.vocabulary
        special = {*vocabulary.special_tokens, *vocabulary.stop_tokens}
        ids = {text: at for at, text in enumerate(vocabulary.tokens) if at not in special}
        found = [
            (token, head, ids[tail])
            for text, head in ids.items()
            if text.endswith(_OPENINGS)
            for token in index.starting_with(text)
            if token not in special and (tail := vocabulary.tokens[token][len(text) :]) in ids
        ]
        self.tokens, self.heads, self.tails = np.array(found, np.intp).reshape(-1, 3).T


_splits_of = lru_cache(maxsize=8)(_Splits)


class Sources:
    """All the sequences of a request share this index of its texts."""

    def __init__(self, texts: Sequence[str], index: TokenIndex, raw_end: str | None) -> None:
        self.index = index
        self.splits = _splits_of(index)
        self.no_mark = next(index.starting(_NO_MARK))
        ends = {JSON_MARK: None} | ({RAW_MARK: raw_end} if raw_end else {})
        self.by_mark = {
            next(index.starting(mark.encode())): Pieces(texts, index, end)
            for mark, end in ends.items()
        }
        self.marked = [token for mark in ends for token in index.starting_with(mark.encode())]


class _Step(NamedTuple):
    tokens: int
    """The grammar's matcher accepted this many tokens in the step, counting a mark."""
    pieces: Pieces | None = None
    progress: Progress | None = None


class VerbatimMatcher:
    def __init__(self, inner: Matcher, sources: Sources) -> None:
        self._inner = inner
        self._sources = sources
        self._texts = sources.index.vocabulary.tokens
        self._steps = [_Step(0)]
        self._row = empty_row(sources.index.vocabulary)

    def accept(self, token: int) -> bool:
        return self._accept_whole(token) or self._accept_split(token)

    def _accept_split(self, token: int) -> bool:
        splits = self._sources.splits
        for at in np.flatnonzero(splits.tokens == token):
            if self._accept_whole(int(splits.heads[at])):
                if self._mark_due() is not None and self._accept_whole(int(splits.tails[at])):
                    tail, head = self._steps.pop(), self._steps.pop()
                    self._steps.append(tail._replace(tokens=head.tokens + tail.tokens))
                    return True
                self.rollback(1)
        return False

    def _accept_whole(self, token: int) -> bool:
        _, pieces, progress = self._steps[-1]
        if pieces and progress:
            return self._accept_inside(token, pieces, progress, 1)
        mark = self._mark_due()
        if (mark is None or token not in self._sources.marked) and self._inner.accept(token):
            self._steps.append(_Step(1))
            return True
        if mark is None or not self._inner.accept(mark):
            return False
        pieces = self._sources.by_mark[mark]
        if not (accepted := self._accept_inside(token, pieces, pieces.start, 2)):
            self._inner.rollback(1)
        return accepted

    def rollback(self, count: int) -> None:
        undone = [self._steps.pop() for _ in range(count)]
        self._inner.rollback(sum(step.tokens for step in undone))

    def fill_mask(self, row: Row) -> None:
        self._fill_whole(row)
        splits, after = self._sources.splits, np.empty_like(row)
        heads = set(splits.heads[allows(row, splits.heads)].tolist())
        for head in heads if len(heads) <= _MAX_HEADS else ():
            if self._accept_whole(head):
                if self._mark_due() is not None:
                    self._fill_whole(after)
                    found = splits.tokens[(splits.heads == head) & allows(after, splits.tails)]
                    row |= row_of(found, self._sources.index.vocabulary)
                self.rollback(1)

    def _fill_whole(self, row: Row) -> None:
        _, pieces, progress = self._steps[-1]
        if pieces and progress:
            self._fill_inside(row, pieces, progress)
            return
        self._inner.fill_mask(row)
        if (mark := self._mark_due()) is not None:
            for token in self._sources.marked:
                row.view("u4")[token >> 5] &= ~(1 << (token & 31)) & 0xFFFFFFFF
            pieces = self._sources.by_mark[mark]
            self._inner.accept(mark)
            self._fill_inside(self._row, pieces, pieces.start)
            self._inner.rollback(1)
            row |= self._row

    def can_stop(self) -> bool:
        return self._inner.can_stop()

    def is_terminated(self) -> bool:
        return self._inner.is_terminated()

    def forced_bytes(self) -> bytes:
        forced = self._inner.forced_bytes()
        for mark in self._sources.by_mark:
            forced = forced.partition(self._texts[mark])[0]
        return forced

    def _mark_due(self) -> int | None:
        mark = next(filter(self._takes, self._sources.by_mark), None)
        return None if mark is None or self._takes(self._sources.no_mark) else mark

    def _takes(self, token: int) -> bool:
        if taken := self._inner.accept(token):
            self._inner.rollback(1)
        return taken

    def _accept_inside(self, token: int, pieces: Pieces, progress: Progress, count: int) -> bool:
        if not 0 <= token < len(self._texts):
            return False
        following = pieces.after(progress, self._texts[token])
        if following and following.has_strayed:
            self._inner.fill_mask(self._row)
            if (self._row & pieces.allowed(progress)).any():
                return False
            following = None
        if accepted := self._inner.accept(token):
            self._steps.append(_Step(count, pieces, following))
        return accepted

    def _fill_inside(self, row: Row, pieces: Pieces, progress: Progress) -> None:
        """If a `pattern` rules out every quotation, let the string go on and fail its check."""
        self._inner.fill_mask(row)
        if (both := row & pieces.allowed(progress)).any():
            row[:] = both
