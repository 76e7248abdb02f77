"""The spellings of a language of strings, in JSON or in the notation of a tool call."""

from functools import lru_cache

from grammar_cache.artifact import JSON_MARK, RAW_MARK
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after
from grammar_cache.compiler.regular.expressions import Regular
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.notation import JSON, NOT_IN_KEYS, Notation

_QUOTE = rx.Text('"')
_MUST_ESCAPE = rx.chars([(0, 0x1F), *rx.one_of('"\\').ranges])
# Surrogates come only in pairs, each pair one character.
_ANY_ESCAPE = whole_match(
    r'\\(?:["\\/bfnrt]|u(?:[0-9a-cefA-CEF]HHH|[dD](?:[0-7]HH|[89abAB]HH\\u[dD][c-fC-F]HH)))'.replace(
        "H", "[0-9a-fA-F]"
    )
).expression


def spell_strings(notation: Notation, language: Regular) -> Regular:
    if notation.string is None:
        return _quoted(language)
    start, end = map(rx.Text, notation.string)
    # A model that leaves out the line break before the end must not be caught in the string.
    free = rx.concat(start, _text_without(notation.string_end), rx.Text(end.text.lstrip("\n")))
    if language == rx.ANYTHING:
        return free
    exact = rx.concat(start, language, end)
    return rx.both(exact, free) if _may_contain(language, notation.string_end[0]) else exact


def mark_verbatim(notation: Notation, spelled: Regular) -> tuple[str, Regular]:
    """Put the mark of a verbatim string after the opening delimiter of `spelled`."""
    opening, mark = (notation.string[0], RAW_MARK) if notation.string else ('"', JSON_MARK)
    for character in opening:
        spelled = after(spelled, ord(character))
    return opening + mark, spelled


def spell_keys(notation: Notation, language: Regular) -> Regular:
    if notation.key is None:
        return _quoted(language)
    start, end = map(rx.Text, notation.key)
    bare = rx.repeat(rx.other_than(rx.one_of(NOT_IN_KEYS)), 1)
    return rx.concat(start, rx.both(language, bare), end)


@lru_cache(maxsize=1024)
def _quoted(language: Regular) -> Regular:
    """Allow any escape in free text. Other text has one spelling, so that complements are exact."""
    match language:
        case rx.Repeat(rx.ANY_CHAR, low, high):
            character = rx.either(rx.other_than(_MUST_ESCAPE), _ANY_ESCAPE)
            return rx.concat(_QUOTE, rx.repeat(character, low, high), _QUOTE)
        case rx.Both() | rx.Not():
            # With the quotes inside each part, llguidance masks whole classes of tokens at once.
            parts = language.parts if isinstance(language, rx.Both) else {language}
            wanted = [part for part in parts if not isinstance(part, rx.Not)] or [rx.ANYTHING]
            unwanted = [part.body for part in parts if isinstance(part, rx.Not)]
            return rx.both(
                *(rx.concat(_QUOTE, escaped(part), _QUOTE) for part in wanted),
                *(rx.Not(rx.concat(_QUOTE, escaped(part), _QUOTE)) for part in unwanted),
            )
    return rx.concat(_QUOTE, escaped(language), _QUOTE)


def escaped(language: Regular) -> Regular:
    match language:
        case rx.Text(text):
            return rx.Text(JSON.text(text)[1:-1])
        case rx.Chars():
            return _escaped_class(language)
        case rx.Concat(parts):
            return rx.concat(*map(escaped, parts))
        case rx.Either(parts):
            return rx.either(*map(escaped, parts))
        case rx.Both(parts):
            return rx.both(*map(escaped, parts))
        case rx.Repeat(body, low, high):
            return rx.repeat(escaped(body), low, high)
        case rx.Not(body):
            return rx.both(escaped(rx.ANYTHING), rx.Not(escaped(body)))


@lru_cache(maxsize=1024)
def _escaped_class(members: rx.Chars) -> Regular:
    last_letters: dict[str, str] = {}
    for low, high in _MUST_ESCAPE.ranges:
        for point in range(low, high + 1):
            if point in members:
                escape = JSON.text(chr(point))[2:-1]
                last_letters[escape[:-1]] = last_letters.get(escape[:-1], "") + escape[-1]
    escapes = (rx.concat(rx.Text(start), rx.one_of(last)) for start, last in last_letters.items())
    return rx.either(
        rx.without(members, _MUST_ESCAPE), rx.concat(rx.Text("\\"), rx.either(*escapes))
    )


def _text_without(marker: str) -> Regular:
    """Match text without the marker. It uses no complement, which xgrammar lacks."""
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


def _may_contain(language: Regular, character: str) -> bool:
    match language:
        case rx.Text(text):
            return character in text
        case rx.Chars():
            return ord(character) in language
        case rx.Repeat(body, _, _):
            return _may_contain(body, character)
        case rx.Concat(parts) | rx.Either(parts):
            return any(_may_contain(part, character) for part in parts)
        case rx.Both(parts):
            return all(_may_contain(part, character) for part in parts)
    return True
