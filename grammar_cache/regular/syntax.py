"""A parser for the regex syntax that people write: ECMA-262, with Python's and Rust's extras.

Neither engine's parser will do. The result must be a value that can be intersected, negated and
spelled inside a JSON string, and no library at hand gives that for ECMA-262.
"""

from __future__ import annotations

import re
from typing import Literal, NoReturn, TypeAlias

import msgspec

from grammar_cache.regular import classes
from grammar_cache.regular import expressions as rx
from grammar_cache.regular.expressions import Chars, Regular

_MAX_GROUP_DEPTH = 64
_MAX_COUNT = 1_000_000
_CONTROLS = {"n": 10, "r": 13, "t": 9, "f": 12, "v": 11, "a": 7, "b": 8, "0": 0}
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class RegexError(ValueError):
    pass


class Anchor(msgspec.Struct, frozen=True):
    side: Literal["start", "end"]


class Lookahead(msgspec.Struct, frozen=True):
    body: Syntax
    negative: bool


class Irregular(msgspec.Struct, frozen=True):
    """Something that no regular expression here holds, with a language that covers it."""

    name: str
    cover: Regular


class Group(msgspec.Struct, frozen=True):
    """Alternatives, each a sequence, with an assertion somewhere inside."""

    options: tuple[tuple[Syntax, ...], ...]
    low: int = 1
    high: int | None = 1


Special: TypeAlias = Anchor | Lookahead | Irregular | Group
Syntax: TypeAlias = Regular | Special


