"""A grammar that the caller wrote, in either language."""

from grammar_cache.check.expressions import Expression
from grammar_cache.check.gbnf import is_gbnf, read_gbnf
from grammar_cache.check.lark_grammar import read_lark
from grammar_cache.check.tokens import TokenTexts


def read_grammar(source: str, tokens: TokenTexts) -> Expression:
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    return read_gbnf(source, tokens) if is_gbnf(source) else read_lark(source, tokens)
