"""A string shape as one regular language."""

from grammar_cache.regular import expressions as rx
from grammar_cache.schema import string_formats
from grammar_cache.schema.shapes import String


def language_of(shape: String) -> rx.Regular:
    if shape.values is not None:
        return rx.any_text_of(shape.values)
    language = rx.both(shape.language, *map(string_formats.language, shape.formats))
    return with_length(language, shape.least, shape.most)


def with_length(language: rx.Regular, least: int, most: int | None) -> rx.Regular:
    """An intersection only where nothing simpler does, since intersections mask slowly."""
    shortest, longest = rx.lengths(language)
    if shortest >= least and (most is None or (longest is not None and longest <= most)):
        return language
    parts = language.parts if isinstance(language, rx.Concat) else (language,)
    stretchy = [part for part in parts if len(set(rx.lengths(part))) > 1]
    match stretchy:
        case [rx.Repeat(rx.Chars() as body, low, high) as run]:
            fixed = shortest - low
            highs = [
                limit
                for limit in (high, None if most is None else most - fixed)
                if limit is not None
            ]
            fitted = rx.repeat(body, max(low, least - fixed), min(highs, default=None))
            return rx.concat(*(fitted if part is run else part for part in parts))
    return rx.both(language, rx.repeat(rx.ANY_CHAR, least, most))
