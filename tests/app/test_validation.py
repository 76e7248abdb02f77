import copy
from collections.abc import Iterator
from random import Random

import pytest
from pydantic import TypeAdapter, ValidationError
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest

from app.engine.start.validation import quicken
from bench.fuzz_server import odd_requests


@pytest.fixture(scope="module")
def adapters():
    theirs, ours = TypeAdapter(ResponsesRequest), TypeAdapter(ResponsesRequest)
    quicken(ours)
    return theirs, ours


def unfolded(value):
    """Pydantic validates a field of type Iterable only when it is read."""
    if isinstance(value, dict):
        return {key: unfolded(each) for key, each in value.items()}
    return [*map(unfolded, value)] if isinstance(value, list | Iterator) else value


def errors(adapter, items):
    with pytest.raises(ValidationError) as raised:
        adapter.validate_python({"input": [{"role": "user", "content": None}] * items})
    return raised.value.error_count()


def test_errors_do_not_grow_with_the_input(adapters):
    theirs, ours = adapters
    assert errors(ours, 1000) == errors(ours, 1) < errors(theirs, 1) < errors(theirs, 2)


def test_the_same_requests_pass_with_the_same_values(adapters):
    def outcome(adapter, body):
        try:
            return unfolded(adapter.validate_python(copy.deepcopy(body)).input)
        except Exception as error:
            return type(error)

    requests = odd_requests(Random(0), 3000, "model")
    bodies = [body for path, body in requests if path == "/v1/responses"]
    theirs, ours = ([outcome(adapter, body) for body in bodies] for adapter in adapters)
    assert ours == theirs
    assert 20 < theirs.count(ValidationError) < len(theirs) - 20
