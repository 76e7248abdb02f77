"""Grammars that only an engine can read: xgrammar's macros, or llguidance's additions to Lark."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import xgrammar

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.grammars.lark_extensions import Rewritten
from grammar_cache.compiler.grammars.model import NO_TEXT, Schema, Unparsable, Unreadable
from grammar_cache.compiler.grammars.reading import language_of
from grammar_cache.compiler.grammars.tokens import read_tokens
from grammar_cache.compiler.rules import simplify
from grammar_cache.compiler.rules.ebnf import with_exact_escapes
from grammar_cache.compiler.rules.model import Alternative, Many, Ref
from grammar_cache.compiler.sources.comparison import read_alike
from grammar_cache.compiler.sources.from_rules import schema_grammar
from grammar_cache.compiler.sources.source import Source, refusing
from grammar_cache.constraint import Constraint
from grammar_cache.engines.engines import Engines
from grammar_cache.errors import InvalidConstraint, Place

# xgrammar scans the vocabulary for each count of a class that has the letters.
_COUNTED_LETTERS = re.compile(
    r"(?:\[\^[^\]\n]*\]|a-z[^\]\n]*\]|\\[wS]|\.)\s*\{(?:\d*,\s*)?(\d{1,9}),?\}"
)
_LONG_RUN = 24
# The kinds of expression in xgrammar's serialized form.
_RULE, _SEQUENCE, _CHOICES, _REPEAT = 4, 5, 6, 8


@contextmanager
def instead(error: Unreadable, text: str, pointer: str | None = None) -> Iterator[None]:
    """Wrap an engine's reading of a grammar that `error` has shown not to be standard."""
    try:
        yield
    except (InvalidConstraint, Unreadable) as other:
        reason, place = str(error), Place.in_text(text, error.at, pointer)
        # The standard reader stops at a dialect's first addition, so trust the later fault.
        if isinstance(error, Unparsable) and isinstance(other, InvalidConstraint):
            line, column = other.place.line, other.place.column
            if line is None:
                reason += f" ({other})"
            elif (line, column) >= (place.line, place.column):
                reason, place = other.reason, Place(pointer, line, column)
        what = f"the grammar, read as {language_of(text)},"
        raise InvalidConstraint(f"{what} is not valid: {reason}", place) from None


def of_ebnf(text: str) -> xgrammar.Grammar:
    with refusing("in xgrammar's dialect it", text):
        grammar = xgrammar.Grammar.from_ebnf(with_exact_escapes(text))
    _check_can_end(grammar)
    return grammar


def of_lark(constraint: Constraint, engines: Engines) -> Iterable[Source]:
    inline: list[tuple[CheckedAfter, ...]] = []

    def nested(schema: Schema) -> str:
        own = schema_grammar(schema.text, schema.pointer, constraint, engines)
        inline.append(own.checked_after)
        return f"%lark {{\n{own.lark()}}}"

    def numbered(written: str) -> str:
        # llguidance is told of no special token, so it knows them by number only.
        if written.startswith("<["):
            return written
        return f"<[{read_tokens(written, engines.vocabulary).ranges[0][0]}]>"

    text = constraint.text
    lark = Rewritten(text, "", nested, numbered).text
    for_llguidance = Source(lark, sum(inline, ()))
    if inline and engines.llguidance.can_build(lark):
        return [for_llguidance]
    try:
        with refusing("in llguidance's dialect it", text):
            grammar = xgrammar.Grammar.from_lark(text, tokenizer_info=engines.xgrammar.info)
    except InvalidConstraint:
        # llguidance has more of it than xgrammar.
        if not engines.llguidance.can_build(lark):
            raise
        return [for_llguidance]
    if inline:  # xgrammar's reading only locates faults: its `%json` is not ours.
        with refusing("in llguidance's dialect it"):
            engines.llguidance.parsers(lark)
        return [for_llguidance]
    _check_can_end(grammar)
    return _on_either_engine(grammar, lark) if lark == text else [Source(grammar)]


def _on_either_engine(grammar: xgrammar.Grammar, lark: str) -> Iterator[Source]:
    """Try xgrammar first, unless it would take seconds, and llguidance only if it agrees."""
    is_slow = any(int(count) >= _LONG_RUN for count in _COUNTED_LETTERS.findall(lark))
    if not is_slow:
        yield Source(grammar)
    if read_alike(grammar, lark):
        yield Source(lark)
    if is_slow:
        yield Source(grammar)


def _check_can_end(grammar: xgrammar.Grammar) -> None:
    """Refuse a rule such as `root ::= "a" root`, which xgrammar would run to the token limit."""
    parsed: dict[str, Any] = json.loads(grammar.serialize_json())
    data, offsets = parsed["grammar_expr_data"], parsed["grammar_expr_indptr"]
    bodies = [rule[1] for rule in parsed["rules"]]

    def alternatives(offset: int) -> list[Alternative]:
        kind, size = data[offset : offset + 2]
        parts = data[offset + 2 : offset + 2 + size]
        if kind == _CHOICES:
            return [(Ref(part),) for part in parts]
        if kind == _SEQUENCE:
            return [tuple(map(Ref, parts))]
        if kind in (_RULE, _REPEAT):
            return [(Many(bodies[parts[0]], 1 if kind == _RULE else min(parts[1], 1), None),)]
        return [()]

    expressions = dict(enumerate(map(alternatives, offsets)))
    if bodies[parsed["root_rule_id"]] not in simplify.shortest_lengths(expressions):
        raise InvalidConstraint(NO_TEXT)
