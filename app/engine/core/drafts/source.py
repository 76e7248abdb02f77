"""The text from which values are copied: the prompt, and then the answer's own strings.

A model that copies joins lines, adds commas and changes letter case. So the text is searched in
lower case, without its punctuation and white space. A cursor counts the letters that this leaves.
"""

import re
import string
from collections.abc import Iterator
from itertools import islice

import numpy as np

# No token that matters here is longer.
LOOKAHEAD_BYTES = 32
# These bound the work of each search.
_KEPT_BYTES, _MAX_OCCURRENCES = 32_768, 8
# A value that has strayed from the text is looked up by this many of its last letters.
_SUFFIX_LETTERS = (12, 5)
# The next value of a row or a list is expected within this many letters, and words.
_NEAR_LETTERS, _NEAR_WORDS = 32, 3
_SEPARATORS = (string.punctuation + string.whitespace).encode()
_IS_LETTER = np.isin(np.arange(256), list(_SEPARATORS), invert=True)
_WORD = re.compile(b"[^%b]+" % re.escape(_SEPARATORS))


class Source:
    def __init__(self, prompt: bytes) -> None:
        self._prompt, self._strings = prompt[-_KEPT_BYTES:], b""
        self._index()
        self._prompt_end = len(self._letters)

    def add(self, value: bytes) -> None:
        self._strings = self._strings[-_KEPT_BYTES:] + b'"%b"' % value
        self._index()

    def following(self, value: bytes, cursor: int) -> bytes:
        """Return how the text goes on after the start of a value."""
        letters = _letters_of(value)
        suffixes = [letters[-count:] for count in _SUFFIX_LETTERS if count < len(letters)]
        for suffix in (letters, *suffixes):
            if end := self._find(suffix, cursor, len(self._letters), starts_word=suffix == letters):
                rest = self.text[self._offsets[end - 1] + 1 :][:LOOKAHEAD_BYTES]
                written = value[len(value.rstrip(_SEPARATORS)) :]
                if rest.startswith(written):
                    return rest.removeprefix(written)
                return b" " * (not written.endswith(b" ")) + rest.lstrip(_SEPARATORS)
        return b""

    def cursor_after(self, text: bytes, cursor: int) -> int:
        """Return where the text ends in the prompt, or 0 if it is not there."""
        return self._find(_letters_of(text), cursor, self._prompt_end, starts_word=True)

    def words_at(self, cursor: int) -> list[bytes]:
        if not 0 < cursor < self._prompt_end:
            return []
        return _WORD.findall(self.text[self._offsets[cursor] :][:LOOKAHEAD_BYTES])[:_NEAR_WORDS]

    def _find(self, letters: bytes, cursor: int, end: int, *, starts_word: bool) -> int:
        for at in islice(self._occurrences(letters, cursor, end), _MAX_OCCURRENCES):
            start = self._offsets[at]
            if not (starts_word and self.text[start - 1 : start].isalnum()):
                return at + len(letters)
        return 0

    def _occurrences(self, letters: bytes, cursor: int, end: int) -> Iterator[int]:
        """Yield those just after the cursor, and then all, from the last one back."""
        at, near = cursor - 1, min(cursor + _NEAR_LETTERS + len(letters), end)
        while letters and cursor and (at := self._letters.find(letters, at + 1, near)) >= 0:
            yield at
        while letters and (at := self._letters.rfind(letters, 0, end)) >= 0:
            yield at
            end = at + len(letters) - 1

    def _index(self) -> None:
        self.text = self._prompt + self._strings
        self._letters = _letters_of(self.text)
        self._offsets = np.flatnonzero(_IS_LETTER[np.frombuffer(self.text, np.uint8)])


def _letters_of(text: bytes) -> bytes:
    return text.translate(None, _SEPARATORS).lower()
