"""From a constraint to an artifact. This runs in a worker process that can be killed."""

import json
import time

import xgrammar
import zstandard

from grammar_cache.artifact import Artifact, Form
from grammar_cache.constraint import Constraint
from grammar_cache.engines import Engines
from grammar_cache.errors import InvalidConstraint
from grammar_cache.key import grammar_key


def compile_constraint(constraint: Constraint, engines: Engines) -> Artifact:
    started = time.perf_counter()
    try:
        grammar = _parse(constraint)
        compiled = engines.xgrammar.compile(grammar)
    except (RuntimeError, ValueError) as error:
        raise InvalidConstraint(str(error)) from None
    form: Form = "compiled" if str(grammar).count("\n") < 100 else "source"
    text = compiled.serialize_json() if form == "compiled" else grammar.serialize_json()
    return Artifact(
        key=grammar_key(constraint, engines.vocabulary.digest),
        engine="xgrammar",
        form=form,
        payload=zstandard.compress(text.encode()),
        compile_ms=(time.perf_counter() - started) * 1000,
        short_forced_text=constraint.kind == "json",
    )


def _parse(constraint: Constraint) -> xgrammar.Grammar:
    text = constraint.text
    if "\0" in text:
        raise InvalidConstraint("the constraint holds a NUL character")
    match constraint.kind:
        case "json":
            return xgrammar.Grammar.from_json_schema(
                text,
                any_whitespace=not constraint.disable_any_whitespace,
                strict_mode=constraint.disable_additional_properties,
                max_whitespace_cnt=32,
            )
        case "regex":
            return xgrammar.Grammar.from_regex(text)
        case "choice":
            choices = (json.dumps(choice, ensure_ascii=False) for choice in json.loads(text))
            return xgrammar.Grammar.from_ebnf("root ::= " + " | ".join(choices))
        case "grammar" if "::=" in text:
            return xgrammar.Grammar.from_ebnf(text)
        case "grammar":
            return xgrammar.Grammar.from_lark(text)
    return xgrammar.Grammar.from_structural_tag(text)
