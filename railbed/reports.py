"""The reports of `railbed check`. This module imports torch, so `--help` must not import it."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from app.api.precompile import Precompiled, precompile
from app.demands import Tool
from app.families.grammar import output_grammar
from app.families.markup import OutputMarkup
from app.families.table import family_of
from app.settings import Limits
from grammar_cache.check import build_validator
from grammar_cache.compiler.compile import compile_constraint
from grammar_cache.compiler.samples import GrammarValidator
from grammar_cache.compiler.warnings.mistakes import why_unconstraining
from grammar_cache.constraint import Constraint, may_be_verbatim
from grammar_cache.engines.engines import Engines
from grammar_cache.errors import InvalidConstraint, RailbedError
from grammar_cache.files import Kind, read_bodies
from grammar_cache.service.client import Resolved
from grammar_cache.vocabulary import Vocabulary

Report = dict[str, Any]

# There is no server to take the markup from, and a tool's schema compiles alike in every markup.
_CALL_GRAMMAR = partial(output_grammar, markup=OutputMarkup(family_of("hermes", ())))
_CALL_START, _CALL_END = "<tool_call>\n", "\n</tool_call>"
_CALL = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"]*)"\s*,\s*"arguments"\s*:')


class NoTokenizer(Exception):
    pass


@dataclass
class Reporter:
    model: str
    kind: Kind | None
    overrides: dict[str, bool]
    samples: list[str]

    def on_file(self, file: Path) -> Iterator[Report]:
        """Yield a report for each constraint in the file."""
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
        _require_a_constraint(compiled)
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
        for sample in samples:
            before, after = _markup_around(sample, compiled.tools) if compiled.tools else ("", "")
            rejection = grammar.violation(sample, before, after)
            violation = validator.violation(before + sample + after)
            yield {
                "accepted": rejection is None,
                "valid": violation is None,
                "rejection": msgspec.to_builtins(rejection),
                "violation": msgspec.to_builtins(violation),
            }


def _require_a_constraint(compiled: Precompiled) -> None:
    """Refuse a file that constrains nothing, since every sample would pass it."""
    constraint, reasons = compiled.grammar.constraint, []
    if constraint.kind == "json":
        reasons = [why_unconstraining(json.loads(constraint.text))]
    elif compiled.tools:
        reasons = [_why_unenforced(tool) for tool in compiled.tools.values()]
    if reasons and all(reasons):
        raise InvalidConstraint(f"this constrains nothing: {reasons[0]}")


def _why_unenforced(tool: Tool) -> str | None:
    if tool.schema is None:
        reason = tool.warnings[-1] if tool.warnings else "`strict: false` lifts its schema"
    else:
        reason = why_unconstraining(tool.schema) or ""
    return f"the tool {tool.name!r:.80}: {reason}" if reason else None


def _markup_around(sample: str, tools: Mapping[str, Tool]) -> tuple[str, str]:
    """Return the markup that makes the sample a tool call. Without it, any text would be valid."""
    if _CALL_START.strip() in sample:
        return "", ""
    named = _CALL.match(sample)
    name = named[1] if named else next(iter(tools))
    if name in tools and (reason := _why_unenforced(tools[name])):
        raise InvalidConstraint(f"any sample would pass {reason}")
    if named:
        return _CALL_START, _CALL_END
    if len(tools) > 1:
        raise InvalidConstraint(
            'there are several tools, so a sample must be a call: {"name": "…", "arguments": {…}}'
        )
    return f'{_CALL_START}{{"name": "{name}", "arguments": ', f"}}{_CALL_END}"


def _refusal(error: RailbedError) -> Report:
    return {"error": {"code": error.code, "message": str(error), **error.details()}}
