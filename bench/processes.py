"""Telling a server's processes apart, for benchmarks and tests."""

from collections.abc import Iterable
from contextlib import suppress

import psutil


def titled(processes: Iterable[psutil.Process], title: str) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def engine_cores(replica: psutil.Process) -> list[psutil.Process]:
    """Find the engine cores, with or without a title. vLLM cannot set a title after it has
    overwritten the first environment variable, and Ray orders the variables at random."""
    children = replica.children()
    return titled(children, "EngineCore") + titled(children, "spawn_main")
