"""A bounded pool of workers, each job under a deadline that ends with SIGKILL."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from grammar_cache.errors import CompilerUnavailable, ConstraintTooComplex, Failure, Overloaded
from grammar_cache.service.workers.lane import Lane
from grammar_cache.service.workers.messages import Job, Result, Setup
from grammar_cache.service.workers.process import Template, Worker, WorkerDied

R = TypeVar("R", bound=Result)

# A job that a busy machine has starved of CPU gets this many deadlines, and so does the queue.
_PATIENCE = 3
# A job is preempted after this much CPU time, divided by the number of jobs that wait.
_SLICE_S = 0.1
_MIN_SLICE_S = 0.015


class _Preempted(Exception):
    pass


class WorkerPool:
    def __init__(
        self,
        template: Template,
        setup: Setup,
        size: int,
        deadline_s: float,
        activity: str,
        slow_size: int = 0,
    ) -> None:
        """Start a pool. `activity` begins its error messages, as in "Compiling the constraint".

        With a `slow_size`, a long job that delays others is killed and restarted on one of that
        many extra workers.
        """
        self._setup = setup
        self._deadline_s = deadline_s
        self._activity = activity
        self._lane = Lane(size, from_both_ends=bool(slow_size))
        self._slow_lane = Lane(slow_size) if slow_size else None
        self._idle: list[Worker] = []
        self._template = template
        template.load(setup)

    async def ready(self) -> None:
        """Wait until a job would start at once."""
        await self._lane.enter(None)
        try:
            self._idle.append(await self._take_worker())
        finally:
            self._lane.leave()

    async def run(
        self,
        job: Job,
        expect: type[R],
        on_start: Callable[[], None] | None = None,
        deadlines: int = 1,
    ) -> R:
        """A job with a large input may be given several `deadlines`."""
        deadline_s = self._deadline_s * deadlines
        try:
            result = await self._run_in(self._lane, job, deadline_s, on_start)
        except _Preempted:
            assert self._slow_lane
            result = await self._run_in(self._slow_lane, job, deadline_s, None)
        if isinstance(result, Failure):
            raise result.error()
        assert isinstance(result, expect)
        return result

    def close(self) -> None:
        for worker in self._idle:
            worker.kill()
        self._template.kill()

    async def _run_in(
        self, lane: Lane, job: Job, deadline_s: float, on_start: Callable[[], None] | None
    ) -> Result:
        try:
            async with asyncio.timeout(self._deadline_s * _PATIENCE):
                await lane.enter(job.constraint)
        except TimeoutError:
            raise Overloaded(f"{self._activity} waited too long for a free worker.") from None
        try:
            worker = await self._take_worker()
            if on_start:
                on_start()
            return await self._run_on(worker, job, deadline_s, self._slow_lane not in (None, lane))
        finally:
            lane.leave()

    async def _take_worker(self) -> Worker:
        while self._idle:
            if (worker := self._idle.pop()).is_alive:
                return worker
            worker.kill()
        if not self._template.is_alive:
            self._template.kill()
            self._template = Template(self._template.role)
            self._template.load(self._setup)
        try:
            return await self._template.fork()
        except WorkerDied:
            raise CompilerUnavailable("No grammar worker could be started.") from None

    async def _run_on(self, worker: Worker, job: Job, deadline_s: float, can_yield: bool) -> Result:
        template = self._template
        reply = asyncio.ensure_future(worker.ask(job))
        try:
            await self._await_in_time(worker, reply, deadline_s, can_yield)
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
        # Memory that one job leaves allocated would count against the next job's cap.
        if worker.grown_bytes() > self._setup.memory_cap // 8:
            worker.kill()
        else:
            self._idle.append(worker)
        return result

    async def _await_in_time(
        self, worker: Worker, reply: asyncio.Future[Result], deadline_s: float, can_yield: bool
    ) -> None:
        """Wait for the reply. Blame the constraint only if it had the CPU for half the deadline."""
        cpu_at_start = worker.cpu_seconds()
        ticks = max(10, round(deadline_s / _MIN_SLICE_S) * can_yield)
        for tick in range(1, ticks * _PATIENCE + 1):
            await asyncio.wait([reply], timeout=deadline_s / ticks)
            if reply.done():
                return
            used_s, waiting = worker.cpu_seconds() - cpu_at_start, self._lane.waiting
            if tick >= ticks and used_s >= deadline_s / 2:
                raise ConstraintTooComplex(
                    f"{self._activity} passed the deadline of {deadline_s:g} s."
                )
            if can_yield and waiting and used_s >= max(_MIN_SLICE_S, _SLICE_S / waiting):
                raise _Preempted
        raise Overloaded(f"{self._activity} got too little CPU time to finish by its deadline.")
