"""Ways to write a JSON value, as the markups of tool calls have them."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from grammar_cache.artifact import JSON_MARK, RAW_MARK
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after
from grammar_cache.compiler.rules import strings
from grammar_cache.errors import InvalidConstraint

JSON_WORDS = ("null", "true", "false")
_NOT_IN_KEYS = '\n:=,(){}"<>'
_BARE_KEY = re.compile(f"[^{re.escape(_NOT_IN_KEYS)}]+")


class Notation(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """How the values at one depth are written. The defaults are JSON."""

    braces: tuple[str, str] = ("{", "}")
    comma: str | None = None
    key: tuple[str, str] | None = None
    """Around a name that is written raw."""
    string: tuple[str, str] | None = None
    """Around a string that is written raw, which ends where `string_end` first comes."""
    other: tuple[str, str] = ("", "")
    """Around a value that is no string."""
    words: tuple[str, str, str] = JSON_WORDS
    inner: Notation | None = None
    """Of the values in an object or an array, where it is another."""
    any_order: bool = False
    """Of an object's members, which only llguidance can hold."""

    def in_any_order(self) -> Notation:
        inner = self.inner and self.inner.in_any_order()
        return msgspec.structs.replace(self, inner=inner, any_order=True)

    @property
    def inside(self) -> Notation:
        return self.inner or self

    @property
    def string_end(self) -> str:
        """Its first character must not come again in it."""
        assert self.string is not None
        return self.string[1].strip("\n")

    @property
    def hides_types(self) -> bool:
        """Whether a string looks like any other value, so that only the schema tells which."""
        return self.string == self.other

    def markup(self) -> list[str]:
        own = [*self.braces, *(self.key or ()), *(self.string or ()), *self.other]
        return own + (self.inner.markup() if self.inner else [])

    def word(self, json_word: str) -> str:
        return self.words[JSON_WORDS.index(json_word)]

    def text(self, value: str) -> str:
        if self.string is None:
            return strings.literal(value)
        if self.string_end in value:
            raise InvalidConstraint(
                f"{value!r:.80} cannot be written: {self.string_end} ends a string in this "
                "model's tool calls"
            )
        return value.join(self.string)

    def texts(self, language: rx.Regular) -> rx.Regular:
        if self.string is None:
            return strings.quoted(language)
        opening, closing = map(rx.Text, self.string)
        # A model that leaves out the line break before the end must not be caught in the string.
        end = rx.Text(closing.text.lstrip("\n"))
        free = rx.concat(opening, _text_without(self.string_end), end)
        if language == rx.ANYTHING:
            return free
        exact = rx.concat(opening, language, closing)
        return rx.both(exact, free) if _may_hold(language, self.string_end[0]) else exact

    def marked(self, spelled: rx.Regular) -> tuple[str, rx.Regular]:
        """Strings as `texts` spells them, with the mark of a verbatim one after their opening."""
        opening, mark = (self.string[0], RAW_MARK) if self.string else ('"', JSON_MARK)
        for character in opening:
            spelled = after(spelled, ord(character))
        return opening + mark, spelled

    def name(self, name: str) -> str:
        """A key, with what parts it from its value unless that is JSON's colon."""
        if self.key is None:
            return strings.literal(name)
        needs_quotes = not self.key[0] and not _BARE_KEY.fullmatch(name)
        return (self.inside.text(name) if needs_quotes else name).join(self.key)

    def names(self, language: rx.Regular) -> rx.Regular:
        if self.key is None:
            return strings.quoted(language)
        opening, closing = map(rx.Text, self.key)
        bare = rx.repeat(rx.other_than(rx.one_of(_NOT_IN_KEYS)), 1)
        return rx.concat(opening, rx.both(language, bare), closing)


JSON = Notation()


def notations_of(tag: dict[str, Any]) -> dict[str, Notation]:
    """By the schema's pointer. Only the server's own tags have one, for the arguments of calls."""
    return dict.fromkeys(tag.get("notated", ()), msgspec.convert(tag.get("notation", {}), Notation))


def _text_without(marker: str) -> rx.Regular:
    """Spelled with no complement, so that both engines can hold it."""
    first = marker[0]
    run = rx.repeat(rx.other_than(rx.one_of(first)))
    matched = rx.any_text_of(marker[1:at] for at in range(1, len(marker)))
    astray = rx.either(
        *(
            rx.concat(rx.Text(marker[1:at]), rx.other_than(rx.one_of(first + marker[at])))
            for at in range(1, len(marker))
        )
    )
    false_start = rx.concat(rx.Text(first), rx.either(matched, rx.concat(astray, run)))
    return rx.concat(run, rx.repeat(false_start))


def _may_hold(language: rx.Regular, character: str) -> bool:
    match language:
        case rx.Text(text):
            return character in text
        case rx.Chars():
            return ord(character) in language
        case rx.Repeat(body, _, _):
            return _may_hold(body, character)
        case rx.Concat(parts) | rx.Either(parts):
            return any(_may_hold(part, character) for part in parts)
        case rx.Both(parts):
            return all(_may_hold(part, character) for part in parts)
    return True
