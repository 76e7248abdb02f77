import json

import pytest

from app.api.affinity import new_response_id, session_of

SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}}


def keys(**body):
    return session_of(json.dumps(body).encode()).split()[1:]


def turns(*texts, system=None):
    opening = [{"role": "system", "content": system}] if system else []
    roles = ["user", "assistant"] * len(texts)
    return opening + [{"role": r, "content": text} for r, text in zip(roles, texts, strict=False)]


@pytest.mark.parametrize("field", ["messages", "input"])
@pytest.mark.parametrize("system", [None, "Be brief."])
def test_every_turn_of_a_conversation_has_its_key(field, system):
    first, later, other = (
        keys(**{field: turns(*texts, system=system)}) for texts in ("a", "abcdefg", "b")
    )
    assert first == later and first[1] != other[1]
    assert (first[0] == other[0]) == bool(system)


@pytest.mark.parametrize("shared", [SCHEMA, {"tools": [{"name": "f"}]}, {"system": "Be brief."}])
def test_documents_under_one_schema_or_set_of_tools_share_a_key(shared):
    one, other = (keys(messages=turns(text), **shared) for text in "ab")
    assert one[0] == other[0] != keys(messages=turns("a"), tools=[{"name": "g"}])[0]


def test_fields_that_are_sent_empty_make_no_hot_key():
    one, other = (keys(messages=turns(text), tools=[], response_format=None) for text in "ab")
    assert one[0] != other[0]


def test_a_follow_up_to_a_stored_response_stays_in_its_conversation():
    session = session_of(b'{"input": "Hello."}')
    for text in ("And then?", "Thanks."):
        body = {"input": text, "previous_response_id": new_response_id(session)}
        assert session_of(json.dumps(body).encode()) == session


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"\x1f\x8b\xff", b'{"messages": 3}', b'{"a":' + b"[" * 100_000]
)
def test_a_body_that_cannot_be_read_is_left_to_the_replica(body):
    assert session_of(body) is None
