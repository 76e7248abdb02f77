"""Schemas, regexes and choices, which are all turned into rules of our own."""

import json
from collections.abc import Iterator

import xgrammar

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import is_empty
from grammar_cache.compiler.regular.dialects import PythonParser
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.compiler.regular.syntax import RegexError
from grammar_cache.compiler.rules import cost, simplify
from grammar_cache.compiler.rules.ebnf import rule_name, to_ebnf
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.compiler.rules.model import Builder, Rules
from grammar_cache.compiler.sources.source import Source
from grammar_cache.compiler.sources.strings import LlguidanceTrials
from grammar_cache.constraint import Constraint
from grammar_cache.engines import Engines
from grammar_cache.errors import InvalidConstraint, Place

# Past these, llguidance's few milliseconds bring the first token much sooner.
QUICK_COMPILE_MS = 150
QUICK_SERIALIZED_BYTES = 1_500_000
# Past this, xgrammar is not worth trying even where llguidance masks slowly.
MAX_COMPILE_MS = 3000
_SHORT_FORCED_TEXT = 4096


def of_schema(constraint: Constraint, engines: Engines) -> Iterator[Source]:
    schema = json.loads(constraint.text)
    values = JsonRules(Builder(), constraint, LlguidanceTrials(engines).can_enforce)
    root = values.add(schema).rule
    rules, checked_after = values.finish([root])
    return _for_both_engines(rules, root, checked_after)


def of_regex(constraint: Constraint) -> Iterator[Source]:
    return _for_both_engines({0: [(regex_language(constraint.text),)]}, 0)


def of_choice(constraint: Constraint) -> Iterator[Source]:
    return _for_both_engines({0: [(rx.any_text_of(json.loads(constraint.text)),)]}, 0)


def regex_language(source: str, pointer: str | None = None) -> rx.Regular:
    try:
        language = whole_match(source)
    except RegexError as error:
        place = Place.in_text(source, error.at, pointer)
        raise InvalidConstraint(f"the regex is not valid: {error}", place) from None
    if language.left_out:
        reason = f"the regex has {language.left_out}, which no grammar here can hold"
        (parser := PythonParser(source)).whole()
        at = parser.irregular_at.get(language.left_out)
        raise InvalidConstraint(reason, Place.in_text(source, at, pointer))
    if is_empty(language.expression):
        if source.startswith("/^"):
            reason = "the regex matches no text: leave out the slashes, which are read as text"
            raise InvalidConstraint(reason, Place(pointer, 1, 1))
        raise InvalidConstraint("the regex matches no text", pointer)
    return language.expression


def is_quick_for_xgrammar(predicted: cost.Cost) -> bool:
    return (
        predicted.compile_ms <= QUICK_COMPILE_MS
        and predicted.serialized_bytes <= QUICK_SERIALIZED_BYTES
    )


def has_short_forced_text(rules: Rules) -> bool:
    """Forced text is never longer than the shortest way to finish what has been begun."""
    shortest = simplify.shortest_lengths(rules)
    return all(
        (simplify.shortest_length(symbols, shortest) or 0) <= _SHORT_FORCED_TEXT
        for alternatives in rules.values()
        for symbols in alternatives
    )


def _for_both_engines(
    rules: Rules, root: int, checked_after: tuple[CheckedAfter, ...] = ()
) -> Iterator[Source]:
    short = has_short_forced_text(rules)

    def for_xgrammar() -> Source:
        grammar = xgrammar.Grammar.from_ebnf(to_ebnf(rules), root_rule_name=rule_name(root))
        return Source(grammar, checked_after, short_forced_text=short)

    predicted = cost.of_rules(rules)
    if is_quick_for_xgrammar(predicted):
        yield for_xgrammar()
    yield Source(to_lark(rules, root), checked_after, short_forced_text=short)
    if not is_quick_for_xgrammar(predicted) and predicted.compile_ms <= MAX_COMPILE_MS:
        yield for_xgrammar()
