"""Where JavaScript's regexes and Python's differ."""

import re
import unicodedata
from functools import cached_property

from grammar_cache.compiler.regular import classes, tree
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.syntax import NAME, RegexParser


class JavaScriptParser(RegexParser):
    """The dialect is ECMA-262 on code points, as with `u`, plus the lenient syntax of annex B."""

    COUNT = r"\{(?=,?\d)(\d*)(,?)(\d*)\}"
    LINE_ENDS = rx.one_of("\n\r\u2028\u2029")
    DOLLAR = tree.END

    def _alphabet(self) -> classes.Alphabet:
        return "javascript"

    def _takes_backreference(self) -> bool:
        start = self._at
        found = self._take(rf"\\([1-9]\d*)|\\k<{NAME}>")
        if found and (float(found[1]) <= len(self._groups) if found[1] else any(self._groups)):
            return True
        self._at = start
        return False

    @cached_property
    def _groups(self) -> list[bool]:
        """List whether each capturing group has a name. A reference may come before its group."""
        bare = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]?", "_", self._source, flags=re.DOTALL)
        return [bool(name) for name in re.findall(r"\((?:(\?P?<)(?![=!])|(?!\?))", bare)]

    def _takes_bracket_as_member(self) -> bool:
        return False

    def _own_escape(self, in_class: bool) -> int:
        if octal := self._take(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?)"):
            return int(octal[1], 8)
        if in_class and (control := self._take(r"\\c([\d_])")):
            return ord(control[1]) % 32
        if self._take(r"\\(?=c)"):
            return ord("\\")
        self._at += 2
        return ord(self._source[self._at - 1])


class PythonParser(RegexParser):
    """The dialect is the `re` module's, but classes are ASCII unless the flag `u` is set."""

    CHECKS_NAMES = True
    COUNT = r"\{(?!\})(\d*)(,?)(\d*)\}"
    LINE_ENDS = rx.one_of("\n")
    DOLLAR = tree.group(
        [tree.END], [tree.look(tree.group([rx.Text("\n"), tree.END]), behind=False, negative=False)]
    )

    def _alphabet(self) -> classes.Alphabet:
        return "unicode" if "u" in self._flags else "ascii"

    def _takes_backreference(self) -> bool:
        return bool(self._take(rf"\\(?![0-7]{{3}})[1-9]\d?|\\k<{NAME}>"))

    def _takes_bracket_as_member(self) -> bool:
        # Where nothing else could close it, this is JavaScript's `[]` or `[^]`.
        return self._source.startswith("]", self._at) and self._source.find("]", self._at + 1) > 0

    def _own_escape(self, in_class: bool) -> int:
        start = self._at
        if octal := self._take(r"\\([0-7]{1,3})"):
            point = int(octal[1], 8)
            return point if point <= 0o377 else self._fail("an octal escape is past 377", start)
        if name := self._take(r"\\N\{([^}]*)\}"):
            try:
                return ord(unicodedata.lookup(name[1]))
            except (KeyError, TypeError):
                self._fail("no character has this name", start)
        return self._fail(f"`{self._source[start : start + 2]}` is not an escape", start)
