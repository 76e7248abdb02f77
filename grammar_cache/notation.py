"""Ways to write a JSON value, as the markups of tool calls have them."""

from __future__ import annotations

import json
import re

import msgspec

from grammar_cache.errors import InvalidConstraint

JSON_WORDS = ("null", "true", "false")
NOT_IN_KEYS = '\n:=,(){}"<>'
_BARE_KEY = re.compile(f"[^{re.escape(NOT_IN_KEYS)}]+")


class Notation(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A notation says how the values at one depth are written. The defaults are JSON."""

    braces: tuple[str, str] = ("{", "}")
    comma: str | None = None
    key: tuple[str, str] | None = None
    """These delimiters surround a key that is written raw."""
    string: tuple[str, str] | None = None
    """These surround a string that is written raw. It ends at the first `string_end`."""
    other: tuple[str, str] = ("", "")
    """These surround a value that is not a string."""
    words: tuple[str, str, str] = JSON_WORDS
    inner: Notation | None = None
    """The values inside an object or an array use this notation, if it differs."""
    any_order: bool = False
    """An object's members may come in any order, which only llguidance can enforce."""

    def in_any_order(self) -> Notation:
        inner = self.inner and self.inner.in_any_order()
        return msgspec.structs.replace(self, inner=inner, any_order=True)

    @property
    def inside(self) -> Notation:
        return self.inner or self

    @property
    def string_end(self) -> str:
        """Return a raw string's end marker, whose first character must not recur in it."""
        assert self.string is not None
        return self.string[1].strip("\n")

    @property
    def hides_types(self) -> bool:
        """Tell whether a string looks like any other value, so that only the schema has types."""
        return self.string == self.other

    def delimiters(self) -> list[str]:
        own = [*self.braces, *(self.key or ()), *(self.string or ()), *self.other]
        return own + (self.inner.delimiters() if self.inner else [])

    def word(self, json_word: str) -> str:
        return self.words[JSON_WORDS.index(json_word)]

    def text(self, value: str) -> str:
        if self.string is None:
            return json.dumps(value, ensure_ascii=False)
        if self.string_end in value:
            raise InvalidConstraint(
                f"{value!r:.80} cannot be written: {self.string_end} ends a string in this "
                "model's tool calls"
            )
        return value.join(self.string)

    def name(self, name: str) -> str:
        """Spell a key with the separator that follows it, unless that is JSON's colon."""
        if self.key is None:
            return JSON.text(name)
        needs_quotes = not self.key[0] and not _BARE_KEY.fullmatch(name)
        return (self.inside.text(name) if needs_quotes else name).join(self.key)


JSON = Notation()
