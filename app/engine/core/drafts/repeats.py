"""Drafts for an answer with no grammar: it may go on as the request's text did before."""

from collections.abc import Sequence

from app.engine.core.drafts.move_counts import MoveCounts

# This many of the latest tokens are searched, which bounds each guess.
_WINDOW = 4096
# By the length of the match, until the engine has counts of its own.
_PRIOR_CHANCES = {6: 0.8, 3: 0.5, 2: 0.3, 1: 0.1}


class RepeatDrafter:
    def __init__(self, counts: MoveCounts, tokens: Sequence[int]) -> None:
        self._counts = counts
        self._text = "".join(map(chr, tokens[-_WINDOW:]))
        """Each token is one character, so that `rfind` does the searching."""

    def propose(self, limit: int, step_share: float) -> list[int]:
        """An accepted token saves a step, and a rejected one wastes its own arithmetic."""
        text, joint = self._text, 1.0
        while len(text) - len(self._text) < limit and (guess := _guess(text)):
            length, following = guess
            chances = self._counts.chances(("repeat", length), {"copy": _PRIOR_CHANCES[length]})
            joint *= chances["copy"]
            if joint * (1 + step_share) < 1:
                break
            text += following
        return list(map(ord, text[len(self._text) :]))

    def observe(self, tokens: Sequence[int]) -> None:
        for token in map(chr, tokens):
            if guess := _guess(self._text):
                length, following = guess
                self._counts.count(("repeat", length), "copy" if following == token else "other")
            self._text = self._text[1 - _WINDOW :] + token


def _guess(text: str) -> tuple[int, str] | None:
    """Return the length of the longest suffix that occurred before, and what followed it then."""
    for length in _PRIOR_CHANCES:
        if len(text) > length and (start := text.rfind(text[-length:], 0, -1)) >= 0:
            return length, text[start + length]
    return None
