"""Importing this module keeps a user's own `app.py` from shadowing Railbed's `app` package.

Python, `serve run` and Ray each put the working directory first on `sys.path`. A directory with
such a clash is moved to the end, where the user's other modules are still found. Child processes
inherit the new order.
"""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_PACKAGES = ("app", "deploy", "grammar_cache")


def _shadows_a_package(directory: str) -> bool:
    if Path(directory).resolve() == _ROOT:
        return False
    # A folder without `__init__.py` has no origin, and never wins over a regular package.
    specs = (PathFinder.find_spec(name, [directory]) for name in _PACKAGES)
    return any(spec and spec.origin for spec in specs)


sys.path[:] = sorted(sys.path, key=_shadows_a_package)
