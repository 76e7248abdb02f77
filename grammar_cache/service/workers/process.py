"""A pool's handles on its template process and on the workers forked from that."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any, Literal

import msgspec
import psutil

from grammar_cache.service.workers.messages import LENGTH, Job, Result, Setup, Started, frame

# Threads do not survive a fork, so the libraries must start none in the template.
_SINGLE_THREADED = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


class WorkerDied(Exception):
    pass


class Worker:
    def __init__(
        self, process: psutil.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process = process
        self._reader = reader
        self._writer = writer
        self._bytes_at_start = process.memory_info().vms

    @property
    def is_alive(self) -> bool:
        return not self._reader.at_eof() and self._process.is_running()

    async def ask(self, job: Job) -> Result:
        self._writer.write(frame(job))
        result: Result = await _receive(self._reader, Result)
        return result

    def cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            times = self._process.cpu_times()
            return times.user + times.system
        return 0.0

    def grown_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(self._process.memory_info().vms - self._bytes_at_start)
        return 0

    def kill(self) -> None:
        with suppress(psutil.Error):
            self._process.kill()
        self._writer.close()


class Template:
    """The process starts its slow imports at once. Call `load` when the vocabulary is known."""

    def __init__(self, role: Literal["compiling", "checking"]) -> None:
        self.role = role
        self._control, theirs = socket.socketpair()
        command = [sys.executable, "-Pm", "grammar_cache.service.workers.template", role]
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **_SINGLE_THREADED, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._control.setblocking(False)
        self._has_imported = False

    async def imported(self) -> None:
        """Wait until the imports are done, or the process has died."""
        if not self._has_imported:
            await asyncio.get_running_loop().sock_recv(self._control, 1)
            self._has_imported = True

    def load(self, setup: Setup) -> None:
        self._loaded = asyncio.ensure_future(self._load(setup))

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def fork(self) -> Worker:
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        try:
            with theirs:
                await asyncio.shield(self._loaded)
                socket.send_fds(self._control, [b"f"], [theirs.fileno()])
            started: Started = await _receive(reader, Started)
            return Worker(psutil.Process(started.pid), reader, writer)
        except BaseException as error:
            writer.close()
            if isinstance(error, OSError | psutil.Error):
                raise WorkerDied from error
            raise

    async def _load(self, setup: Setup) -> None:
        loop = asyncio.get_running_loop()
        await self.imported()
        await loop.sock_sendall(self._control, frame(setup))
        await loop.sock_recv(self._control, 1)

    def kill(self) -> None:
        """Kill the template, which also kills its workers."""
        if hasattr(self, "_loaded"):
            self._loaded.cancel()
        self._process.kill()
        self._process.wait()
        self._control.close()


async def _receive(reader: asyncio.StreamReader, kind: Any) -> Any:
    try:
        (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
        return msgspec.msgpack.decode(await reader.readexactly(length), type=kind)
    except (asyncio.IncompleteReadError, ConnectionError) as error:
        raise WorkerDied from error
