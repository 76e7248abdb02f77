"""From a constraint to an artifact. This runs in a worker process that can be killed."""

import json
import time
from collections.abc import Iterator
from typing import NamedTuple

import xgrammar
import zstandard

from grammar_cache.artifact import Artifact, EngineName, Form
from grammar_cache.check import build_validator
from grammar_cache.compiler.grammars.lark_extensions import place_in_text
from grammar_cache.compiler.key import grammar_key
from grammar_cache.compiler.sources import from_grammar, from_rules, from_tag
from grammar_cache.compiler.sources.source import Source, refusing
from grammar_cache.compiler.tags import formats
from grammar_cache.compiler.warnings import find_warnings
from grammar_cache.constraint import Constraint, read_constraint
from grammar_cache.engines import shrink
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.llguidance_engine import LlguidanceError
from grammar_cache.engines.matcher import Grammar
from grammar_cache.engines.walks import Timing
from grammar_cache.errors import ConstraintError, ConstraintTooComplex, InvalidConstraint

# Milliseconds a step, sustained. Below this the other engine is not tried. The bar is lower for
# llguidance because trying xgrammar after it can take seconds.
FAST_MASK_MS: dict[EngineName, float] = {"xgrammar": 1.0, "llguidance": 5.0}
# Below the server's default budget for a token, which also has to pay for drafts.
MAX_SUSTAINED_MASK_MS = 15.0
MAX_SINGLE_MASK_MS = 200.0
# Writing takes about a tenth of a second for each megabyte.
MAX_UNSHRUNK_BYTES = 8_000_000
# Our own rules are nearly unambiguous. A caller's regex or grammar may slow as its text grows.
_WALK_STEPS = {"json": 96, "choice": 32, "structural_tag": 96, "regex": 512, "grammar": 512}


class _Trial(NamedTuple):
    source: Source
    compiled: xgrammar.CompiledGrammar | None
    timing: Timing

    @property
    def engine(self) -> EngineName:
        return "llguidance" if self.compiled is None else "xgrammar"

    @property
    def weighed_ms(self) -> float:
        return self.timing.sustained_ms + self.source.handicap_ms


def compile_constraint(constraint: Constraint, engines: Engines) -> Artifact:
    started = time.perf_counter()
    try:
        trial = _choose(constraint, engines)
        # What the final check cannot read is better refused now than after an answer is written.
        build_validator(constraint, engines.vocabulary)
    except RecursionError:
        raise ConstraintTooComplex("the constraint nests or chains too deeply to compile") from None
    except ConstraintError as error:
        for pointer, text in _grammars_in(constraint):
            if place := place_in_text(error.place.pointer or "", text, pointer):
                raise type(error)(error.reason, place) from None
        raise
    form, payload = _serialize(trial)
    warnings = find_warnings(constraint)
    return Artifact(
        key=grammar_key(constraint, engines.vocabulary.digest),
        engine=trial.engine,
        form=form,
        payload=zstandard.compress(payload),
        compile_ms=(time.perf_counter() - started) * 1000,
        checked_after=trial.source.checked_after,
        named_tokens=trial.source.named_tokens,
        short_forced_text=trial.source.short_forced_text,
        warnings=warnings,
    )


def _grammars_in(constraint: Constraint) -> Iterator[tuple[str, str]]:
    if constraint.kind == "grammar":
        yield "", constraint.text
    elif constraint.kind == "structural_tag":
        for pointer, form in formats.walk(json.loads(constraint.text)["format"]):
            if isinstance(form.get("grammar"), str):
                yield f"{pointer}/grammar", form["grammar"]


def warm_up(engines: Engines) -> None:
    """Fill the caches that nearly every schema needs. Call this before forking workers."""
    kinds = [{"type": kind} for kind in ("string", "number", "integer")]
    schema = {"type": "array", "prefixItems": kinds, "items": False}
    compile_constraint(read_constraint({"json": schema}), engines)


def sources(constraint: Constraint, engines: Engines) -> Iterator[Source]:
    match constraint.kind:
        case "json":
            return from_rules.of_schema(constraint, engines)
        case "regex":
            return from_rules.of_regex(constraint)
        case "choice":
            return from_rules.of_choice(constraint)
        case "grammar":
            return from_grammar.of_grammar(constraint, engines)
        case "structural_tag":
            return from_tag.of_tag(constraint, engines)


def _choose(constraint: Constraint, engines: Engines) -> _Trial:
    """Choose the first engine that masks fast, or else the faster of those within the limits."""
    usable: list[_Trial] = []
    refusals: list[ConstraintError] = []
    for source in sources(constraint, engines):
        try:
            compiled, grammar = _build(source, engines)
            timing = engines.walker.time(grammar, _WALK_STEPS[constraint.kind])
            _check(timing)
        except ConstraintError as refusal:
            refusals.append(refusal)
            continue
        usable.append(_Trial(source, compiled, timing))
        if timing.sustained_ms <= FAST_MASK_MS[usable[-1].engine]:
            break
    if not usable:
        raise refusals[0]
    # Speed is never bought with keywords.
    return min(usable, key=lambda t: (len(t.source.checked_after), t.weighed_ms))


def _build(source: Source, engines: Engines) -> tuple[xgrammar.CompiledGrammar | None, Grammar]:
    compiled = None
    if isinstance(source.grammar, str):
        try:
            start, size = engines.llguidance.parsers(source.grammar)
        except LlguidanceError as error:
            reason = str(error).partition("\n")[0]
            raise ConstraintTooComplex(
                f"the grammar is too large to build: {reason:.120}"
            ) from None
    else:
        with refusing("the grammar"):
            compiled = engines.xgrammar.compile(source.grammar)
        start, size = engines.xgrammar.parsers(compiled)
    return compiled, engines.grammar(start, size, source.named_tokens, source.short_forced_text)


def _check(timing: Timing) -> None:
    if timing.dead_end is not None:
        text = timing.dead_end[-60:].decode(errors="replace")
        raise InvalidConstraint(f"the constraint allows {text!r}, and after it no token and no end")
    if timing.sustained_ms > MAX_SUSTAINED_MASK_MS or timing.worst_ms > MAX_SINGLE_MASK_MS:
        raise ConstraintTooComplex(
            f"the grammar is too slow to follow: {timing.sustained_ms:.0f} ms a token and "
            f"{timing.worst_ms:.0f} ms at worst, where the limits are {MAX_SUSTAINED_MASK_MS:.0f} "
            f"and {MAX_SINGLE_MASK_MS:.0f}; "
            "look for rules or repeats that match one text in many ways"
        )


def _serialize(trial: _Trial) -> tuple[Form, bytes]:
    grammar, compiled = trial.source.grammar, trial.compiled
    if compiled and shrink.predict_unshrunk_bytes(str(compiled.grammar)) <= MAX_UNSHRUNK_BYTES:
        return "compiled", shrink.shrink(compiled.serialize_json())
    return "source", (grammar if isinstance(grammar, str) else grammar.serialize_json()).encode()
