"""The named character classes of regex syntax, and which letters differ only in case."""

import re
from array import array
from functools import cache, lru_cache
from typing import Literal, TypeAlias

from grammar_cache.compiler.regular.expressions import Chars, chars, one_of, other_than

Alphabet: TypeAlias = Literal["ascii", "javascript", "unicode"]

DIGIT = chars([(0x30, 0x39)])
WORD = chars([(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)])
_JAVASCRIPT_SPACE = chars(
    [*one_of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff").ranges, (0x2000, 0x200A)]
)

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


@cache
def by_letter(letter: str, alphabet: Alphabet) -> Chars:
    r"""Return the members of `\d`, `\w`, `\s` or one of their capitals."""
    if letter.isupper():
        return other_than(by_letter(letter.lower(), alphabet))
    if alphabet == "unicode":
        runs = re.finditer(rf"\{letter}+", every_character())
        return chars((run.start(), run.end() - 1) for run in runs)
    space = _JAVASCRIPT_SPACE if alphabet == "javascript" else POSIX["space"]
    return {"d": DIGIT, "w": WORD, "s": space}[letter]


@lru_cache(maxsize=256)
def unicode_property(name: str) -> Chars | None:
    r"""Return the members of `\p{name}`, or None if there is no such property."""
    import regex  # type: ignore[import-untyped]

    if not re.fullmatch(r"[\w=]+", name):
        return None
    try:
        runs = regex.finditer(rf"\p{{{name}}}+", every_character())
    except regex.error:
        return None
    return chars((run.start(), run.end() - 1) for run in runs)


@lru_cache(maxsize=1024)
def in_either_case(members: Chars, *, wide: bool, across: bool) -> Chars:
    """Add each letter's other cases. `wide` folds non-ASCII too; `across` pairs k with Kelvin."""
    if not members.ranges:
        return members
    spans = "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in members.ranges)
    twins = re.findall(f"(?ai)[{spans}]", cased_letters())
    if wide:
        twins += re.findall(f"(?i){'' if across else '(?![a-z])'}[{spans}]", cased_letters())
    return chars(members.ranges + one_of("".join(twins)).ranges)


@cache
def every_character() -> str:
    return array("I", range(0x110000)).tobytes().decode("utf-32", "surrogatepass")


@cache
def cased_letters() -> str:
    """Return the letters that have a case, which all lie in the first two planes."""
    return "".join(one for one in map(chr, range(0x20000)) if one.lower() != one.upper())
