"""The language of a regex, as a `regex` field or a schema's `pattern` means it."""

from functools import lru_cache

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.dialects import JavaScriptParser, PythonParser
from grammar_cache.compiler.regular.lowering import Language, lower
from grammar_cache.compiler.regular.tree import Special, group


@lru_cache(maxsize=1024)
def whole_match(source: str) -> Language:
    """Return the texts that Python's `re.fullmatch` accepts, or raise `RegexError`."""
    return lower(PythonParser(source).whole())


@lru_cache(maxsize=1 << 14)
def found_anywhere(source: str) -> Language:
    """Return the texts in which JavaScript's `RegExp` finds a match, or raise `RegexError`."""
    tree = JavaScriptParser(source).whole()
    if not isinstance(tree, Special) and rx.is_nullable(tree):
        return Language(rx.ANYTHING, None)
    return lower(group([rx.ANYTHING, tree, rx.ANYTHING]))
