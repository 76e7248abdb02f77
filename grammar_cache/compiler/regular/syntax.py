"""The regex syntax that JavaScript and Python share. `dialects` has what differs between them.

Neither engine's parser will do. The result must be a value that can be intersected, negated and
spelled inside a JSON string, and no library at hand gives that for ECMA-262.
"""

import re
from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar, NoReturn

from grammar_cache.compiler.regular import classes, surrogates, tree
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Chars
from grammar_cache.compiler.regular.tree import Irregular, Syntax

_MAX_GROUP_DEPTH = 64
_MAX_COUNT = 1_000_000
_CONTROLS = {"n": 10, "r": 13, "t": 9, "f": 12, "v": 11, "a": 7, "b": 8}
_HEXADECIMAL = r"\\(?:[ux]\{0*(H{1,6})\}|x(H{2})|u(H{4})|U(H{8}))".replace("H", r"[\da-fA-F]")
_POSIX = rf"\[:(\^?)({'|'.join(classes.POSIX)}):\]"

NAME = r"[^\x00-#%-/:-@\[\]^`{-\x7f]+"
BACKREFERENCE = Irregular("a backreference", rx.ANYTHING)
_ATOMIC = Irregular("an atomic group", rx.EMPTY)
_POSSESSIVE = "a possessive repeat of a group"


class RegexError(ValueError):
    def __init__(self, reason: str, at: int) -> None:
        super().__init__(reason)
        self.at = at


