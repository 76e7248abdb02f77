"""The named character classes of regex syntax, as ECMA-262 defines them."""

import re
from functools import cache, lru_cache

from grammar_cache.regular.expressions import Chars, chars, one_of, other_than

DIGIT = chars([(0x30, 0x39)])
WORD = chars([(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)])
SPACE = chars(
    [*one_of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff").ranges, (0x2000, 0x200A)]
)
DOT = other_than(one_of("\n\r\u2028\u2029"))

BY_LETTER = {"d": DIGIT, "w": WORD, "s": SPACE}
BY_LETTER |= {letter.upper(): other_than(members) for letter, members in BY_LETTER.items()}

POSIX = {
    "alnum": chars([(0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A)]),
    "alpha": chars([(0x41, 0x5A), (0x61, 0x7A)]),
    "ascii": chars([(0, 0x7F)]),
    "blank": one_of(" \t"),
    "cntrl": chars([(0, 0x1F), (0x7F, 0x7F)]),
    "digit": DIGIT,
    "graph": chars([(0x21, 0x7E)]),
    "lower": chars([(0x61, 0x7A)]),
    "print": chars([(0x20, 0x7E)]),
    "punct": chars([(0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E)]),
    "space": one_of(" \t\n\v\f\r"),
    "upper": chars([(0x41, 0x5A)]),
    "word": WORD,
    "xdigit": chars([(0x30, 0x39), (0x41, 0x46), (0x61, 0x66)]),
}


@lru_cache(maxsize=256)
def unicode_property(name: str) -> Chars | None:
    """The members of `\\p{name}`, or None if there is no such property."""
    import regex  # type: ignore[import-untyped]

    if not re.fullmatch(r"[\w=]+", name):
        return None
    try:
        runs = regex.finditer(rf"\p{{{name}}}+", _every_character())
    except regex.error:
        return None
    return chars((run.start(), run.end() - 1) for run in runs)


def in_either_case(members: Chars) -> Chars:
    twins = ((twin, twin) for point, twin in _case_pairs() if point in members)
    return chars([*members.ranges, *twins])


@cache
def _every_character() -> str:
    return "".join(map(chr, range(0x110000)))


@cache
def _case_pairs() -> list[tuple[int, int]]:
    pairs = ((chr(point), chr(point).swapcase()) for point in range(0x2000))
    return [
        (ord(one), ord(other)) for one, other in pairs if one != other and other.swapcase() == one
    ]
