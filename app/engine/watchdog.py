"""Noticing a hung engine, and ending one for good."""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path

import psutil
from vllm.v1.engine.exceptions import EngineDeadError

from app.engine.llm import ConstrainedLLM

logger = logging.getLogger("railbed")

_PERIOD_S = 2
_VLLM_SHARED_MEMORY = ("psm_", "sem.mp-", "vllm_dist_")


class Watchdog:
    def __init__(self, engine: ConstrainedLLM, timeout_s: float) -> None:
        self._engine = engine
        self._timeout_s = timeout_s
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
                await asyncio.wait_for(self._engine.is_sleeping(), self._timeout_s)
                await asyncio.sleep(_PERIOD_S)
        except TimeoutError:
            logger.error("The engine has not answered for %g s: killing it.", self._timeout_s)
        except EngineDeadError:
            pass
        self._kill()  # which fails its requests at once

    def stop_engine(self) -> None:
        self._engine.shutdown()
        self._kill()

    def _kill(self) -> None:
        for process in self._processes:
            with suppress(psutil.Error):
                process.kill()
