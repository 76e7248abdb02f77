"""The final check: does a finished answer satisfy the whole of its constraint?

It reads the constraint as the caller sent it, and shares no reader with the compiler, so that one
misreading cannot pass both. What it cannot read, it refuses.
"""

import json

from grammar_cache.check.by_grammar import read_grammar
from grammar_cache.check.by_regex import RegexValidator
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.check.by_tag import read_tag
from grammar_cache.check.recognizer import ExpressionValidator
from grammar_cache.check.tokens import TokenTexts
from grammar_cache.check.verdicts import SampleVerdict, Validator, Violation
from grammar_cache.constraint import Constraint
from grammar_cache.vocabulary import Vocabulary

__all__ = ["SampleVerdict", "Validator", "Violation", "build_validator"]


class _ChoiceValidator:
    def __init__(self, choices: list[str]) -> None:
        self._choices = frozenset(choices)

    def violation(self, text: str) -> Violation | None:
        return None if text in self._choices else Violation("", "the text is none of the choices")


def build_validator(constraint: Constraint, vocabulary: Vocabulary) -> Validator:
    """The vocabulary spells the tokens that a grammar or a tag names."""
    match constraint.kind:
        case "json":
            return SchemaValidator(json.loads(constraint.text))
        case "choice":
            return _ChoiceValidator(json.loads(constraint.text))
        case "regex":
            return RegexValidator(constraint.text)
        case "grammar":
            return ExpressionValidator(read_grammar(constraint.text, TokenTexts(vocabulary)))
        case "structural_tag":
            root = json.loads(constraint.text)["format"]
            return ExpressionValidator(read_tag(root, TokenTexts(vocabulary)))
