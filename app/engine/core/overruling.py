"""Deciding at which positions of an answer the mask can overrule the model."""

import re
from collections.abc import Sequence

from app.handoff import Handle
from grammar_cache.engines.matcher import Matcher, Row, few_allowed

# A comma after a digit can be a separator of thousands, or a decimal mark.
_IN_NUMBER = re.compile(rb"\d,?\Z")
# A minus sign joins this space in one token, so forcing the space can drop the sign.
_BEFORE_NUMBER = b" "
_STRING_ENDS = (b'"', b"\n", b"<")


class WatchedPositions:
    """Forced keys and punctuation are not watched, so they need neither logits nor a pass."""

    def __init__(self, handle: Handle, texts: Sequence[bytes]) -> None:
        self._has_bounded_strings = handle.has_bounded_strings
        self._texts = texts
        self._unwatched: set[int] = set()

    def __contains__(self, position: int) -> bool:
        return position not in self._unwatched

    def note_mask(self, tokens: Sequence[int], mask: Row, matcher: Matcher) -> None:
        """Judge the position after `tokens`, where the matcher stands."""
        self._unwatched.discard(len(tokens))
        if allowed := few_allowed(mask):
            forced = matcher.forced_bytes()
            is_forced = all(forced.startswith(self._texts[token]) for token in allowed)
            if is_forced and forced != _BEFORE_NUMBER and not self.may_cut_value(tokens, forced):
                self._unwatched.add(len(tokens))

    def safe_part(self, run: list[int]) -> list[int]:
        """Return the forced tokens without a last one at which the model has to be asked."""
        return run[:-1] if run and self._texts[run[-1]] == _BEFORE_NUMBER else run

    def may_cut_value(self, tokens: Sequence[int], forced: bytes) -> bool:
        """Return whether the text forced after `tokens` may change a value that they began."""
        tail = b"".join(self._texts[token] for token in tokens[-2:] if token < len(self._texts))
        ends_string = forced.startswith(_STRING_ENDS) and not tail.endswith((b" ", b"{", b"["))
        # The "B" of "Billing" is allowed as the start of "Bugs", whose rest is then forced.
        finishes_word = tail[-1:].isalpha() and forced[:1].isalpha()
        is_bounded = self._has_bounded_strings and ends_string
        return bool(_IN_NUMBER.search(tail)) or finishes_word or is_bounded
