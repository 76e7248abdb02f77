import json

import pytest

from app.api.request.bounds import read_json
from app.errors import InvalidRequest
from app.settings import Limits

LIMITS = Limits(
    content_parts=4,
    token_strings_size=40,
    body_separators=400,
    body_values=50,
    messages=3,
    tools=3,
    stops=3,
    words_size=6,
)


def read(body):
    return read_json(json.dumps(body).encode(), LIMITS)


@pytest.mark.parametrize(
    ("with_count", "limit", "cause"),
    [
        (lambda n: {"prompt": [1] * (n - 1)}, 400, "commas and brackets"),
        (lambda n: {"prompt": "," * (n - 1)}, 400, "commas and brackets"),
        (lambda n: {"metadata": {"a": [None] * (n - 2)}}, 50, "more values"),
        (lambda n: {"tools": [[0] * (n - 2)]}, 50, "more values"),
        (lambda n: {"messages": [{}] * n}, 3, "`messages`"),
        (lambda n: {"input": [{}] * n}, 3, "`input`"),
        (lambda n: {"input": [{"content": [{}] * (n - 1)}, {"content": [{}]}]}, 4, "parts"),
        (lambda n: {"return_token_strs": "a" * (n - 25)}, 40, "`return_token_strs`"),
        (lambda n: {"tools": [{}] * n}, 3, "`tools`"),
        (lambda n: {"stop": [""] * n}, 3, "`stop`"),
        (lambda n: {"stop_token_ids": [1] * n}, 3, "`stop_token_ids`"),
        (lambda n: {"stop": "a" * n}, 6, "`stop`"),
        (lambda n: {"bad_words": ["é"] + ["a"] * (n - 2)}, 6, "`bad_words`"),
    ],
)
def test_a_body_at_a_limit_is_read_and_one_past_it_is_refused(with_count, limit, cause):
    assert read(with_count(limit)) == with_count(limit)
    with pytest.raises(InvalidRequest, match=rf"{cause}.* limit of {limit}\b"):
        read(with_count(limit + 1))


def test_a_constraint_answers_to_its_own_limits():
    body = {"structured_outputs": {"choice": list("ab" * 100)}}
    assert read(body) == body


def test_fields_are_counted():
    with pytest.raises(InvalidRequest, match="more fields"):
        read({f"field{number}": 0 for number in range(257)})
