"""A string shape as one regular language."""

from msgspec.structs import replace

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import has_match
from grammar_cache.compiler.schema import string_formats
from grammar_cache.compiler.schema.intersection import lower
from grammar_cache.compiler.schema.shapes import Cases, String


def language_of(shape: String) -> rx.Regular:
    if shape.values is not None:
        return rx.any_text_of(shape.values)
    language = rx.both(shape.language, *map(string_formats.language, shape.formats))
    return with_length(language, shape.least, shape.most)


def with_patterns_prevailing(cases: Cases) -> Cases:
    """Drop the formats if no string can match both them and the patterns.

    A format is only an annotation, and here it is mostly a near miss, such as a time with no zone.
    """
    strings = [case.shape for case in cases if isinstance(case.shape, String)]
    if not strings or not all(map(_is_ruled_out_by_its_pattern, strings)):
        return cases
    return tuple(
        replace(case, shape=replace(case.shape, formats=frozenset()))
        if isinstance(case.shape, String)
        else case
        for case in cases
    )


def _is_ruled_out_by_its_pattern(shape: String) -> bool:
    has_both = bool(shape.formats) and shape.language != rx.ANYTHING
    return has_both and not has_match(language_of(shape))


def with_length(language: rx.Regular, least: int, most: int | None) -> rx.Regular:
    """Bound the length, and avoid an intersection where possible, since those mask slowly."""
    shortest, longest = rx.lengths(language)
    if shortest >= least and (most is None or (longest is not None and longest <= most)):
        return language
    parts = language.parts if isinstance(language, rx.Concat) else (language,)
    stretchy = [part for part in parts if len(set(rx.lengths(part))) > 1]
    match stretchy:
        case [rx.Repeat(rx.Chars() as body, low, high) as run]:
            fixed = shortest - low
            highest = lower(high, None if most is None else most - fixed)
            fitted = rx.repeat(body, max(low, least - fixed), highest)
            return rx.concat(*(fitted if part is run else part for part in parts))
    return rx.both(language, rx.repeat(rx.ANY_CHAR, least, most))
