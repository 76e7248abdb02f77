"""The jobs of the compiler's workers, which have both engines loaded."""

from collections.abc import Callable

from grammar_cache.artifact import Artifact
from grammar_cache.compiler.compile import compile_constraint, warm_up
from grammar_cache.compiler.samples import judge_samples
from grammar_cache.engines.engines import Engines
from grammar_cache.service.workers.messages import Compile, Compiled, Judged, JudgeSamples
from grammar_cache.vocabulary import Vocabulary


def prepare(vocabulary: Vocabulary) -> Callable[[Compile | JudgeSamples], Compiled | Judged]:
    engines = Engines(vocabulary)
    warm_up(engines)

    def run(job: Compile | JudgeSamples) -> Compiled | Judged:
        if isinstance(job, Compile):
            return Compiled(compile_constraint(job.constraint, engines).encode())
        artifact = Artifact.decode(job.artifact)
        return Judged(judge_samples(job.constraint, artifact, engines, job.samples))

    return run
