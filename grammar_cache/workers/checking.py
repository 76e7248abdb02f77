"""The job of a replica's check workers. They load no engine, so they are small and fork quickly."""

from collections.abc import Callable
from functools import lru_cache, partial

from grammar_cache.check import build_validator
from grammar_cache.constraint import Constraint
from grammar_cache.vocabulary import Vocabulary
from grammar_cache.workers.messages import Check, Checked

_KEPT_VALIDATORS = 64
# The libraries set themselves up on first use, which would be paid again after each fork.
_WARM_UP = (
    Constraint("json", '{"format":"date","pattern":"1"}'),
    Constraint("grammar", r"start: /\p{L}/"),
)


def prepare(vocabulary: Vocabulary) -> Callable[[Check], Checked]:
    validator = lru_cache(_KEPT_VALIDATORS)(partial(build_validator, vocabulary=vocabulary))
    for constraint in _WARM_UP:
        validator(constraint).violation('"2001-01-01"')
    return lambda job: Checked(validator(job.constraint).violation(job.text))
