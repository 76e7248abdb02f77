"""Kill a launcher's processes when it exits, even by SIGKILL. Ray's agents would outlive it.

The launcher runs this file as a script, in a child process.
"""

import os
import select
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import psutil

_POLL_EVERY_S = 1


@contextmanager
def reaped() -> Iterator[psutil.Process]:
    """Yield the reaper process. It acts when its stdin closes, as happens when we die."""
    command = [sys.executable, "-P", __file__, str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        yield psutil.Process(reaper.pid)


def kill_all(processes: Collection[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=3)


def _reap(launcher: psutil.Process) -> None:
    # Collect descendants as they appear, because an orphan can no longer be found through us.
    known: set[psutil.Process] = set()
    timeout_s = 0
    while not select.select([sys.stdin], [], [], timeout_s)[0]:
        with suppress(psutil.Error):
            known = {each for each in known if each.is_running()} | {*launcher.children(True)}
        timeout_s = _POLL_EVERY_S
    for process in list(known):
        with suppress(psutil.Error):
            known.update(process.children(recursive=True))
    kill_all(known - {psutil.Process()})


if __name__ == "__main__":
    _reap(psutil.Process(int(sys.argv[1])))
