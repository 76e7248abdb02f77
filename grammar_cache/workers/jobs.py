"""What a worker does with each kind of job."""

from functools import lru_cache

from grammar_cache.artifact import Artifact
from grammar_cache.check import Validator, build_validator, judge_samples, schema_validator
from grammar_cache.compile import compile_constraint
from grammar_cache.constraint import Constraint
from grammar_cache.engines import Engines
from grammar_cache.errors import ConstraintTooComplex, Failure, InternalError, RailbedError
from grammar_cache.workers.messages import (
    Check,
    Checked,
    Compile,
    Compiled,
    Job,
    Judged,
    JudgeSamples,
    Result,
)


def run_job(job: Job, engines: Engines) -> Result:
    try:
        match job:
            case Compile(constraint):
                return Compiled(compile_constraint(constraint, engines).encode())
            case JudgeSamples(constraint, artifact, samples):
                loaded = Artifact.decode(artifact)
                return Judged(judge_samples(constraint, loaded, engines, samples))
            case Check(constraint, stored, text):
                return Checked(_validator(constraint, stored, engines).violation(text))
    except RailbedError as error:
        return Failure.of(error)
    except MemoryError:
        return Failure.of(ConstraintTooComplex("The constraint needs more than the memory cap."))
    except RecursionError:
        return Failure.of(ConstraintTooComplex("The constraint is nested too deeply."))
    except Exception as error:
        return Failure.of(InternalError.of(error))


@lru_cache(maxsize=8)
def _validator(constraint: Constraint, artifact: bytes | None, engines: Engines) -> Validator:
    if artifact is None:
        return schema_validator(constraint)
    return build_validator(constraint, Artifact.decode(artifact), engines)
