"""The final check: does a finished answer satisfy the whole of its constraint?"""

import json
from collections.abc import Sequence

from grammar_cache.artifact import Artifact
from grammar_cache.check.by_grammar import GrammarValidator
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.check.by_tag import TagValidator
from grammar_cache.check.quick import is_quick
from grammar_cache.check.verdicts import SampleVerdict, Validator, Violation
from grammar_cache.constraint import Constraint
from grammar_cache.engines import Engines

__all__ = [
    "SampleVerdict",
    "Validator",
    "Violation",
    "build_validator",
    "is_quick",
    "judge_samples",
    "quick_validator",
    "schema_validator",
]


class _ChoiceValidator:
    def __init__(self, choices: list[str]) -> None:
        self._choices = frozenset(choices)

    def violation(self, text: str) -> Violation | None:
        return None if text in self._choices else Violation("", "the text is none of the choices")


def schema_validator(constraint: Constraint) -> Validator:
    if constraint.kind != "json":
        raise ValueError(f"a {constraint.kind} constraint has no schema")
    return SchemaValidator(json.loads(constraint.text))


def quick_validator(constraint: Constraint) -> Validator:
    """The validator for a schema or a choice, which need no engine."""
    if constraint.kind == "choice":
        return _ChoiceValidator(json.loads(constraint.text))
    return schema_validator(constraint)


def build_validator(constraint: Constraint, artifact: Artifact, engines: Engines) -> Validator:
    if constraint.kind in ("json", "choice"):
        return quick_validator(constraint)
    by_grammar = GrammarValidator(artifact, engines)
    if constraint.kind == "structural_tag":
        return TagValidator(json.loads(constraint.text)["format"], by_grammar)
    return by_grammar


def judge_samples(
    constraint: Constraint, artifact: Artifact, engines: Engines, samples: Sequence[str]
) -> list[SampleVerdict]:
    if not samples:
        return []
    grammar = GrammarValidator(artifact, engines)
    validator = build_validator(constraint, artifact, engines)
    return [
        SampleVerdict(grammar.violation(text) is None, validator.violation(text) is None)
        for text in samples
    ]
