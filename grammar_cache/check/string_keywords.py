"""`pattern` and `format`, in place of the validator's own. A pattern wins over a format."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jsonschema_rs import ValidationError

from grammar_cache.check import string_formats
from grammar_cache.check.by_regex import Pattern
from grammar_cache.check.verbatim import VerbatimKeyword

pattern_of = lru_cache(maxsize=1024)(Pattern)

_Validate = Callable[[], ValidationError | None]


class StringKeywords:
    def __init__(self) -> None:
        self._matches: defaultdict[Pattern, set[str]] = defaultdict(set)
        self._misses: defaultdict[str, set[str]] = defaultdict(set)
        """This maps each text to the formats that it fails."""
        self._excused: Callable[[str, str], bool] = lambda text, name: False
        self._vetoed: Pattern | None = None
        self._failures: list[Exception] = []

    def keywords(self) -> dict[str, Any]:
        tests: dict[str, Any] = {"pattern": self._pattern_test, "format": self._format_test}
        own = {name: _keyword(test, self._failures) for name, test in tests.items()}
        return own | {"x-verbatim": VerbatimKeyword}

    def first_error(self, validate: _Validate) -> ValidationError | None:
        """Validate in several passes, since a keyword cannot see what else applies to a value."""
        self._matches.clear()
        self._misses.clear()
        error = self._pass(validate, lambda text, name: False)
        if not error or not self._misses:
            return error
        if other_error := self._pass(validate, lambda text, name: True):
            return other_error
        excused: set[tuple[str, str]] = set()
        for pattern, texts in list(self._matches.items()):
            ruled_out = {
                (text, name)
                for text in texts & self._misses.keys()
                for name in self._misses[text]
                if string_formats.rules_out(pattern, name)
            }
            # A pattern counts only if the value needs it, unlike one in a branch that fails.
            if ruled_out and self._pass(validate, lambda text, name: True, pattern):
                excused |= ruled_out
        return self._pass(validate, lambda text, name: (text, name) in excused)

    def errors(self, list_errors: Callable[[], list[ValidationError]]) -> list[ValidationError]:
        """List an unfinished value's errors, excusing the format of texts a pattern matched."""
        self._matches.clear()
        self._misses.clear()
        self._excused, self._vetoed = lambda text, name: self._has_matched(text), None
        self._failures.clear()
        list_errors()  # The first pass finds the matches.
        return [] if self._failures else list_errors()

    def _has_matched(self, text: str) -> bool:
        return any(text in texts for texts in self._matches.values())

    def _pass(
        self,
        validate: _Validate,
        excused: Callable[[str, str], bool],
        vetoed: Pattern | None = None,
    ) -> ValidationError | None:
        self._excused, self._vetoed = excused, vetoed
        self._failures.clear()
        error = validate()
        if self._failures:
            raise self._failures[0]
        return error

    def _pattern_test(self, source: str) -> Callable[[str], str | None]:
        pattern = pattern_of(source)

        def fault(text: str) -> str | None:
            if (pattern is self._vetoed and text in self._misses) or not pattern.is_found_in(text):
                return f'does not match "{source}"'
            self._matches[pattern].add(text)
            return None

        return fault

    def _format_test(self, name: str) -> Callable[[str], str | None]:
        def fault(text: str) -> str | None:
            if string_formats.admits(name, text):
                return None
            self._misses[text].add(name)
            return None if self._excused(text, name) else f'is not a "{name}"'

        return fault


def _keyword(
    make_test: Callable[[str], Callable[[str], str | None]], failures: list[Exception]
) -> Any:
    """Wrap a test of strings as a custom keyword of `jsonschema-rs`."""

    class Keyword:
        def __init__(self, _schema: Any, value: str, _path: Any) -> None:
            self._fault = make_test(value)

        def validate(self, instance: Any) -> None:
            try:
                fault = isinstance(instance, str) and self._fault(instance)
            except Exception as failure:
                # The validator would take it for a mismatch, which `not` turns into a pass.
                failures.append(failure)
                raise
            if fault:
                raise ValueError(f"{json.dumps(instance, ensure_ascii=False)} {fault}")

    return Keyword
