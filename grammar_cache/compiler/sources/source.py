"""A grammar for one engine, not yet compiled or timed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import xgrammar

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.rules.ebnf import rule_name, to_ebnf
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.compiler.rules.model import Rules
from grammar_cache.errors import InvalidConstraint, Place


class Source(NamedTuple):
    grammar: xgrammar.Grammar | str
    """The grammar is parsed for xgrammar, or is Lark text for llguidance."""
    checked_after: tuple[CheckedAfter, ...] = ()
    named_tokens: tuple[int, ...] = ()
    short_forced_text: bool = False
    handicap_ms: float = 0
    """The source may lack some valid texts, so it must mask this much faster to be chosen."""


class OwnGrammar(NamedTuple):
    """Finished rules of our own can be written for either engine."""

    root: int
    rules: Rules
    checked_after: tuple[CheckedAfter, ...] = ()

    def parsed(self) -> xgrammar.Grammar:
        return xgrammar.Grammar.from_ebnf(to_ebnf(self.rules), root_rule_name=rule_name(self.root))

    def lark(self) -> str:
        return to_lark(self.rules, self.root)


# xgrammar starts a complaint with the time and a place in its own source.
_NOISE = re.compile(r"\[[\d:]+\] \S+:\d+: (Check failed: .*? is false: )?")
# It has no field for a position. It counts columns in bytes.
_POSITIONED = re.compile(r"[\w ]+ error at line (\d+), column (\d+): (.*)")


@contextmanager
def refusing(what: str, text: str | None = None) -> Iterator[None]:
    """Turn an engine's complaint into a refusal, with its position if the engine read `text`."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        complaint = _NOISE.sub("", str(error)).strip()
        if text is not None and (found := _POSITIONED.match(complaint)):
            line = int(found[1])
            before = "".join(text.split("\n")[line - 1 : line]).encode()[: int(found[2]) - 1]
            place = Place(None, line, len(before.decode(errors="ignore")) + 1)
            raise InvalidConstraint(f"{found[3]:.500}", place) from None
        reason = " ".join(complaint.split())
        raise InvalidConstraint(f"{what} is not valid: {reason:.500}") from None
