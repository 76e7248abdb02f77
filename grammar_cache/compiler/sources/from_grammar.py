"""Grammars that the caller wrote, in GBNF or Lark. They become rules of our own."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

import xgrammar

from grammar_cache.compiler.grammars.fusing import fused
from grammar_cache.compiler.grammars.lexemes import safe_for_llguidance
from grammar_cache.compiler.grammars.model import NO_TEXT, Productions, Unreadable, names_tokens
from grammar_cache.compiler.grammars.reading import (
    SPACED_HANDICAP_MS,
    ParsedGrammar,
    add_productions,
    language_of,
    read,
)
from grammar_cache.compiler.grammars.scannerless import scannerless
from grammar_cache.compiler.grammars.tokens import tokens_named_in
from grammar_cache.compiler.rules import cost
from grammar_cache.compiler.rules.ebnf import rule_name, to_ebnf
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.compiler.rules.model import Builder
from grammar_cache.compiler.sources import from_dialect, from_rules
from grammar_cache.compiler.sources.comparison import read_alike
from grammar_cache.compiler.sources.source import Source
from grammar_cache.compiler.sources.strings import LlguidanceTrials
from grammar_cache.constraint import Constraint
from grammar_cache.engines import Engines
from grammar_cache.errors import InvalidConstraint, Place

# Where llguidance's own lexer will do instead, xgrammar is not worth more than this.
_MAX_COMPILE_MS_IF_SPACED = 300
_MAX_COMPARED = 2000


def of_grammar(constraint: Constraint, engines: Engines) -> Iterator[Source]:
    text = constraint.text
    if "\0" in text:
        place = Place.in_text(text, text.index("\0"))
        raise InvalidConstraint("the grammar has a NUL character", place)
    sources: Iterable[Source]
    try:
        sources = _on_both_engines(read(text, "", engines.vocabulary), constraint, engines)
    except Unreadable as error:
        with from_dialect.instead(error, text):
            if language_of(text) == "GBNF":
                sources = [Source(from_dialect.of_ebnf(text))]
            else:
                sources = from_dialect.of_lark(constraint, engines)
    named = tokens_named_in([text], engines.vocabulary)
    return (source._replace(named_tokens=named) for source in sources)


def _on_both_engines(
    reading: ParsedGrammar, constraint: Constraint, engines: Engines
) -> Iterator[Source]:
    """Try xgrammar first if terminals do not overlap. Where they do, its mask times are erratic."""
    finished = partial(_Finished, constraint=constraint, trials=LlguidanceTrials(engines))
    whole = fused(reading.productions)
    cut = safe_for_llguidance(whole).productions
    exact, overlaps = finished(cut), cut != whole
    suits_xgrammar = names_tokens(whole) or not overlaps
    is_tried = suits_xgrammar and from_rules.is_quick_for_xgrammar(exact.predicted)
    if is_tried:
        yield exact.for_xgrammar
    yield exact.for_llguidance
    shared = finished(fused(reading.productions, max_copied=0))
    limit_ms = (
        _MAX_COMPILE_MS_IF_SPACED if reading.spaced and overlaps else from_rules.MAX_COMPILE_MS
    )
    fits_xgrammar = shared.predicted.compile_ms <= limit_ms
    if fits_xgrammar and not (is_tried and shared.rules == exact.rules):
        yield shared.for_xgrammar
    if overlaps and reading.spaced:
        greedy = finished(scannerless(reading.spaced, may_end_early=True))
        yield greedy.for_llguidance._replace(handicap_ms=SPACED_HANDICAP_MS)
    elif overlaps and shared.is_read_alike():
        yield shared.for_llguidance._replace(handicap_ms=math.inf)


class _Finished:
    def __init__(
        self, productions: Productions, constraint: Constraint, trials: LlguidanceTrials
    ) -> None:
        values = JsonRules(Builder(), constraint, trials.can_enforce)
        self._root = add_productions(productions, values).rule
        self.rules, self._checked_after = values.finish([self._root])
        if not self.rules[self._root]:
            raise InvalidConstraint(NO_TEXT)

    @cached_property
    def predicted(self) -> cost.Cost:
        return cost.of_rules(self.rules)

    @property
    def for_xgrammar(self) -> Source:
        return Source(self._parsed(), self._checked_after)

    @property
    def for_llguidance(self) -> Source:
        return Source(to_lark(self.rules, self._root), self._checked_after)

    def is_read_alike(self) -> bool:
        """Tell whether random walks find no text that llguidance's lexer loses."""
        is_small = math.isfinite(self.predicted.compile_ms) and len(self.rules) <= _MAX_COMPARED
        return is_small and read_alike(self._parsed(), to_lark(self.rules, self._root))

    def _parsed(self) -> xgrammar.Grammar:
        return xgrammar.Grammar.from_ebnf(to_ebnf(self.rules), root_rule_name=rule_name(self._root))