class RegexParser(ABC):
    """The parser also accepts Rust's and PCRE's spellings where the dialect has no use for them."""

    COUNT: ClassVar[str]
    """This matches a counted repeat, with groups for the minimum, the comma and the maximum."""
    LINE_ENDS: ClassVar[Chars]
    DOLLAR: ClassVar[Syntax]
    CHECKS_NAMES: ClassVar[bool] = False

    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._flags: frozenset[str] = frozenset()
        self._has_halves = False
        self._names: set[str] = set()
        self.irregular_at: dict[str, int] = {}
        """This maps the name of each non-regular construct to its first position."""

    def whole(self) -> Syntax:
        parsed = self._alternatives(0)
        if self._at < len(self._source):
            self._fail("`)` closes no group", self._at)
        return surrogates.paired(parsed) if self._has_halves else parsed

    @abstractmethod
    def _alphabet(self) -> classes.Alphabet: ...

    @abstractmethod
    def _takes_backreference(self) -> bool: ...

    @abstractmethod
    def _takes_bracket_as_member(self) -> bool:
        """Return whether the next character is a `]` that opens the class as a member."""

    @abstractmethod
    def _own_escape(self, in_class: bool) -> int:
        """Read an escape that only this dialect has, and return its code point."""

    def _fail(self, reason: str, at: int) -> NoReturn:
        raise RegexError(reason, at)

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = _compiled(pattern).match(self._source, self._at)
        if found:
            self._at = found.end()
        return found

    def _skip_comments(self) -> None:
        self._take(r"(?:\s|#[^\n]*|\(\?#[^)]*\))*" if "x" in self._flags else r"(?:\(\?#[^)]*\))*")

    def _alternatives(self, depth: int) -> Syntax:
        options: list[list[Syntax]] = [[]]
        while True:
            self._skip_comments()
            if self._source[self._at : self._at + 1] in ("", ")"):
                return tree.group(*options)
            if self._take(r"\|"):
                options.append([])
            elif "i" not in self._flags and (word := self._take(r"\w+(?=\w)")):
                options[-1].append(rx.Text(word[0]))
            else:
                options[-1].append(self._repeated(self._atom(depth)))

    def _repeated(self, atom: Syntax) -> Syntax:
        self._skip_comments()
        start = self._at
        found = self._take(rf"(?:([*+?])|{self.COUNT})([?+]?)")
        if not found:
            return atom
        sign, least, comma, most, mode = found.groups()
        if not sign and max(float(least or 0), float(most or 0)) > _MAX_COUNT:
            self._fail(f"a repeat counts past {_MAX_COUNT}", start)
        counted = int(float(least or 0)), int(float(most)) if most else None
        low, high = rx.QUANTIFIERS.get(sign, counted)
        if not sign and not comma:
            high = low
        if high is not None and high < low:
            self._fail("the bounds of a repeat are out of order", start)
        if mode == "+":
            self.irregular_at.setdefault(_POSSESSIVE, start)
            return _possessive(atom, low, high)
        return tree.repeated(atom, low, high)

    def _atom(self, depth: int) -> Syntax:
        start = self._at
        if found := self._take(r"[$^]|\\[AzZbB]"):
            return self._assertion(found[0][-1])
        if self._take(rf"\(\?P={NAME}\)") or self._takes_backreference():
            self.irregular_at.setdefault(BACKREFERENCE.name, start)
            return BACKREFERENCE
        if self._take(rf"[*+?]|{self.COUNT}"):
            self._fail("there is nothing to repeat", start)
        if self._take(r"\("):
            return self._group(depth + 1, start)
        if self._take(r"\."):
            return rx.ANY_CHAR if "s" in self._flags else rx.other_than(self.LINE_ENDS)
        if self._take(r"\["):
            return self._class(start)
        member = self._member(in_class=False)
        if isinstance(member, Chars):
            return member
        members = self._members([(member, member)], [], negated=False)
        is_literal = members.ranges == ((member, member),) and not surrogates.is_half(member)
        return rx.Text(chr(member)) if is_literal else members

    def _assertion(self, sign: str) -> Syntax:
        if sign in "bB":
            return tree.word_boundary(
                classes.by_letter("w", self._alphabet()), negative=sign == "B"
            )
        if sign in "^$" and "m" in self._flags:
            return tree.Neighbour(sign == "^", self.LINE_ENDS, or_none=True)
        return self.DOLLAR if sign == "$" else tree.START if sign in "^A" else tree.END

    def _group(self, depth: int, start: int) -> Syntax:
        if depth > _MAX_GROUP_DEPTH:
            self._fail(f"groups nest more than {_MAX_GROUP_DEPTH} deep", start)
        outer_flags, kind = self._flags, ""
        # Rust's `U` makes repeats lazy, which changes no language.
        if flags := self._take(r"\?([aimsuxU]*)(?:-([imsuxU]+))?([:)])"):
            replaced = "au" if {*flags[1]} & {*"au"} else ""
            self._flags = (self._flags - {*replaced} | {*flags[1]}) - {*(flags[2] or "")}
            if flags[3] == ")":
                return rx.EMPTY
        elif opening := self._take(rf"\?(?:(<?[=!]|>)|P?<({NAME})>)"):
            kind = opening[1] or ""
            if name := opening[2]:
                if self.CHECKS_NAMES and (name in self._names or not name.isidentifier()):
                    self._fail("a group's name must be a new identifier", opening.start(2))
                self._names.add(name)
        elif self._take(r"\?"):
            self._fail("this kind of group or flag is not supported", start)
        body = self._alternatives(depth)
        if not self._take(r"\)"):
            self._fail("`(` is never closed", start)
        self._flags = outer_flags
        if kind == ">":
            self.irregular_at.setdefault(_ATOMIC.name, start)
            return tree.group([body, _ATOMIC])
        return tree.look(body, behind="<" in kind, negative="!" in kind) if kind else body

    def _class(self, start: int) -> Chars:
        negated = bool(self._take(r"\^"))
        spelled: list[tuple[int, int]] = []
        named: list[Chars] = []
        is_bracket = self._takes_bracket_as_member()
        while is_bracket or not self._take(r"\]"):
            is_bracket = False
            if self._at == len(self._source):
                self._fail("`[` is never closed", start)
            for item in self._class_items():
                if isinstance(item, Chars):
                    named.append(item)
                else:
                    spelled.append(item)
        return self._members(spelled, named, negated=negated)

    def _class_items(self) -> list[Chars | tuple[int, int]]:
        start = self._at
        if posix := self._take(_POSIX):
            members = self._folded(classes.POSIX[posix[2]])
            return [rx.other_than(members) if posix[1] else members]
        ends = [self._member(in_class=True)]
        if self._take(rf"-(?!\]|\Z|{_POSIX})"):
            match ends[0], self._member(in_class=True):
                case int(low), int(high) if low <= high:
                    return [(low, high)]
                case int(), int():
                    self._fail("the ends of a range are out of order", start)
                case _, other:
                    ends += [ord("-"), other]
        return [end if isinstance(end, Chars) else (end, end) for end in ends]

    def _members(
        self, spelled: list[tuple[int, int]], named: list[Chars], *, negated: bool
    ) -> Chars:
        members = rx.union([self._folded(rx.chars(spelled)), *named])
        members = rx.other_than(members) if negated else members
        if halves := tuple(span for span in spelled if any(map(surrogates.is_half, span))):
            self._has_halves = True
            return surrogates.with_halves(members, halves, negated=negated)
        return members

    def _member(self, *, in_class: bool) -> int | Chars:
        """Read one character or a named class."""
        start = self._at
        if plain := self._take(r"[^\\]"):
            return ord(plain[0])
        if pair := self._take(r"\\u((?i:d[89ab][\da-f]{2}))\\u((?i:d[c-f][\da-f]{2}))"):
            return ord(bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"))
        if code := self._take(_HEXADECIMAL):
            point = int("".join(code.groups("")), 16)
            return point if point <= 0x10FFFF else self._fail("no such character", start)
        if control := self._take(r"\\c([a-zA-Z])"):
            return ord(control[1]) % 32
        if named := self._take(r"\\([pP])(?:\{([^}]*)\}|([CLMNPSZ]))"):
            members = classes.unicode_property(named[2] or named[3] or "")
            members = self._folded(members or self._fail("no such Unicode property", start))
            return members if named[1] == "p" else rx.other_than(members)
        if named := self._take(r"\\([dDsSwW])"):
            return classes.by_letter(named[1], self._alphabet())
        if control := self._take(r"\\([nrtfvab])"):
            return _CONTROLS[control[1]]
        if sign := self._take(r"\\([^a-zA-Z\d])"):
            return ord(sign[1])
        if self._take(r"\\\Z"):
            self._fail("`\\` ends the pattern", start)
        return self._own_escape(in_class)

    def _folded(self, members: Chars) -> Chars:
        if "i" not in self._flags:
            return members
        is_unicode = self._alphabet() == "unicode"
        return classes.in_either_case(members, wide="a" not in self._flags, across=is_unicode)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL | re.ASCII)


def _possessive(atom: Syntax, low: int, high: int | None) -> Syntax:
    """Lower a possessive repeat. One of single characters ends only where it cannot continue."""
    if isinstance(atom, tree.Special) or rx.lengths(atom) != (1, 1):
        inexact = Irregular(_POSSESSIVE, rx.EMPTY)
        return tree.group([tree.repeated(atom, low, high), inexact])
    stopped = [rx.repeat(atom, low, high), tree.look(atom, behind=False, negative=True)]
    return tree.group(stopped, [rx.NOTHING if high is None else rx.repeat(atom, high, high)])
