"""llama.cpp's GBNF, with the leniencies of xgrammar's EBNF that do not contradict it."""

import re
from functools import lru_cache

from msgspec.structs import replace

from grammar_cache.compiler.grammars.model import (
    ROOT,
    Part,
    Parts,
    ProductionBuilder,
    Productions,
    Unparsable,
    Unreadable,
)
from grammar_cache.compiler.grammars.tokens import read_tokens
from grammar_cache.compiler.regular import classes
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.vocabulary import Vocabulary

_PIECE = re.compile(
    r"""
      (?: \A | [\r\n] ) [ \t]* (?P<rule> [\w-]+ ) \s* ::=
    | (?P<blank> [ \t]+ | [\r\n] | \#[^\r\n]* )
    | " (?P<text> (?: [^"\\] | \\. )*+ ) "
    | \[ (?P<members> (?: [^\]\\] | \\. )*+ ) \]
    | (?P<name> [\w-]+ )
    | (?P<repeat> [*+?] | \{ \s* \d{1,18} \s* (?: , \s* \d{0,18} \s* )? \} )
    | (?P<tokens> !? < [^>\r\n]+ > )
    | (?P<mark> . )
    """,
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_MEMBER = re.compile(rf"(\\[dDsSwW])|({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_CONTROLS = dict(zip("tnrabfve0", "\t\n\r\a\b\f\v\x1b\0", strict=True))
_UNCLOSED = {'"': "a string", "[": "a character class", "<": "a token"}


def read_gbnf(text: str, vocabulary: Vocabulary) -> Productions:
    return _Reader(text, vocabulary).whole()


class _Reader:
    """The reader keeps its own stack, since generated grammars nest groups hundreds deep."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._text = text
        self._vocabulary = vocabulary
        self._builder = ProductionBuilder()
        self._builder.named(ROOT)
        self._root = self._builder.named("root")
        self._builder.define(ROOT, [(self._root,)])
        self._first_use: dict[str, int] = {}
        self._rule = ""
        self._open: list[list[list[Part]]] = []
        """The stack has the alternatives so far of the rule, and of each group open inside it."""
        self._opened_at: list[int] = []

    def whole(self) -> Productions:
        for piece in _PIECE.finditer(self._text):
            kind = str(piece.lastgroup)
            if kind == "rule":
                self._end_rule()
                self._rule, self._open = piece[kind], [[[]]]
            elif kind != "blank":
                try:
                    self._take(kind, piece[kind], piece.start())
                except Unreadable as error:
                    raise type(error)(str(error), piece.start()) from None
        self._end_rule()
        productions = self._builder.productions
        for name, at in self._first_use.items():
            if self._builder.named(name).rule not in productions:
                raise Unreadable(f"the rule `{name:.80}` is not defined", at)
        if self._root.rule not in productions:
            raise Unreadable("it has no rule named `root`")
        return productions

    def _end_rule(self) -> None:
        if self._opened_at:
            raise Unreadable("`(` is never closed", self._opened_at[-1])
        if self._open:
            self._builder.define(self._rule, self._close())

    def _close(self) -> list[Parts]:
        return list(map(tuple, self._open.pop()))

    def _take(self, kind: str, written: str, at: int) -> None:
        if not self._open:
            raise Unparsable("expected a rule's name and `::=`")
        parts = self._open[-1][-1]
        match kind, written:
            case "text", _:
                parts.append(rx.Text(_unescaped(written)))
            case "name", _:
                self._first_use.setdefault(written, at)
                parts.append(self._builder.named(written))
            case "members", _:
                parts.append(_class(written))
            case "repeat", _ if parts:
                parts.append(self._builder.repeat(parts.pop(), *_bounds(written)))
            case "repeat", _:
                raise Unreadable("there is nothing to repeat")
            case "tokens", _:
                tokens = read_tokens(written.removeprefix("!"), self._vocabulary)
                parts.append(replace(tokens, negated=tokens.negated != (written[0] == "!")))
            case _, ".":
                parts.append(rx.ANY_CHAR)
            case _, "|":
                self._open[-1].append([])
            case _, "(":
                self._open.append([[]])
                self._opened_at.append(at)
            case _, ")" if self._opened_at:
                self._opened_at.pop()
                group = self._builder.group(self._close())
                self._open[-1][-1].append(group)
            case _ if written in _UNCLOSED:
                raise Unreadable(f"{_UNCLOSED[written]} is never closed")
            case _:
                raise Unparsable(f"{written!r} is out of place")


def _bounds(written: str) -> tuple[int, int | None]:
    if written in rx.QUANTIFIERS:
        return rx.QUANTIFIERS[written]
    counts = written[1:-1].split(",")
    low, high = int(counts[0]), int(counts[-1]) if counts[-1].strip() else None
    if high is not None and high < low:
        raise Unreadable("the bounds of a repeat are out of order")
    return low, high


def _unescaped(written: str) -> str:
    if "\\" not in written:
        return written
    text = re.sub(_ESCAPE, lambda found: _character(found[0]), written)
    if re.search("[\ud800-\udfff]", text):
        raise Unreadable("a string has a surrogate, which is no character")
    return text


def _character(written: str) -> str:
    letter = written[-1]
    if len(written) > 2:
        if (point := int(written[2:], 16)) > 0x10FFFF:
            raise Unreadable(f"`{written}` is no character")
        return chr(point)
    if len(written) == 1 or not letter.isalnum():
        return letter
    if letter not in _CONTROLS:
        raise Unreadable(f"`{written}` is not an escape, or has too few digits")
    return _CONTROLS[letter]


@lru_cache(maxsize=1024)
def _class(written: str) -> rx.Chars:
    ranges: list[tuple[int, int]] = []
    for named, first, last in _MEMBER.findall(written.removeprefix("^")):
        if named:
            ranges += classes.by_letter(named[1], "ascii").ranges
        elif (low := ord(_character(first))) <= (high := ord(_character(last or first))):
            ranges.append((low, high))
        else:
            raise Unreadable(f"the range `{first}-{last}` is out of order")
    return rx.other_than(rx.chars(ranges)) if written.startswith("^") else rx.chars(ranges)
