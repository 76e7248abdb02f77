"""Reading a grammar's text into productions, and adding those to a rule builder."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from grammar_cache.compiler.grammars.gbnf import read_gbnf
from grammar_cache.compiler.grammars.lark import read_lark
from grammar_cache.compiler.grammars.model import ROOT, Part, Productions, Schema
from grammar_cache.compiler.grammars.scannerless import Lexed, scannerless
from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.model import Alternative, Many, Ref, Symbol
from grammar_cache.vocabulary import Vocabulary

# In GBNF the first rule has `::=`. Lark may have that too, but only inside a literal or a comment.
_GBNF = re.compile(r"^[ \t]*[\w.-]+(\[[^\]\n]*\])?\s*::=", re.MULTILINE)
SPACED_HANDICAP_MS = 5.0
"""Needing no blank between two terminals is worth this much mask time per token."""


class ParsedGrammar(NamedTuple):
    productions: Productions
    spaced: Lexed | None = None
    """This is set for a Lark grammar that ignores blanks. A lexer that never backs up loses little
    of such a grammar, since a blank can always be put between two terminals."""


def language_of(text: str) -> str:
    return "GBNF" if _GBNF.search(text) else "Lark"


def read(text: str, pointer: str, vocabulary: Vocabulary) -> ParsedGrammar:
    """Return the parsed grammar, or raise `Unreadable`."""
    if language_of(text) == "GBNF":
        return ParsedGrammar(read_gbnf(text, vocabulary))
    lexed = read_lark(text, pointer, vocabulary)
    is_spaced = any(matches(terminal.cover, " ") for terminal in lexed.ignored)
    return ParsedGrammar(scannerless(lexed), lexed if is_spaced else None)


def add_productions(productions: Productions, values: JsonRules) -> Ref:
    """Add the productions to the builder of `values`, and return their root."""
    owner = object()

    def rule(number: int) -> Ref:
        return values.builder.rule((owner, number), partial(alternatives, number))

    def alternatives(number: int) -> Iterator[Alternative]:
        return (tuple(map(symbol, parts)) for parts in productions[number])

    def symbol(part: Part) -> Symbol:
        match part:
            case Ref(number):
                return rule(number)
            case Many(number, low, high):
                return Many(rule(number).rule, low, high)
            case Schema(text, pointer):
                return values.add(json.loads(text), pointer)
        return part

    return rule(ROOT)
