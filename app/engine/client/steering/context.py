"""What steering needs to know, and the step back that it can take."""

from dataclasses import dataclass

from app.demands import Demands
from app.families.markup import OutputMarkup
from grammar_cache.artifact import CheckedAfter
from grammar_cache.constraint import Constraint
from grammar_cache.engines.encoder import Encoder
from grammar_cache.service.checker import Checker
from grammar_cache.vocabulary import Vocabulary


@dataclass(frozen=True)
class Context:
    """The choices of one prompt share it."""

    demands: Demands
    output_markup: OutputMarkup | None
    constraint: Constraint
    """It covers the whole text, with any markup."""
    checked_after: tuple[CheckedAfter, ...]
    budget: int
    """The answer may have this many tokens, with those of a prefill."""
    is_stream: bool
    has_logprobs: bool
    vocabulary: Vocabulary
    encoder: Encoder
    checker: Checker


@dataclass(frozen=True)
class Rewind:
    """The answer keeps its first characters, gets `insert`, and is generated on from there."""

    keep: int
    insert: str = ""
    ends_value: bool = False
    avoid: tuple[str, ...] = ()
    in_set: bool = False
