import gzip
import json
from pathlib import Path

import pytest

from tests.grammar_cache.support import Compiled

SUITES = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture(scope="session")
def build(engines):
    """Compiles `structured_outputs`, given as keyword arguments, as the server would."""
    return lambda **structured_outputs: Compiled.of(structured_outputs, engines)


@pytest.fixture(scope="session")
def suite():
    def read(name):
        path = SUITES / f"{name}.jsonl.gz"
        if not path.exists():
            pytest.skip(f"the outside suite {path} is absent")
        return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]

    return read
