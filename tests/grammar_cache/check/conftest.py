import pytest

from grammar_cache.check import build_validator
from grammar_cache.constraint import read_constraint


@pytest.fixture(scope="session")
def validator(vocabulary):
    return lambda **given: build_validator(read_constraint(given), vocabulary)


@pytest.fixture(scope="session")
def passing(validator):
    """Those of the texts that the check passes."""

    def passing(texts, **given):
        check = validator(**given)
        return [text for text in texts if check.violation(text) is None]

    return passing
