"""What the rules for an object or an array need from `JsonRules`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from grammar_cache.compiler.regular.expressions import Regular
from grammar_cache.compiler.rules.model import Alternative, Builder, Ref, Space
from grammar_cache.compiler.schema.normal_form import NormalForm
from grammar_cache.compiler.schema.shapes import Shape, Term
from grammar_cache.notation import Notation

MAX_COUNTING_RULES = 2000
"""A count that needs more rules than this, in one object or array, is checked after."""


class Punctuation(NamedTuple):
    comma: Alternative
    colon: Alternative
    padding: Alternative

    def within(self, notation: Notation) -> "Punctuation":
        """Prefer the notation's own comma. It allows no whitespace, and keys bring their colon."""
        return self if notation.comma is None else Punctuation(literals(notation.comma), (), ())


def literals(*texts: str) -> Alternative:
    return tuple(text for text in texts if text)


ONE_LINE = Punctuation((", ",), (": ",), ())
FREE = Punctuation((Space(), ",", Space()), (Space(), ":", Space()), (Space(),))


class Context(Protocol):
    builder: Builder
    normal_form: NormalForm
    punctuation: Punctuation

    def value(self, term: Term, notation: Notation) -> Ref: ...

    def enforceable(
        self, language: Regular, spell: Callable[[Regular], Regular], shape: Shape, *keywords: str
    ) -> Regular:
        """Return the language if the engine can enforce its spelling. Otherwise widen it, and leave
        the keywords to the final check."""

    def check_after(self, shape: Shape, *keywords: str) -> None:
        """Leave keywords of this shape to the final check."""
