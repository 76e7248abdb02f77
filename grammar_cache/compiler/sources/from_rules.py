"""Schemas, regexes and choices, which are all turned into rules of our own."""

import json
from collections.abc import Iterator

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import is_empty
from grammar_cache.compiler.regular.dialects import PythonParser
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.compiler.regular.syntax import RegexError
from grammar_cache.compiler.rules import cost, simplify
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.model import Rules
from grammar_cache.compiler.sources.source import OwnGrammar, Source
from grammar_cache.compiler.sources.strings import LlguidanceTrials
from grammar_cache.constraint import Constraint
from grammar_cache.engines.engines import Engines
from grammar_cache.errors import InvalidConstraint, Place

_SHORT_FORCED_TEXT = 4096


def of_schema(constraint: Constraint, engines: Engines) -> Iterator[Source]:
    return _for_both_engines(schema_grammar(constraint.text, "", constraint, engines))


def of_regex(constraint: Constraint) -> Iterator[Source]:
    return _for_both_engines(OwnGrammar(0, {0: [(regex_language(constraint.text),)]}))


def of_choice(constraint: Constraint) -> Iterator[Source]:
    return _for_both_engines(OwnGrammar(0, {0: [(rx.any_text_of(json.loads(constraint.text)),)]}))


def schema_grammar(text: str, pointer: str, options: Constraint, engines: Engines) -> OwnGrammar:
    values = JsonRules(options, LlguidanceTrials(engines).can_enforce)
    root = values.add(json.loads(text), pointer).rule
    return OwnGrammar(root, *values.finish([root]))


def regex_language(source: str, pointer: str | None = None) -> rx.Regular:
    try:
        language = whole_match(source)
    except RegexError as error:
        place = Place.in_text(source, error.at, pointer)
        raise InvalidConstraint(f"the regex is not valid: {error}", place) from None
    if language.left_out:
        reason = f"the regex has {language.left_out}, which no grammar here can enforce"
        (parser := PythonParser(source)).whole()
        at = parser.irregular_at.get(language.left_out)
        raise InvalidConstraint(reason, Place.in_text(source, at, pointer))
    if is_empty(language.expression):
        if source.startswith("/^"):
            reason = "the regex matches no text: leave out the slashes, which are read as text"
            raise InvalidConstraint(reason, Place(pointer, 1, 1))
        raise InvalidConstraint("the regex matches no text", pointer)
    return language.expression


def has_short_forced_text(rules: Rules) -> bool:
    """Forced text is never longer than the shortest way to finish what has been begun."""
    shortest = simplify.shortest_lengths(rules)
    return all(
        (simplify.shortest_length(symbols, shortest) or 0) <= _SHORT_FORCED_TEXT
        for alternatives in rules.values()
        for symbols in alternatives
    )


def _for_both_engines(own: OwnGrammar) -> Iterator[Source]:
    short, predicted = has_short_forced_text(own.rules), cost.of_rules(own.rules)
    if predicted.is_quick:
        yield Source(own.parsed(), own.checked_after, short_forced_text=short)
    yield Source(own.lark(), own.checked_after, short_forced_text=short)
    if not predicted.is_quick and predicted.compile_ms <= cost.MAX_COMPILE_MS:
        yield Source(own.parsed(), own.checked_after, short_forced_text=short)
