"""Grammars that the caller wrote, in EBNF or Lark."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import xgrammar
from llguidance.gbnf_to_lark import gbnf_to_lark

from grammar_cache.constraint import Constraint
from grammar_cache.engines import Engines
from grammar_cache.errors import InvalidConstraint
from grammar_cache.rules import simplify
from grammar_cache.rules.model import Alternative, Many, Ref
from grammar_cache.sources.comparison import read_alike
from grammar_cache.sources.source import Source, refusing
from grammar_cache.vocabulary import Vocabulary

# In EBNF the first rule has `::=`. Lark may have that too, but only inside a literal or a comment.
_EBNF = re.compile(r"^[ \t]*[\w.-]+(\[[^\]\n]*\])?\s*::=", re.MULTILINE)
# xgrammar scans the vocabulary for each count of a class that has the letters.
_COUNTED_LETTERS = re.compile(
    r"(?:\[\^[^\]\n]*\]|a-z[^\]\n]*\]|\\[wS]|\.)\s*\{(?:\d*,\s*)?(\d{1,9}),?\}"
)
_LONG_RUN = 24
# The kinds of expression in xgrammar's serialized form.
_RULE, _SEQUENCE, _CHOICES, _REPEAT = 4, 5, 6, 8


def of_grammar(constraint: Constraint, engines: Engines) -> Iterator[Source]:
    text = constraint.text
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidConstraint(f"`grammar` has a NUL character on line {line}")
    return _of_ebnf(text) if _EBNF.search(text) else _of_lark(text, engines)


def special_tokens_named_in(texts: list[str], vocabulary: Vocabulary) -> tuple[int, ...]:
    joined = "\0".join(texts).encode()
    names = ((token, vocabulary.tokens[token]) for token in vocabulary.special_tokens)
    return tuple(token for token, name in names if name and name in joined)


def _of_ebnf(text: str) -> Iterator[Source]:
    with refusing("`grammar`, read as EBNF,"):
        grammar = xgrammar.Grammar.from_ebnf(text)
    _check_can_end(grammar)
    return _with_translation(text, grammar, lambda: _translated(text))


def _translated(ebnf: str) -> str | None:
    try:
        return gbnf_to_lark(ebnf)
    except Exception:  # It raises plain `Exception` for what it cannot translate.
        return None


def _with_translation(
    text: str, grammar: xgrammar.Grammar, to_lark: Callable[[], str | None]
) -> Iterator[Source]:
    """xgrammar first, unless it would take seconds. llguidance only if it reads it alike."""
    is_slow = any(int(count) >= _LONG_RUN for count in _COUNTED_LETTERS.findall(text))
    if not is_slow:
        yield Source(grammar)
    if (lark := to_lark()) and read_alike(grammar, lark):
        yield Source(lark)
    if is_slow:
        yield Source(grammar)


def _of_lark(text: str, engines: Engines) -> Iterator[Source]:
    vocabulary = engines.vocabulary
    by_number = {int(number) for number in re.findall(r"<\[(\d{1,9})\]>", text)}
    named = (*special_tokens_named_in([text], vocabulary), *by_number)
    # llguidance is told of no special token, so it knows them by number only.
    numbers = {
        vocabulary.tokens[token].decode(errors="replace"): token
        for token in named
        if token < len(vocabulary.tokens)
    }
    numbered = re.sub(
        r'"(?:[^"\\\n]|\\.)*"|/(?:[^/\\\n]|\\.)+/|<[^<>\s]+>',
        lambda found: f"<[{numbers[found[0]]}]>" if found[0] in numbers else found[0],
        text,
    )
    for_llguidance = Source(numbered, named_tokens=named)
    # xgrammar passes over keywords of an inline schema that it cannot hold. llguidance refuses.
    if "%json" in text:
        with refusing("`grammar`, read as Lark,"):
            engines.llguidance.parsers(numbered)
        yield for_llguidance
        return
    try:
        with refusing("`grammar`, read as Lark,"):
            grammar = xgrammar.Grammar.from_lark(text, tokenizer_info=engines.xgrammar.info)
    except InvalidConstraint:
        # llguidance's Lark has more in it.
        if not engines.llguidance.can_build(numbered):
            raise
        yield for_llguidance
        return
    _check_can_end(grammar)
    if named:
        yield Source(grammar, named_tokens=named)
    else:
        yield from _with_translation(text, grammar, lambda: text)


def _check_can_end(grammar: xgrammar.Grammar) -> None:
    """xgrammar takes a rule such as `root ::= "a" root`, which would run to the token limit."""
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
        raise InvalidConstraint(
            "`grammar` matches no text: every way through its first rule recurses without end"
        )
