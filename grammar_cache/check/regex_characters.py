"""The escapes and classes of a regex, spelled for Python's `re`."""

import re
import unicodedata
from array import array
from functools import cache, lru_cache
from typing import Literal, TypeAlias

import regex  # type: ignore[import-untyped]

# The alphabet decides what `\d`, `\w` and `\s` match. JavaScript's also selects its syntax.
Alphabet: TypeAlias = Literal["ascii", "unicode", "rust", "javascript"]

ESCAPE = (
    r"\\(?:[ux]\{H+\}|u[dD][89abAB]HH\\u[dD][c-fC-F]HH|uH{4}|xHH|UH{8}|N\{[^}]*\}|c[a-zA-Z]"
    r"|[pP](?:\{[^}]*\}|[A-Z])|[0-3][0-7]{2}|0[0-7]?|.)"
).replace("H", "[0-9a-fA-F]")
POSIX = (
    r"\[:\^?(?:alnum|alpha|ascii|blank|cntrl|x?digit|graph|lower|print|punct|space|upper|word):\]"
)

_MEMBER = rf"{POSIX}|\\[0-7]{{1,2}}(?![0-7])|{ESCAPE}|."
_RANGE = re.compile(rf"({_MEMBER})(?:-({_MEMBER}))?", re.DOTALL)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_ASCII_SETS = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t-\r "}
_JAVASCRIPT_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_OPPOSITES = {
    "0-9": r"\0-/:-\U0010ffff",
    "0-9A-Za-z_": r"\0-/:-@\[-\^`{-\U0010ffff",
    r"\t-\r ": r"\0-\x08\x0e-\x1f!-\U0010ffff",
}


def character(written: str) -> str | None:
    """Return the character that a literal or an escape stands for, or None if it names a set."""
    if len(written) == 1:
        return written
    letter, rest = written[1], written[2:]
    if letter in "dDwWsS" or (letter in "pP:" and rest):
        return None
    if letter in "01234567":
        return chr(int(written[1:], 8))
    if not rest:
        return _CONTROLS.get(letter, letter)
    if letter == "c":
        return chr(ord(rest) % 32)
    if letter == "N":
        return unicodedata.lookup(rest[1:-1])
    if "\\u" in rest:
        return bytes.fromhex(rest.replace("\\u", "")).decode("utf-16-be")
    return chr(int(rest.strip("{}"), 16))


def members(written: str, alphabet: Alphabet) -> str:
    """Spell a character or a named set for use inside a class."""
    if (one := character(written)) is not None:
        return re.escape(one)
    letter = written[1]
    if letter == ":":
        name = written[2:-2]
        return ranges_of(rf"[{'^' * name.startswith('^')}[[:{name.lstrip('^')}:]&&\p{{ASCII}}]]")
    if letter in "pP" or alphabet == "rust":
        return ranges_of(written)
    if alphabet == "unicode":
        return written
    listed = _ASCII_SETS[letter.lower()]
    if alphabet == "javascript" and letter in "sS":
        listed = _JAVASCRIPT_SPACE
    return listed if letter.islower() else _OPPOSITES.get(listed) or ranges_of(f"[^{listed}]")


def character_class(written: str, alphabet: Alphabet) -> str:
    negated = written.startswith("[^")
    spelled = ""
    for first, last in _RANGE.findall(written[1 + negated : -1]):
        # Beside a set, as in `[\w-.]`, a dash is a member.
        is_range = last and None not in (character(first), character(last))
        ends = (members(end, alphabet) for end in (first, last) if end)
        spelled += ("-" if is_range else r"\-").join(ends)
    if not spelled:
        return r"[\s\S]" if negated else r"[^\s\S]"
    return f"[{'^' * negated}{spelled}]"


@lru_cache(maxsize=256)
def ranges_of(one_character: str) -> str:
    """Spell as ranges a set that `re` cannot name, such as a Unicode property."""
    try:
        runs = regex.finditer(f"{one_character}+", _every_character(), flags=regex.V1)
    except regex.error as error:
        raise re.error(str(error)) from None
    return "".join(f"\\U{run.start():08x}-\\U{run.end() - 1:08x}" for run in runs)


@cache
def _every_character() -> str:
    return array("I", range(0x110000)).tobytes().decode("utf-32", "surrogatepass")
