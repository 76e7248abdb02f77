"""A grammar for one engine, not yet compiled or timed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import xgrammar

from grammar_cache.artifact import CheckedAfter
from grammar_cache.errors import InvalidConstraint


class Source(NamedTuple):
    grammar: xgrammar.Grammar | str
    """Parsed for xgrammar, or Lark text for llguidance."""
    checked_after: tuple[CheckedAfter, ...] = ()
    named_tokens: tuple[int, ...] = ()
    short_forced_text: bool = False
    handicap_ms: float = 0
    """How much faster it must mask to be chosen, since it may lack texts of the constraint."""


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turns an engine's complaint about its input into a refusal."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        # xgrammar starts with the time and a place in its own source.
        noise = r"\[[\d:]+\] \S+:\d+: (Check failed: .*? is false: )?"
        reason = " ".join(re.sub(noise, "", str(error)).split())
        raise InvalidConstraint(f"{what} is not valid: {reason:.500}") from None
