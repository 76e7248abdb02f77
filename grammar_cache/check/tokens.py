"""Tokens that a constraint names, as they show in an answer's text.

Text does not tell how it was split, so a token is judged by its spelling.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property

from grammar_cache.check import expressions as ex
from grammar_cache.check.expressions import Expression, Scanner
from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary

_MARKUP = re.compile(r"<.+>|\[.+\]")
_MAX_LISTED = 256


class TokenTexts:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._stops = set(map(self.text, vocabulary.stop_tokens))

    def text(self, token: int | str) -> str:
        if isinstance(token, str):
            return token
        if not 0 <= token < len(self._vocabulary.tokens):
            raise InvalidConstraint(f"{token} is not one of this model's tokens")
        return self._vocabulary.tokens[token].decode(errors="replace")

    def written(self, name: str) -> Expression:
        """Read `<name>`, `<[1,5-9]>`, `<[^7]>` or `<[*]>`. A leading `!` negates it."""
        negated, name = name.startswith("!"), name.removeprefix("!")
        listed = re.fullmatch(r"<\[(\^?)([\d,\s-]+|\*)\]>", name)
        if not listed:
            return self.other_than([name]) if negated else self.one_of([name])
        tokens: list[int] = []
        for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", listed[2]):
            tokens += range(len(self._vocabulary.tokens))[int(first) : int(last or first) + 1]
        negated ^= bool(listed[1]) or listed[2] == "*"
        return self.other_than(tokens) if negated else self.one_of(tokens)

    def one_of(self, tokens: Iterable[int | str]) -> Expression:
        texts = set(map(self.text, tokens))
        # The token that stops an answer is not part of its text.
        unseen = [ex.END] if texts & self._stops else []
        if len(texts) <= _MAX_LISTED:
            return ex.either(*map(ex.Text, texts), *unseen)

        def ends(scanner: Scanner, start: int) -> Iterator[int]:
            text = scanner.text
            return (end for end in self._ends(text, start) if text[start:end] in texts)

        return ex.either(ex.Delegated(ends), *unseen)

    def other_than(self, tokens: Iterable[int | str]) -> Expression:
        """Match any other token. Markup such as `</think>` is excluded however it is split."""
        texts = set(map(self.text, tokens))
        marks = tuple(self.marks(texts))

        def ends(scanner: Scanner, start: int) -> Iterator[int]:
            for end in self._ends(scanner.text, start):
                if scanner.text.startswith(marks, end - 1):
                    return
                if scanner.text[start:end] not in texts:
                    yield end

        return ex.Delegated(ends)

    def marks(self, tokens: Iterable[int | str]) -> list[str]:
        return list(filter(_MARKUP.fullmatch, map(self.text, tokens)))

    def _ends(self, text: str, start: int) -> Iterator[int]:
        """Yield where a token can end. A character counts as one, though it may take several."""
        spellings = self._spellings
        for end in range(start + 1, len(text) + 1):
            piece = text[start:end]
            at = bisect_left(spellings, piece)
            nearest = spellings[at] if at < len(spellings) else ""
            if nearest == piece or len(piece) == 1:
                yield end
            elif not nearest.startswith(piece):
                return

    @cached_property
    def _spellings(self) -> list[str]:
        return sorted(token.decode(errors="ignore") for token in self._vocabulary.tokens)
