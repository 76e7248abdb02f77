"""Tracking where a text stands if it is read as JSON. Any other text merely gets poorer guesses."""

from typing import NamedTuple

PUNCTUATION = b'{}[]",: \n\t\r'
_QUOTE, _BACKSLASH, _COLON = b'"\\:'
# Enough to find a value in the prompt and to tell keys apart.
_KEPT_BYTES = 48


class Position(NamedTuple):
    brackets: bytes = b""
    in_string: bool = False
    escaped: bool = False
    expects_key: bool = False
    key: bytes = b""
    word: bytes = b""
    """This is the end of the string or number that is being written."""
    content_bytes: int = 0
    """This much of the text was keys and values, and not punctuation."""
    after_null: bool = False
    """Models leave fields out in runs, so it matters whether the last value was null."""
    cursor: int = 0
    """The drafter notes here where in the prompt the last copied value ended."""

    def after(self, text: bytes) -> "Position":
        brackets, in_string, escaped, expects_key, key, word, content_bytes, after_null, _ = self
        for byte in text:
            if in_string and byte == _QUOTE and not escaped:
                key = word if expects_key else key
                in_string, word, after_null = False, b"", after_null and expects_key
            elif in_string or byte not in PUNCTUATION:
                escaped = in_string and byte == _BACKSLASH and not escaped
                word = (word + bytes([byte]))[-_KEPT_BYTES:]
                content_bytes += 1
            else:
                after_null = word == b"null" if word else after_null
                in_string, word = byte == _QUOTE, b""
                if byte in b"{[":
                    brackets = (brackets + bytes([byte]))[-_KEPT_BYTES:]
                elif byte in b"}]":
                    brackets = brackets[:-1]
                if byte in b"{[,:":
                    expects_key = byte != _COLON and brackets.endswith(b"{")
        read = brackets, in_string, escaped, expects_key, key, word, content_bytes, after_null
        return Position(*read, self.cursor)
