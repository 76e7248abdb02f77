import pytest

from grammar_cache.compiler.compile import compile_constraint
from grammar_cache.constraint import read_constraint
from tests.app.scheduling import scheduler_config, start_engine  # noqa: F401


@pytest.fixture(scope="session")
def artifact_of(engines):
    return lambda **constraint: compile_constraint(read_constraint(constraint), engines)


@pytest.fixture(scope="session")
def matcher_of(engines, artifact_of):
    def matcher_of(**constraint):
        return engines.load(artifact_of(**constraint)).matcher(engines.vocabulary.stop_tokens)

    return matcher_of
