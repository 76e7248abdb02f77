"""Noticing a hung engine, and ending one for good."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil
from vllm import envs
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError

logger = logging.getLogger("railbed")

_PERIOD_S = 2
# Compiling a kernel takes thousands a second. A deadlock, spinning or asleep, takes next to none.
_WORKING_FAULTS_PER_S = 20
_VLLM_SHARED_MEMORY = ("psm_", "sem.mp-", "vllm_dist_")


class Watchdog:
    def __init__(self, engine: AsyncLLM, timeout_s: float) -> None:
        self._engine = engine
        self._timeout_s = timeout_s
        self._sees_workers = not engine.vllm_config.parallel_config.use_ray
        # Listed now: once the core is dead, its workers are nobody's children.
        manager = engine.engine_core.resources.engine_manager
        cores = [psutil.Process(process.pid) for process in manager.processes]
        self._processes = cores + [child for core in cores for child in core.children(True)]

    def unlink_shared_memory(self) -> None:
        """Every process has mapped its queues by now. With no name, they are freed however the
        processes end: Ray kills the tracker that would otherwise remove them."""
        inodes = {
            int(line.split()[4])
            for process in self._processes
            for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines()
            if " /dev/shm/" in line
        }
        for entry in os.scandir("/dev/shm"):
            if entry.name.startswith(_VLLM_SHARED_MEMORY) and entry.inode() in inodes:
                Path(entry.path).unlink(missing_ok=True)

    async def watch(self) -> None:
        """vLLM's own check passes a hung engine. A round trip through its step loop does not."""
        try:
            while not self._engine.errored:
                await self._round_trip()
                await asyncio.sleep(_PERIOD_S)
        except TimeoutError as error:
            logger.error("The engine %s: killing it.", error)
        except EngineDeadError:
            pass
        self._kill()  # This fails its requests at once.

    def stop_engine(self) -> None:
        self._engine.shutdown()
        self._kill()

    async def _round_trip(self) -> None:
        """A step that is still at work, as on a kernel's first compile, gets vLLM's own limit."""
        began, answer = time.monotonic(), asyncio.ensure_future(self._engine.is_sleeping())
        longest_s = max(self._timeout_s, envs.VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS)
        # The first half of a hung step's time may have had its share of real work.
        window_s = self._timeout_s / 2
        try:
            await asyncio.wait([answer], timeout=window_s)
            while not answer.done():
                faults = page_faults(self._processes[0])
                await asyncio.wait([answer], timeout=window_s)
                if answer.done():
                    break
                waited_s = time.monotonic() - began
                rate = (page_faults(self._processes[0]) - faults) / window_s
                if waited_s >= longest_s:
                    raise TimeoutError(f"has been at one step for {waited_s:.0f} s")
                if self._sees_workers and rate < _WORKING_FAULTS_PER_S:
                    raise TimeoutError(f"has not answered for {waited_s:.0f} s, and does no work")
                logger.warning("The engine is still at work on a step, after %.0f s.", waited_s)
            answer.result()
        finally:
            answer.cancel()

    def _kill(self) -> None:
        for process in self._processes:
            with suppress(psutil.Error):
                process.kill()


def page_faults(core: psutil.Process) -> int:
    """Count how often the core and its descendants, living or ended, have touched new memory."""
    faults = 0
    with suppress(psutil.Error):
        for process in (core, *core.children(recursive=True)):
            with suppress(OSError):
                fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
                faults += int(fields[7]) + int(fields[8])  # These are minflt and cminflt.
    return faults