def parse(source: str) -> Syntax:
    return _Parser(source).whole()


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._flags: frozenset[str] = frozenset()

    def whole(self) -> Syntax:
        tree = self._alternatives(0)
        if self._at < len(self._source):
            self._fail("`)` closes no group", self._at)
        return tree

    def _fail(self, reason: str, at: int) -> NoReturn:
        raise RegexError(f"{reason} at column {at + 1}")

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = re.compile(pattern, re.DOTALL | re.ASCII).match(self._source, self._at)
        if found:
            self._at = found.end()
        return found

    def _alternatives(self, depth: int) -> Syntax:
        options: list[list[Syntax]] = [[]]
        while self._at < len(self._source) and self._source[self._at] != ")":
            if self._take(r"\|"):
                options.append([])
            else:
                options[-1].append(self._repeated(self._atom(depth)))
        plain = [[part for part in parts if not isinstance(part, Special)] for parts in options]
        if list(map(len, plain)) == list(map(len, options)):
            return rx.either(*(rx.concat(*parts) for parts in plain))
        return Group(tuple(map(tuple, options)))

    def _repeated(self, atom: Syntax) -> Syntax:
        start = self._at
        found = self._take(r"(?:([*+?])|\{(?=,?\d)(\d{0,9})(,?)(\d{0,9})\})([?+]?)")
        if not found:
            return atom
        sign, least, comma, most, mode = found.groups()
        low, high = _BOUNDS.get(sign) or (int(least or 0), int(most) if most else None)
        if not sign and not comma:
            high = low
        if high is not None and high < low:
            self._fail("the bounds of a repeat are out of order", start)
        if max(low, high or 0) > _MAX_COUNT:
            self._fail(f"a repeat counts past {_MAX_COUNT}", start)
        repeated = (
            Group(((atom,),), low, high)
            if isinstance(atom, Special)
            else rx.repeat(atom, low, high)
        )
        if mode == "+":
            return Group(((repeated, Irregular("a possessive repeat", rx.EMPTY)),))
        return repeated

    def _atom(self, depth: int) -> Syntax:
        start = self._at
        if self._take(r"\^|\\A"):
            return Anchor("start")
        if self._take(r"\$|\\[zZ]"):
            return Anchor("end")
        if self._take(r"\\[bB<>]"):
            return Irregular("a word boundary", rx.EMPTY)
        if self._take(r"\\[1-9]\d*|\\k<\w+>|\(\?P=\w+\)"):
            return Irregular("a backreference", rx.ANYTHING)
        if self._take(r"[*+?]|\{\d+,?\d*\}"):
            self._fail("there is nothing to repeat", start)
        if self._take(r"\("):
            return self._group(depth + 1, start)
        if self._take(r"\."):
            return rx.ANY_CHAR if "s" in self._flags else classes.DOT
        if self._take(r"\["):
            return self._class(start)
        member = self._member()
        members = self._folded(
            member if isinstance(member, Chars) else rx.chars([(member, member)])
        )
        if isinstance(member, int) and members.ranges == ((member, member),):
            return rx.Text(chr(member))
        return members

    def _group(self, depth: int, start: int) -> Syntax:
        if depth > _MAX_GROUP_DEPTH:
            self._fail(f"groups nest more than {_MAX_GROUP_DEPTH} deep", start)
        outer_flags, kind = self._flags, ""
        if flags := self._take(r"\?([isu]*)(?:-([isu]+))?([:)])"):
            self._flags = self._flags.union(flags[1]).difference(flags[2] or "")
            if flags[3] == ")":
                return rx.EMPTY
        elif opening := self._take(r"\?(<?[=!]|>|P?<\w+>)"):
            kind = opening[1]
        elif self._take(r"\?"):
            self._fail("this kind of group or flag is not supported", start)
        body = self._alternatives(depth)
        if not self._take(r"\)"):
            self._fail("`(` is never closed", start)
        self._flags = outer_flags
        if kind in ("=", "!"):
            return Lookahead(body, negative=kind == "!")
        if kind in ("<=", "<!"):
            return Irregular("a lookbehind", rx.EMPTY)
        if kind == ">":
            return Group(((body, Irregular("an atomic group", rx.EMPTY)),))
        return body

    def _class(self, start: int) -> Chars:
        negated = self._take(r"\^")
        ranges: list[tuple[int, int]] = []
        # `[]` and `[^]` are whole classes in ECMA-262; elsewhere that `]` is a member.
        if self._take(r"\](?=[^\[]*\])"):
            ranges.append((0x5D, 0x5D))
        while not self._take(r"\]"):
            if self._at == len(self._source):
                self._fail("`[` is never closed", start)
            if posix := self._take(rf"\[:({'|'.join(classes.POSIX)}):\]"):
                ranges += classes.POSIX[posix[1]].ranges
            else:
                ranges += self._class_range()
        members = self._folded(rx.chars(ranges))
        return rx.other_than(members) if negated else members

    def _class_range(self) -> rx.Ranges:
        start = self._at
        low = self._member()
        if isinstance(low, Chars):
            return low.ranges
        if not self._take(r"-(?=[^\]])"):
            return ((low, low),)
        high = self._member()
        if isinstance(high, Chars):
            return ((low, low), (0x2D, 0x2D), *high.ranges)
        if high < low:
            self._fail("the ends of a range are out of order", start)
        return ((low, high),)

    def _member(self) -> int | Chars:
        """One character, or a named class."""
        start = self._at
        if pair := self._take(r"(?i)\\u(d[89ab][\da-f]{2})\\u(d[c-f][\da-f]{2})"):
            return ord(bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"))
        hexadecimal = r"\\(?:[ux]\{(H{1,6})\}|x(H{2})|u(H{4})|U(H{8}))".replace("H", r"[\da-fA-F]")
        if code := self._take(hexadecimal):
            point = int("".join(code.groups("")), 16)
            return point if point <= 0x10FFFF else self._fail("no such character", start)
        if control := self._take(r"\\c([a-zA-Z])"):
            return ord(control[1]) % 32
        if named := self._take(r"\\([pP])(?:\{([^}]*)\}|(\w))"):
            members = classes.unicode_property(named[2] or named[3] or "")
            if members is None:
                self._fail("no such Unicode property", start)
            return members if named[1] == "p" else rx.other_than(members)
        found = self._take(r"\\(.)|([^\\])") or self._fail("`\\` ends the pattern", start)
        letter = found[1]
        if letter is None or not (letter.isascii() and letter.isalnum()):
            return ord(letter or found[2])
        if letter in classes.BY_LETTER:
            return classes.BY_LETTER[letter]
        if letter not in _CONTROLS:
            self._fail(f"`\\{letter}` is not an escape", start)
        return _CONTROLS[letter]

    def _folded(self, members: Chars) -> Chars:
        return classes.in_either_case(members) if "i" in self._flags else members
