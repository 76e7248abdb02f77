"""A replica's final check. It never runs on the event loop, since its cost is not known ahead."""

from grammar_cache.check import Violation
from grammar_cache.service.workers.messages import AnswerJob, Check, Checked, Setup
from grammar_cache.service.workers.pool import R, WorkerPool
from grammar_cache.service.workers.process import Template
from grammar_cache.vocabulary import Vocabulary

_WORKERS = 4
_SLOW_WORKERS = 2
_MEMORY_CAP = 1 << 30
# A large grammar or a long answer takes longer to check, so it gets more time.
_CHARACTERS_A_DEADLINE = 50_000
_MAX_DEADLINES = 5


class Checker:
    """The workers are the replica's own, so cached grammars work while the compiler is down."""

    def __init__(self, vocabulary: Vocabulary, template: Template, deadline_s: float) -> None:
        setup = Setup(vocabulary, _MEMORY_CAP, idle_priority=False)
        self._pool = WorkerPool(
            template, setup, _WORKERS, deadline_s, "Checking the answer", _SLOW_WORKERS
        )

    async def check(self, job: Check) -> Checked:
        try:
            job.text.encode()
        except UnicodeEncodeError as error:
            return Checked(Violation("", f"character {error.start + 1} is a lone surrogate"))
        return await self.run(job, Checked)

    async def run(self, job: AnswerJob, expect: type[R]) -> R:
        size = len(job.constraint.text) + len(job.text)
        deadlines = min(1 + size // _CHARACTERS_A_DEADLINE, _MAX_DEADLINES)
        return await self._pool.run(job, expect, deadlines=deadlines)

    async def ready(self) -> None:
        await self._pool.ready()

    def close(self) -> None:
        self._pool.close()
