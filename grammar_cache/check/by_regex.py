"""The uses of a regex: on a whole answer, on a part, as a terminal, and as a `pattern`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

import regress

from grammar_cache.check import expressions as ex
from grammar_cache.check.expressions import Expression, Scanner
from grammar_cache.check.recognizer import ExpressionValidator
from grammar_cache.check.regex_characters import POSIX
from grammar_cache.check.regexes import Regex
from grammar_cache.check.verdicts import Violation
from grammar_cache.errors import InvalidConstraint

# Past this many steps the recognizer runs first. It is slower per character but never backtracks.
_MAX_BACKTRACKING_STEPS = 10**7
# JavaScript would take these for plain letters, which no author means.
_BORROWED = re.compile(rf"\\[AZzaU]|\\x\{{|\\[pP][A-Z]|\{{,\d+\}}|{POSIX}")
_NEEDS_UNICODE = re.compile(r"\\[pPu]\{")
_SURROGATE = re.compile(r"\\ud[89a-f][\da-f]{2}", re.IGNORECASE)


class RegexValidator:
    def __init__(self, source: str) -> None:
        self._regex = Regex(source, "ascii")
        self._compiled = self._regex.compiled
        self._by_expression = ExpressionValidator(self._regex.expression)

    def violation(self, text: str) -> Violation | None:
        could_stall = _could_stall(self._regex.source, text, searches=False)
        if could_stall or not self._compiled.fullmatch(text):
            if violation := self._by_expression.violation(text):
                return violation
            is_settled = could_stall and not self._regex.has_assertion
            if not (is_settled or self._compiled.fullmatch(text)):
                return Violation("", "the text does not match the regex")
        return None


def part(source: str) -> Expression:
    """Return an expression for any substring that the regex matches in full."""
    regex = Regex(source, "ascii")
    if not regex.has_assertion:
        return regex.expression
    compiled = regex.compiled
    return ex.Delegated(
        lambda scanner, start: scanner.ends(regex.expression, start, len(scanner.text)),
        lambda text, start, end: compiled.fullmatch(text[start:end]),
    )


def first_match(regex: Regex) -> Expression:
    """Match as Lark matches a terminal: where `re` ends it, or would end it in a shorter text."""
    compiled = regex.compiled
    # Lark refuses a terminal that can be empty. Read lazily, `/.*?/` could be nothing else.
    if not regex.has_assertion and compiled.fullmatch(""):
        return regex.expression

    def ends(scanner: Scanner, start: int) -> Iterable[int]:
        found = compiled.match(scanner.text, start)
        return scanner.ends(regex.expression, start, found.end()) if found else ()

    def confirms(text: str, start: int, end: int) -> bool:
        if (found := compiled.match(text, start)) and found.end() == end:
            return True
        found = compiled.match(text[start:end])
        return found is not None and start + found.end() == end

    return ex.Delegated(ends, confirms)


class Pattern:
    """`regress` reads a JSON Schema `pattern`, unless it has syntax that only `re` can judge."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._finds = self._by_regress() or self._by_re()

    def is_found_in(self, text: str) -> bool:
        could_stall = _could_stall(self._source, text, searches=True)
        if could_stall and self._regex and self._by_expression:
            if self._by_expression.violation(text):
                return False
            if not self._regex.has_assertion:
                return True
        return bool(self._finds(text))

    @cached_property
    def expression(self) -> Expression | None:
        """Return an expression for a superset of the texts in which the pattern is found."""
        if not self._regex or _SURROGATE.search(self._source):
            return None
        return ex.series(ex.ANY_TEXT, self._regex.expression, ex.ANY_TEXT)

    @cached_property
    def _by_expression(self) -> ExpressionValidator | None:
        return ExpressionValidator(self.expression) if self.expression else None

    @cached_property
    def _regex(self) -> Regex | None:
        with suppress(InvalidConstraint):
            return Regex(self._source, "javascript", anchored=True)
        return None

    def _by_regress(self) -> Callable[[str], object] | None:
        escapes = self._source.replace("\\\\", "")
        if _BORROWED.search(escapes) or _SURROGATE.search(escapes):
            return None
        for flags in ["u"] if _NEEDS_UNICODE.search(escapes) else ["u", ""]:
            with suppress(regress.RegressError):
                return regress.Regex(self._source, flags).find
        return None

    def _by_re(self) -> Callable[[str], object]:
        by_points = Regex(self._source, "javascript", anchored=True).compiled.search
        if not _SURROGATE.search(self._source):
            return by_points
        # Such a pattern was written for UTF-16, where a character can be two units.
        split = re.sub(r"(?i)(\\ud[89ab]..)(?=\\ud[c-f])", r"\1(?#)", self._source)
        by_units = Regex(split, "javascript", anchored=True).compiled.search
        return lambda text: by_points(text) or by_units(re.sub(r"[^\0-\uffff]", _units, text))


def _units(found: re.Match[str]) -> str:
    high, low = divmod(ord(found[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def _could_stall(source: str, text: str, *, searches: bool) -> bool:
    """Backtracking is exponential in a repeated group, and each other repeat is a factor."""
    if re.search(r"\)\s*[*+{]", source):
        return True
    is_anchored = source.startswith("^") and "|" not in source
    repeats = len(re.findall(r"[*+]|\{\d*,", source)) + (searches and not is_anchored)
    choices = source.count("?") + source.count("|")
    return bool(len(text) ** repeats << choices > _MAX_BACKTRACKING_STEPS)
