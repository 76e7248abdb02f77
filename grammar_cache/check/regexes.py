"""A regex as Python's `re` reads it, with the spellings of Rust and JavaScript that it lacks.

`re` backtracks, and cannot say where else a match could end. So a regex is also read into an
expression, in which `re` still judges each character.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

from grammar_cache.check import expressions as ex
from grammar_cache.check import regex_characters as characters
from grammar_cache.check.expressions import QUANTIFIERS, Expression
from grammar_cache.check.regex_characters import ESCAPE, POSIX, Alphabet
from grammar_cache.errors import InvalidConstraint

_PIECES = rf"""
    (?P<comment>\(\?\#[^)]*\))
  | (?P<flags>\(\?(?P<on>[aimsux]*)(?:-(?P<off>[imsux]+))?(?P<scope>[:)]))
  | (?P<reference>\\k<\w+>|\(\?P=\w+\)|\\(?![0-3][0-7]{{2}})[1-9]\d?)
  | (?P<opening>\((?:\?(?:P?<\w+>|<?[=!]|>))?)
  | (?P<closing>\)) | (?P<bar>\|)
  | (?P<repeat>(?:[*+?]|\{{(?=COUNT)(?P<low>\d*)(?P<comma>,?)(?P<high>\d*)\}})(?P<mode>[?+]?))
  | (?P<anchor>[$^]|\\[AZzbB])
  | (?P<set_operation>\[(?:\\.|[^]\\])+?(?:&&|--)\[(?:\\.|[^]\\])+\]\])
  | (?P<set>\[\^?BRACKET(?:{POSIX}|\\.|[^]\\])*\])
  | (?P<single>{ESCAPE}|.)
