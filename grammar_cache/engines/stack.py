"""A large stack for the engines, which recurse once for each rule in a chain."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_STACK_BYTES = 64 * 1024 * 1024
_setting = threading.Lock()


def on_deep_stack(work: Callable[[], _T]) -> _T:
    """Run the work on a thread of its own, and wait for it.

    An overflow would kill the process. With one fixed stack size, a grammar that a worker has built
    also fits in the engine core, whichever thread loads it.
    """
    with ThreadPoolExecutor(1) as pool:
        with _setting:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                result = pool.submit(work)
            finally:
                threading.stack_size(usual)
        return result.result()
