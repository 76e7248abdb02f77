"""Compiled grammars as tests like to handle them."""

import json
from functools import cached_property

import zstandard

from grammar_cache.artifact import Artifact
from grammar_cache.check import build_validator
from grammar_cache.compiler.compile import compile_constraint
from grammar_cache.compiler.rules.ebnf import rule_name, to_ebnf
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.compiler.samples import GrammarValidator
from grammar_cache.constraint import read_constraint
from grammar_cache.engines.matcher import empty_row, tokens_of

LIFTED = {"disable_any_whitespace": False, "disable_additional_properties": False}


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


class Compiled:
    def __init__(self, constraint, artifact, engines):
        self.constraint = constraint
        self.artifact = Artifact.decode(artifact.encode())
        self.engines = engines

    @classmethod
    def of(cls, structured_outputs, engines):
        constraint = read_constraint(structured_outputs)
        return cls(constraint, compile_constraint(constraint, engines), engines)

    @classmethod
    def on(cls, engine, schema, engines, *, short_forced_text=True, **flags):
        """A schema on the engine named, whichever would have been chosen."""
        import xgrammar

        constraint = read_constraint({"json": schema, **flags})
        values = JsonRules(constraint)
        root = values.add(schema).rule
        rules, checked_after = values.finish([root])
        if engine == "xgrammar":
            parsed = xgrammar.Grammar.from_ebnf(to_ebnf(rules), root_rule_name=rule_name(root))
            source = parsed.serialize_json()
        else:
            source = to_lark(rules, root)
        payload = zstandard.compress(source.encode())
        artifact = Artifact("", engine, "source", payload, 0, checked_after, (), short_forced_text)
        return cls(constraint, artifact, engines)

    @cached_property
    def grammar(self):
        return self.engines.load(self.artifact)

    @cached_property
    def validator(self):
        return build_validator(self.constraint, self.engines.vocabulary)

    @cached_property
    def _by_grammar(self):
        return GrammarValidator(self.artifact, self.engines)

    @property
    def checked_after(self):
        return [(entry.pointer, entry.keyword) for entry in self.artifact.checked_after]

    def accepts(self, text):
        return self._by_grammar.violation(text) is None

    def is_valid(self, text):
        return self.validator.violation(text) is None

    def matcher(self, after="", stops=None):
        matcher = self.grammar.matcher(stops or self.engines.vocabulary.stop_tokens)
        assert all(map(matcher.accept, self.engines.encode(after)))
        return matcher

    def allowed(self, matcher):
        row = empty_row(self.engines.vocabulary)
        matcher.fill_mask(row)
        return set(tokens_of(row).tolist())

    def walk(self, rng, steps=300):
        """A random answer that follows the masks, or None if it has not ended in time."""
        vocabulary = self.engines.vocabulary
        matcher, row, text = self.matcher(), empty_row(vocabulary), b""
        for _ in range(steps):
            if matcher.can_stop() and rng.random() < 0.3:
                return text.decode()
            matcher.fill_mask(row)
            token = self.engines.walker.choose(row, rng, haste=0.5)
            assert token is not None, f"nothing is allowed after {text}"
            assert matcher.accept(token), (
                f"the mask allowed {vocabulary.tokens[token]} after {text}"
            )
            if matcher.is_terminated():
                return text.decode()
            text += vocabulary.tokens[token]
        return None
