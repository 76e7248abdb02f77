"""The strings and regexes of a Lark grammar, as regexes."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from lark import Token, Tree
from lark.exceptions import GrammarError
from lark.lexer import PatternRE
from lark.load_grammar import TerminalTreeToPattern, eval_escaping

from grammar_cache.check.expressions import QUANTIFIERS, Expression, either
from grammar_cache.check.lark_extensions import UNBOUNDED
from grammar_cache.check.regex_characters import Alphabet
from grammar_cache.check.regexes import Regex
from grammar_cache.errors import InvalidConstraint

# Lark undoes these escapes before `re` sees them, and the engines do not.
_READ_TWO_WAYS = re.compile(r'\\\\"|\\[xuU]')

_unescaped: Callable[[str], str] = eval_escaping


def texts_of(literal: str) -> list[str]:
    r"""Return each possible text: `"\/"` is two characters to Lark and one to the engines."""
    quoted = literal.removesuffix("i")
    if "\\" not in quoted:
        return [quoted[1:-1]]
    readings = []
    with suppress(GrammarError):
        readings.append(_unescaped(quoted[1:-1]).replace("\\\\", "\\"))
    with suppress(ValueError):
        readings.append(json.loads(quoted, strict=False))
    return list(dict.fromkeys(readings))


def regex_of(tree: Tree[Token]) -> Regex:
    """Return the regex of a `literal` or `range` node."""
    first, last = str(tree.children[0]), str(tree.children[-1])
    if tree.data == "range":
        ends = (re.escape(texts_of(end)[-1]) for end in (first, last))
        return Regex(f"[{'-'.join(ends)}]", "unicode")
    if first.startswith('"'):
        flags, readings = "i" * first.endswith("i"), list(map(re.escape, texts_of(first)))
    else:
        written, _, flags = first[1:].rpartition("/")
        readings = [written]
        if _READ_TWO_WAYS.search(written):
            with suppress(GrammarError, InvalidConstraint):
                readings.append(Regex(_unescaped(written), "unicode").source)
    prefix = f"(?{flags.replace('l', '')})" if flags else ""
    return Regex(prefix + ("\n|" if "x" in flags else "|").join(readings), "unicode")


def as_engines_read(regex: Regex) -> Expression:
    r"""Allow both engines' `\w`: xgrammar's is ASCII, and llguidance's includes marks."""
    alphabets: tuple[Alphabet, ...] = ("ascii", "rust")
    if not re.search(r"\\[dwsDWS]", regex.source):
        return regex.expression
    return either(*(Regex(regex.source, alphabet).expression for alphabet in alphabets))


def counts_of(tree: Tree[Token]) -> tuple[int, int | None]:
    """Return the bounds of an `expr` or `maybe` node."""
    sign, *bounds = list(map(str, tree.children[1:])) or ["?"]
    if sign in QUANTIFIERS:
        return QUANTIFIERS[sign]
    return int(bounds[0]), None if int(bounds[-1]) == UNBOUNDED else int(bounds[-1])


def joined(tree: Tree[Token]) -> Regex:
    """Join a whole terminal into one regex, as Lark does."""
    return Regex(_pattern(tree).to_regexp(), "unicode")


def _pattern(tree: Tree[Token]) -> PatternRE:
    if tree.data in ("literal", "range"):
        return PatternRE(f"(?:{regex_of(tree).compiled.pattern})")
    parts = [_pattern(child) for child in tree.children if isinstance(child, Tree)]
    if tree.data == "expansions":
        return PatternRE(TerminalTreeToPattern().expansions([*parts]).to_regexp())
    spelled = "".join(part.to_regexp() for part in parts)
    if tree.data in ("expr", "maybe"):
        low, high = counts_of(tree)
        spelled = f"(?:{spelled}){{{low},{'' if high is None else high}}}"
    return PatternRE(spelled)
