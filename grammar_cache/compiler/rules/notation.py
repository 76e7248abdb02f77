"""The spellings of a language of strings or keys, in the notation of a tool call."""

from grammar_cache.artifact import JSON_MARK, RAW_MARK
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after
from grammar_cache.compiler.rules import strings
from grammar_cache.notation import NOT_IN_KEYS, Notation


def spell_strings(notation: Notation, language: rx.Regular) -> rx.Regular:
    if notation.string is None:
        return strings.quoted(language)
    start, end = map(rx.Text, notation.string)
    # A model that leaves out the line break before the end must not be caught in the string.
    free = rx.concat(start, _text_without(notation.string_end), rx.Text(end.text.lstrip("\n")))
    if language == rx.ANYTHING:
        return free
    exact = rx.concat(start, language, end)
    return rx.both(exact, free) if _may_contain(language, notation.string_end[0]) else exact


def mark_verbatim(notation: Notation, spelled: rx.Regular) -> tuple[str, rx.Regular]:
    """Put the mark of a verbatim string after the opening delimiter of `spelled`."""
    opening, mark = (notation.string[0], RAW_MARK) if notation.string else ('"', JSON_MARK)
    for character in opening:
        spelled = after(spelled, ord(character))
    return opening + mark, spelled


def spell_keys(notation: Notation, language: rx.Regular) -> rx.Regular:
    if notation.key is None:
        return strings.quoted(language)
    start, end = map(rx.Text, notation.key)
    bare = rx.repeat(rx.other_than(rx.one_of(NOT_IN_KEYS)), 1)
    return rx.concat(start, rx.both(language, bare), end)


def _text_without(marker: str) -> rx.Regular:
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


def _may_contain(language: rx.Regular, character: str) -> bool:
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
