"""Finding the text that a grammar forces, and splitting it into tokens, for drafts and jumps."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from grammar_cache.engines.engines import Engines
from grammar_cache.engines.matcher import Matcher, few_allowed, row_of

MAX_FORCED_TOKENS = 64
"""One sequence gets this many in a step, so that a long constant does not stall the others."""
# A metered matcher tells of no more forced text when its budget runs low, so it is asked often.
_TOKENS_PER_LOOK = 8
_VALUE_ENDS = (b'"', b",", b"}", b"]", b")", b"<", b"\n")


class ForcedRun(NamedTuple):
    tokens: list[int]
    ends_answer: bool
    """After these tokens the grammar allows nothing but to stop."""


class Trial:
    """A trial counts the tokens that a matcher has accepted, so that they can be rolled back."""

    def __init__(self, matcher: Matcher) -> None:
        self.tokens: list[int] = []
        self._matcher = matcher

    def accept(self, token: int) -> bool:
        if accepted := self._matcher.accept(token):
            self.tokens.append(token)
        return accepted


@contextmanager
def trying(matcher: Matcher) -> Iterator[Trial]:
    trial = Trial(matcher)
    try:
        yield trial
    finally:
        matcher.rollback(len(trial.tokens))


class Speller:
    def __init__(self, engines: Engines) -> None:
        vocabulary = engines.vocabulary
        self.texts = vocabulary.tokens
        self.spell = lru_cache(maxsize=8192)(self._spell)
        ends = [token for token, text in enumerate(self.texts) if text.startswith(_VALUE_ENDS)]
        self.value_ends = row_of([*ends, *vocabulary.stop_tokens], vocabulary)
        """This mask has the tokens that can follow a whole value, in any family's markup."""
        self._engines = engines
        self._mask = np.empty(-(-len(self.texts) // 32), np.int32)
        self._specials = {self.texts[t]: t for t in vocabulary.special_tokens if self.texts[t]}
        longest_first = sorted(self._specials, key=len, reverse=True)
        self._special = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")

    def first_token(self, text: bytes) -> int | None:
        return next(iter(self.spell(text)), None)

    def forced_run(self, matcher: Matcher, stop_tokens: Collection[int], limit: int) -> ForcedRun:
        """Return the tokens that leave the model no choice of text, and leave the matcher as it
        was.

        The run ends where a token could reach past the forced text, as ` null` does past the space
        after a key: taking the space alone would cut the model off from its usual spelling.
        """
        with trying(matcher) as trial:
            while len(trial.tokens) < limit and (forced := matcher.forced_bytes()):
                before = len(trial.tokens)
                for token in self.spell(forced)[: min(limit - before, _TOKENS_PER_LOOK)]:
                    if not (self._leaves_no_choice(matcher, forced) and trial.accept(token)):
                        break
                    forced = forced[len(self.texts[token]) :]
                if len(trial.tokens) == before:
                    break
            allowed = self._few_allowed(matcher) if matcher.can_stop() else None
            ends_answer = allowed is not None and all(token in stop_tokens for token in allowed)
            return ForcedRun(list(trial.tokens), ends_answer)

    def _spell(self, text: bytes) -> tuple[int, ...]:
        """Tokenize the whole characters of `text`. Markup that is a special token stays one token,
        since the model and its parsers know it so."""
        special = self._special.search(text)
        if special is not None and special.start() == 0:
            return (self._specials[special.group()], *self.spell(text[special.end() :]))
        plain = text[: special.start()] if special else text
        tokens = self._engines.encode(plain.decode(errors="ignore"))
        spelled = self._engines.encoder.decode(tokens)
        if not plain.startswith(spelled):
            return ()
        return (*tokens, *(self.spell(text[len(plain) :]) if special and spelled == plain else ()))

    def _leaves_no_choice(self, matcher: Matcher, forced: bytes) -> bool:
        allowed = self._few_allowed(matcher)
        return allowed is not None and all(forced.startswith(self.texts[t]) for t in allowed)

    def _few_allowed(self, matcher: Matcher) -> list[int] | None:
        matcher.fill_mask(self._mask)
        return few_allowed(self._mask)
