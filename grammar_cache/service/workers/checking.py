"""The jobs of a replica's check workers. They load no engine, so they are small and fork fast."""

import json
from collections.abc import Callable
from functools import lru_cache, partial

from grammar_cache.check import build_validator
from grammar_cache.check.verbatim import quoting
from grammar_cache.constraint import Constraint
from grammar_cache.engines.encoder import Encoder
from grammar_cache.partial.closing import Closer
from grammar_cache.partial.endings import Endings
from grammar_cache.partial.filling import fill
from grammar_cache.partial.inspecting import Inspector
from grammar_cache.partial.parsing import Parser
from grammar_cache.partial.places import Places
from grammar_cache.partial.rules import rules_of
from grammar_cache.partial.spans import find_spans
from grammar_cache.service.workers.messages import (
    AnswerJob,
    Check,
    Checked,
    Close,
    Fill,
    Respell,
    Result,
)
from grammar_cache.vocabulary import Vocabulary

_KEPT = 64
# The libraries set themselves up on first use, which would be paid again after each fork.
_WARM_UP = (
    Constraint("json", '{"format":"date","pattern":"1"}'),
    Constraint("grammar", r"start: /\p{L}/"),
)


class _Jobs:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._spell = Encoder.by_longest(vocabulary).encode
        self.validator = lru_cache(_KEPT)(partial(build_validator, vocabulary=vocabulary))
        self._inspector = lru_cache(_KEPT)(lambda schema: Inspector(json.loads(schema)))
        self._places = lru_cache(_KEPT)(lambda schema: Places(json.loads(schema)))
        self._grammar = lru_cache(_KEPT)(self._new_grammar)
        self._closer = lru_cache(_KEPT)(self._new_closer)

    def run(self, job: AnswerJob) -> Result:
        if isinstance(job, Close):
            closer = self._closer(job.constraint, job.answer_id)
            return closer.close(job.text, job.token_ends, job.budget, job.fixed)
        quotable = None if job.messages is None else list(job.messages.values())
        with quoting(quotable):
            if isinstance(job, Check):
                return self._check(job)
            inspector = self._inspector(job.constraint.text)
            if isinstance(job, Respell):
                return inspector.respell(
                    job.text, job.written, quotable or (), is_whole=job.is_whole
                )
            if isinstance(job, Fill):
                return fill(job.text, job.kept, inspector, quotable or ())
            return inspector.inspect(job.text, job.checked_after, is_whole=job.is_whole)

    def _check(self, job: Check) -> Checked:
        violation = self.validator(job.constraint).violation(job.text)
        if violation or not job.messages or job.constraint.kind != "json":
            return Checked(violation)
        return Checked(None, find_spans(job.text, self._places(job.constraint.text), job.messages))

    def _new_grammar(self, constraint: Constraint) -> tuple[Endings, int]:
        rules, root = rules_of(constraint, self._vocabulary)
        return Endings(rules), root

    def _new_closer(self, constraint: Constraint, answer_id: str) -> Closer:
        is_json = constraint.kind in ("json", "structural_tag")
        return Closer(Parser(*self._grammar(constraint)), self._spell, is_json)


def prepare(vocabulary: Vocabulary) -> Callable[[AnswerJob], Result]:
    jobs = _Jobs(vocabulary)
    for constraint in _WARM_UP:
        jobs.validator(constraint).violation('"2001-01-01"')
    return jobs.run
