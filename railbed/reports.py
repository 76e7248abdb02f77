"""What `railbed check` finds in a file. This imports torch, which `--help` should not wait for."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from app.families.grammar import turn_grammar
from app.families.markup import Turn
from app.families.table import family_of
from app.precompile import Precompiled, precompile
from app.settings import Limits
from grammar_cache.check import build_validator
from grammar_cache.compile import compile_constraint
from grammar_cache.constraint import Constraint, may_be_verbatim
from grammar_cache.engines import Engines
from grammar_cache.errors import InvalidConstraint, RailbedError
from grammar_cache.files import Kind, read_bodies
from grammar_cache.samples import GrammarValidator
from grammar_cache.service.client import Resolved
from grammar_cache.vocabulary import Vocabulary

Report = dict[str, Any]

# There is no server whose markup to use, and a tool's schema fares alike in each.
_CALL_GRAMMAR = partial(turn_grammar, turn=Turn(family_of("hermes", ())))


class NoTokenizer(Exception):
    pass


@dataclass
class Reporter:
    model: str
    kind: Kind | None
    overrides: dict[str, bool]
    samples: list[str]

    def on_file(self, file: Path) -> Iterator[Report]:
        """One for each constraint in it."""
        try:
            bodies = read_bodies(file, self.kind)
        except RailbedError as error:
            yield {"file": str(file)} | _refusal(error)
            return
        for number, body in enumerate(bodies, start=1):
            entry = {"entry": number} if len(bodies) > 1 else {}
            try:
                found = self._on_body(body | self.overrides)
            except RailbedError as error:
                found = _refusal(error)
            yield {"file": str(file), **entry, **found}

    @cached_property
    def _engines(self) -> Engines:
        try:
            return Engines(Vocabulary.from_pretrained(self.model))
        except (OSError, ValueError) as error:
            raise NoTokenizer(f"cannot load the tokenizer of {self.model}: {error}") from None

    def _on_body(self, body: dict[str, Any]) -> Report:
        samples = body.pop("samples", None) or []
        if not isinstance(samples, list) or not all(isinstance(text, str) for text in samples):
            raise InvalidConstraint("`samples` must be a list of strings")
        compiled = asyncio.run(precompile(body, Limits(), self._compile, _CALL_GRAMMAR))
        return {
            "kind": "tools" if compiled.tools else compiled.grammar.constraint.kind,
            **compiled.description(),
            "samples": list(self._judge(compiled, samples + self.samples)),
        }

    async def _compile(self, constraint: Constraint) -> Resolved:
        artifact = compile_constraint(constraint, self._engines)
        return Resolved(constraint, artifact.key, artifact.encode(), "miss")

    def _judge(self, compiled: Precompiled, samples: list[str]) -> Iterator[Report]:
        if not samples:
            return
        constraint, engines = compiled.grammar.constraint, self._engines
        grammar = GrammarValidator(compiled.artifact, engines, may_be_verbatim(constraint.text))
        validator = build_validator(constraint, engines.vocabulary)
        for text in samples:
            rejection, violation = grammar.violation(text), validator.violation(text)
            yield {
                "accepted": rejection is None,
                "valid": violation is None,
                "rejection": msgspec.to_builtins(rejection),
                "violation": msgspec.to_builtins(violation),
            }


def _refusal(error: RailbedError) -> Report:
    return {"error": {"code": error.code, "message": str(error), **error.details()}}
