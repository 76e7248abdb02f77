"""The process that workers are forked from.

Importing what the jobs need can take seconds, and loading a vocabulary a good part of one. This
process does both once and meets no client's grammar, so a killed worker is replaced by a fork.
"""

import ctypes
import gc
import importlib
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import psutil

from grammar_cache.errors import ConstraintTooComplex, Failure, InternalError, RailbedError
from grammar_cache.service.workers.messages import LENGTH, Job, Result, Setup, Started, frame

_PR_SET_PDEATHSIG = 1


def main(role: str, control: socket.socket) -> None:
    # Ctrl-C reaches the whole process group, and the owner may still have requests to drain.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps workers.
    jobs = importlib.import_module(f"grammar_cache.service.workers.{role}")
    control.sendall(b"i")
    setup: Setup = _receive(control, Setup)
    run = jobs.prepare(setup.vocabulary)
    gc.freeze()  # A collection in a worker would copy every page that it shares with us.
    control.sendall(b"r")
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                control.close()
                _work(connection, run, setup)


def _work(connection: socket.socket, run: Callable[[Job], Result], setup: Setup) -> NoReturn:
    try:
        _confine(setup)
        connection.sendall(frame(Started(os.getpid())))
        while True:
            connection.sendall(frame(_result_of(_receive(connection, Job), run)))
    except (EOFError, OSError):
        pass
    except BaseException as error:
        # The message may quote the client's constraint, so the log gets the frames alone.
        traceback.print_tb(error.__traceback__)
        print(f"grammar worker ended by {type(error).__name__}", file=sys.stderr)
    finally:
        os._exit(0)


def _result_of(job: Job, run: Callable[[Job], Result]) -> Result:
    try:
        return run(job)
    except RailbedError as error:
        return Failure.of(error)
    except MemoryError:
        return Failure.of(ConstraintTooComplex("The constraint needs more than the memory cap."))
    except RecursionError:
        return Failure.of(ConstraintTooComplex("The constraint is nested too deeply."))
    except Exception as error:
        return Failure.of(InternalError.of(error))


def _confine(setup: Setup) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    address_space = psutil.Process().memory_info().vms + setup.memory_cap
    resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # If the node runs out of memory, lose a worker and not an engine.
        Path("/proc/self/oom_score_adj").write_text("1000")
    if setup.idle_priority:
        os.nice(19)
        with suppress(OSError):  # Some sandboxes refuse the idle class.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _receive(connection: socket.socket, kind: Any) -> Any:
    (length,) = LENGTH.unpack(_read_exactly(connection, LENGTH.size))
    return msgspec.msgpack.decode(_read_exactly(connection, length), type=kind)


def _read_exactly(connection: socket.socket, length: int) -> bytearray:
    data = bytearray()
    while len(data) < length:
        if not (part := connection.recv(length - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += part
    return data


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
    os._exit(0)  # Unloading torch takes a second, and nothing here needs it.
