"""Which messages a verbatim field may quote."""

import pytest

from app.api.request.messages_text import quotable_messages
from app.errors import InvalidRequest
from app.settings import Limits

MESSAGES = [
    {"role": "system", "content": "A contract."},
    {"role": "user", "content": [{"type": "text", "text": "A letter."}]},
    {"role": "assistant", "content": None},
    {"role": "user", "content": "Quote the parties."},
]


@pytest.mark.parametrize("field", ["messages", "input"])
def test_sources_name_messages_of_any_role_in_place_of_the_users(field):
    body = {field: MESSAGES}
    assert quotable_messages(body, Limits()) == {1: "A letter.", 3: "Quote the parties."}
    named = quotable_messages(body, Limits(), [1, 0, 1])
    assert list(named.items()) == [(0, "A contract."), (1, "A letter.")]


@pytest.mark.parametrize("field", ["prompt", "input"])
def test_a_lone_text_is_message_zero(field):
    assert quotable_messages({field: "Hi"}, Limits(), [0]) == {0: "Hi"}


@pytest.mark.parametrize(
    ("sources", "reason"),
    [
        ([1, 4], "message 4, but the request has 4"),
        ([-1], "message -1, but"),
        ([2], "message 2, which has no text"),
        ([], "is empty"),
    ],
)
def test_a_bad_index_is_refused(sources, reason):
    with pytest.raises(InvalidRequest, match=f"`railbed.sources` .*{reason}"):
        quotable_messages({"messages": MESSAGES}, Limits(), sources)


def test_only_the_sources_count_towards_the_limit():
    body, limits = {"messages": MESSAGES}, Limits(verbatim_characters=10)
    assert quotable_messages(body, limits, [1]) == {1: "A letter."}
    with pytest.raises(InvalidRequest, match="limit of 10 characters"):
        quotable_messages(body, limits)


TEXT = {"type": "text", "text": "Zoë"}
FILE = {"file_data": "data:text/plain;base64,Wm/Dqw=="}


@pytest.mark.parametrize(
    "part",
    [
        {"type": "input_file", **FILE},
        {"type": "file", "file": FILE},
        {"type": "search_result", "title": "A page", "content": [TEXT]},
        {"type": "document", "source": {"type": "text", "data": "Zoë"}},
        {"type": "document", "source": {"type": "content", "content": [TEXT]}},
    ],
)
def test_files_and_documents_can_be_quoted_even_in_a_tools_result(part):
    for content in ([part], [{"type": "tool_result", "content": [part]}]):
        body = {"messages": [{"role": "user", "content": content}]}
        assert quotable_messages(body, Limits()) == {0: "Zoë"}
