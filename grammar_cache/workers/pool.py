"""A bounded pool of workers, each job under a deadline that ends with SIGKILL."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from grammar_cache.errors import CompilerUnavailable, ConstraintTooComplex, Failure, Overloaded
from grammar_cache.workers.messages import Job, Result, Setup
from grammar_cache.workers.process import Template, Worker, WorkerDied

R = TypeVar("R", bound=Result)

# A job that a busy machine has starved of CPU gets this many deadlines, and so does the queue.
_PATIENCE = 3


class WorkerPool:
    def __init__(
        self, template: Template, setup: Setup, size: int, deadline_s: float, activity: str
    ) -> None:
        """`activity` opens the error messages: "Compiling the constraint"."""
        self._setup = setup
        self._deadline_s = deadline_s
        self._activity = activity
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Worker] = []
        self._template = template
        template.load(setup)

    async def ready(self) -> None:
        """Wait until a job would start at once."""
        async with self._slots:
            self._idle.append(await self._take_worker())

    async def run(self, job: Job, expect: type[R], on_start: Callable[[], None] | None = None) -> R:
        try:
            async with asyncio.timeout(self._deadline_s * _PATIENCE):
                await self._slots.acquire()
        except TimeoutError:
            raise Overloaded(f"{self._activity} waited too long for a free worker.") from None
        try:
            worker = await self._take_worker()
            if on_start:
                on_start()
            result = await self._run_on(worker, job)
        finally:
            self._slots.release()
        if isinstance(result, Failure):
            raise result.error()
        assert isinstance(result, expect)
        return result

    def close(self) -> None:
        for worker in self._idle:
            worker.kill()
        self._template.kill()

    async def _take_worker(self) -> Worker:
        while self._idle:
            if (worker := self._idle.pop()).is_alive:
                return worker
            worker.kill()
        if not self._template.is_alive:
            self._template.kill()
            self._template = Template()
            self._template.load(self._setup)
        try:
            return await self._template.fork()
        except WorkerDied:
            raise CompilerUnavailable("No grammar worker could be started.") from None

    async def _run_on(self, worker: Worker, job: Job) -> Result:
        template = self._template
        reply = asyncio.ensure_future(worker.ask(job))
        try:
            await self._await_in_time(worker, reply)
            result = reply.result()
        except BaseException as error:
            reply.cancel()
            worker.kill()
            if not isinstance(error, WorkerDied):
                raise
            if not template.is_alive:
                raise CompilerUnavailable("The grammar workers are being restarted.") from None
            raise ConstraintTooComplex(
                f"{self._activity} crashed its worker or passed the memory cap of "
                f"{self._setup.memory_cap >> 20} MiB."
            ) from None
        # What one job leaves behind would count against the next one's memory cap.
        if worker.grown_bytes() > self._setup.memory_cap // 8:
            worker.kill()
        else:
            self._idle.append(worker)
        return result

    async def _await_in_time(self, worker: Worker, reply: asyncio.Future[Result]) -> None:
        """The constraint is to blame only if its worker had the CPU for half the deadline."""
        cpu_at_start = worker.cpu_seconds()
        tick_s = self._deadline_s / 10
        for tick in range(1, 10 * _PATIENCE + 1):
            await asyncio.wait([reply], timeout=tick_s)
            if reply.done():
                return
            if tick >= 10 and worker.cpu_seconds() - cpu_at_start >= self._deadline_s / 2:
                raise ConstraintTooComplex(
                    f"{self._activity} passed the deadline of {self._deadline_s:g} s."
                )
        raise Overloaded(f"{self._activity} got too little CPU time to finish by its deadline.")
