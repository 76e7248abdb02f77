"""Grammars that the caller wrote, in GBNF or Lark. They become rules of our own."""

import math
from collections.abc import Iterable, Iterator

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
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.sources import from_dialect
from grammar_cache.compiler.sources.comparison import read_alike
from grammar_cache.compiler.sources.source import OwnGrammar, Source
from grammar_cache.compiler.sources.strings import LlguidanceTrials
from grammar_cache.constraint import Constraint
from grammar_cache.engines.engines import Engines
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
    trials = LlguidanceTrials(engines)

    def finished(productions: Productions) -> OwnGrammar:
        values = JsonRules(constraint, trials.can_enforce)
        root = add_productions(productions, values).rule
        own = OwnGrammar(root, *values.finish([root]))
        if not own.rules[root]:
            raise InvalidConstraint(NO_TEXT)
        return own

    whole = fused(reading.productions)
    cut = safe_for_llguidance(whole).productions
    exact, overlaps = finished(cut), cut != whole
    is_tried = (names_tokens(whole) or not overlaps) and cost.of_rules(exact.rules).is_quick
    if is_tried:
        yield Source(exact.parsed(), exact.checked_after)
    yield Source(exact.lark(), exact.checked_after)
    shared = finished(fused(reading.productions, max_copied=0))
    shared_ms = cost.of_rules(shared.rules).compile_ms
    limit_ms = _MAX_COMPILE_MS_IF_SPACED if reading.spaced and overlaps else cost.MAX_COMPILE_MS
    if shared_ms <= limit_ms and not (is_tried and shared.rules == exact.rules):
        yield Source(shared.parsed(), shared.checked_after)
    is_small = math.isfinite(shared_ms) and len(shared.rules) <= _MAX_COMPARED
    if overlaps and reading.spaced:
        greedy = finished(scannerless(reading.spaced, may_end_early=True))
        yield Source(greedy.lark(), greedy.checked_after, handicap_ms=SPACED_HANDICAP_MS)
    elif overlaps and is_small and read_alike(shared.parsed(), shared.lark()):
        yield Source(shared.lark(), shared.checked_after, handicap_ms=math.inf)
