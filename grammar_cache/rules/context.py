"""What the rules for an object or an array need from the rest."""

from typing import NamedTuple, Protocol

from grammar_cache.regular.expressions import Regular
from grammar_cache.rules.model import Alternative, Builder, Ref, Space
from grammar_cache.schema.normal_form import NormalForm
from grammar_cache.schema.shapes import Shape, Term

MAX_COUNTING_RULES = 2000
"""How many rules one object or array may spend on counting, which past that is checked after."""


class Punctuation(NamedTuple):
    comma: Alternative
    colon: Alternative
    padding: Alternative


ONE_LINE = Punctuation((", ",), (": ",), ())
FREE = Punctuation((Space(), ",", Space()), (Space(), ":", Space()), (Space(),))


class Context(Protocol):
    builder: Builder
    normal_form: NormalForm
    punctuation: Punctuation
    loose_order: bool
    """Whether only the required properties that are listed keep their order."""

    def value(self, term: Term) -> Ref: ...

    def enforceable(self, language: Regular, shape: Shape, *keywords: str) -> Regular:
        """The language, or if the engine cannot hold it a wider one, leaving the keywords."""

    def check_after(self, shape: Shape, *keywords: str) -> None:
        """Leave keywords of this shape to the final check."""