"""
_PYTHON = _PIECES.replace("COUNT", r"[\d,]").replace("BRACKET", r"(?:\](?=.*\]))?")
_JAVASCRIPT = _PIECES.replace("COUNT", r",?\d").replace("BRACKET", "")
_VERBOSE_FILLER = re.compile(r"(?:[ \t-\r]|#.*)*")


@dataclass
class _Group:
    flags: frozenset[str]
    is_lookaround: bool = False
    options: list[list[Expression]] = field(default_factory=lambda: [[]])

    def expression(self) -> Expression:
        return ex.either(*(ex.series(*parts) for parts in self.options))


class Regex:
    def __init__(self, source: str, alphabet: Alphabet, *, anchored: bool = False) -> None:
        """With `anchored`, the expression sees the whole text, so it can enforce `^` and `$`."""
        self.has_assertion = False
        """If this is set, the expression omits an assertion and matches more than the regex."""
        self.is_lazy = False
        self._alphabet = alphabet
        self._anchored = anchored
        self.source = source
        self._spelled: list[str] = []
        self._groups = [_Group(frozenset())]
        try:
            self._read()
        except (re.error, ValueError, LookupError, OverflowError) as error:
            raise self._refusal(error) from None
        self.expression = self._groups[0].expression()

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        try:
            return re.compile("".join(self._spelled))
        except (re.error, OverflowError) as error:
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> InvalidConstraint:
        reason = getattr(error, "msg", error)
        return InvalidConstraint(f"answers cannot be checked against {self.source!r:.80}: {reason}")

    def _read(self) -> None:
        syntax = _JAVASCRIPT if self._alphabet == "javascript" else _PYTHON
        pieces, at = re.compile(syntax, re.VERBOSE | re.DOTALL | re.ASCII), 0
        while True:
            if "x" in self._groups[-1].flags and (filler := _VERBOSE_FILLER.match(self.source, at)):
                at = filler.end()
            if not (piece := pieces.match(self.source, at)):
                break
            self._spelled.append(self._take(piece))
            at = piece.end()
        if len(self._groups) > 1:
            raise re.error("a group is never closed")

    def _take(self, piece: re.Match[str]) -> str:
        """Add the piece to the expression, and return its spelling for `re`."""
        group, written = self._groups[-1], piece[0]
        parts = group.options[-1]
        match piece.lastgroup:
            case "comment":
                return ""
            case "flags":
                flags = group.flags - (set("au") if set("au") & set(piece["on"]) else set())
                flags = flags.union(piece["on"]).difference(piece["off"] or "")
                if piece["scope"] == ")":
                    group.flags = flags
                    return ""
                self._groups.append(_Group(flags))
                return "(?:"
            case "opening":
                self.has_assertion |= written[-1] in "=!" or written == "(?>"
                self._groups.append(_Group(group.flags, is_lookaround=written[-1] in "=!"))
                return re.sub(r"<(?=\w)", "P<", written.replace("?P", "?"))
            case "closing":
                if len(self._groups) == 1:
                    raise re.error("`)` closes no group")
                self._groups.pop()
                closed = ex.EMPTY if group.is_lookaround else group.expression()
                self._groups[-1].options[-1].append(closed)
            case "bar":
                group.options.append([])
            case "repeat":
                self._repeat(piece, group)
            case "reference":
                self.has_assertion = True
                parts.append(ex.ANY_TEXT)
                return f"(?P={written[3:-1]})" if written[1] == "k" else f"(?:{written})"
            case "anchor":
                return self._anchor(piece, group)
            case _:
                return self._character(piece, group)
        return written

    def _repeat(self, piece: re.Match[str], group: _Group) -> None:
        if not (parts := group.options[-1]):
            raise re.error("there is nothing to repeat")
        low, high = QUANTIFIERS.get(piece[0][0]) or (int(piece["low"] or 0), None)
        if piece["high"] or piece["comma"] == "":
            high = int(piece["high"] or low)
        parts[-1] = ex.Repeat(parts[-1], low, high)
        self.is_lazy |= piece["mode"] == "?"
        self.has_assertion |= piece["mode"] == "+"

    def _anchor(self, piece: re.Match[str], group: _Group) -> str:
        written, ending = piece[0], "$" if self._alphabet != "javascript" else r"\Z"
        if written in (r"\b", r"\B"):
            spelled = f"(?{'u' if self._alphabet_in(group) == 'unicode' else 'a'}:{written})"
        elif written in "^$" and "m" in group.flags:
            spelled = f"(?m:{written})"
        else:
            spelled = {"^": r"\A", "$": ending, r"\z": r"\Z"}.get(written, written)
        anchor = {r"\A": ex.START, r"\Z": ex.END}.get(spelled) if self._anchored else None
        # At either end of a whole match, these anchors are always true.
        is_redundant = not self._anchored and (
            (spelled == r"\A" and not any(self._spelled))
            or (spelled in ("$", r"\Z") and piece.end() == len(self.source))
        )
        self.has_assertion |= not (anchor or is_redundant)
        group.options[-1].append(anchor or ex.EMPTY)
        return "" if is_redundant else f"(?:{spelled})"

    def _character(self, piece: re.Match[str], group: _Group) -> str:
        written, alphabet, folds = piece[0], self._alphabet_in(group), "i" in group.flags
        if piece.lastgroup == "set_operation":
            spelled = f"[{characters.ranges_of(written)}]"
        elif piece.lastgroup == "set":
            spelled = characters.character_class(written, alphabet)
        elif written == ".":
            line_ends = r"\n\r\u2028\u2029" if self._alphabet == "javascript" else r"\n"
            spelled = "(?s:.)" if "s" in group.flags else f"[^{line_ends}]"
        elif written in "[\\":
            raise re.error(f"`{written}` is never closed")
        elif (literal := characters.character(written)) is not None and not folds:
            group.options[-1].append(ex.Text(literal))
            return re.escape(literal)
        else:
            spelled = f"[{characters.members(written, alphabet)}]"
            folds &= literal is not None or written[1] in "pP"
        if folds:
            spelled = f"(?{'a' * ('a' in group.flags)}i:{spelled})"
        group.options[-1].append(ex.Character(re.compile(spelled).match))
        return spelled

    def _alphabet_in(self, group: _Group) -> Alphabet:
        if "a" in group.flags:
            return "ascii"
        return "unicode" if "u" in group.flags and self._alphabet == "ascii" else self._alphabet
