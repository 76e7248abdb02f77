"""A replica's final check: on the event loop where that is provably quick, else in a worker."""

from grammar_cache.check import Violation, is_quick, quick_validator
from grammar_cache.constraint import Constraint
from grammar_cache.service.client import GrammarClient, Resolved
from grammar_cache.workers.messages import Check, Checked, Setup
from grammar_cache.workers.pool import WorkerPool
from grammar_cache.workers.process import Template

_WORKERS = 4
_MEMORY_CAP = 1 << 30


class Checker:
    """The workers are the replica's own, so cached grammars work while the compiler is down."""

    def __init__(self, grammars: GrammarClient, template: Template, deadline_s: float) -> None:
        self._grammars = grammars
        setup = Setup(grammars.vocabulary, _MEMORY_CAP, idle_priority=False)
        self._pool = WorkerPool(template, setup, _WORKERS, deadline_s, "Checking the answer")

    async def violation(
        self, constraint: Constraint, text: str, used: Resolved | None = None
    ) -> Violation | None:
        """`used` is the grammar that generated the text, which saves looking it up again."""
        if is_quick(constraint, text):
            return quick_validator(constraint).violation(text)
        artifact = None
        if constraint.kind != "json":
            if used is None or used.constraint != constraint:
                used = await self._grammars.resolve(constraint)
            artifact = used.artifact
        return (await self._pool.run(Check(constraint, artifact, text), Checked)).violation

    async def ready(self) -> None:
        await self._pool.ready()

    def close(self) -> None:
        self._pool.close()
