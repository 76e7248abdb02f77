"""Images in a request's body, before any is loaded."""

import json

import pytest

from app.api.request.bounds import read_json
from app.api.request.history import chat, messages
from app.api.request.messages_text import quotable_messages
from app.engine.prompts.images import _out_of_tool_results
from app.errors import InvalidRequest
from app.settings import Limits
from grammar_cache.errors import RequestTooLarge
from tests.pictures import chat_image, messages_image, responses_image

FILE = bytes(3000)
CHAT, RESPONSES, MESSAGES = chat_image(FILE), responses_image(FILE), messages_image(FILE)
DOCUMENT = {"type": "document", "source": {"type": "content", "content": [MESSAGES]}}


def user(*parts):
    return {"role": "user", "content": list(parts)}


BODIES = {
    "chat": {"messages": [user(CHAT)]},
    "chat with no type": {"messages": [user({"image_url": CHAT["image_url"]["url"]})]},
    "chat tool": {"messages": [{"role": "tool", "content": [CHAT]}]},
    "responses": {"input": [user(RESPONSES)]},
    "responses tool": {"input": [{"type": "function_call_output", "output": [RESPONSES]}]},
    "messages": {"messages": [user(MESSAGES)]},
    "messages tool": {"messages": [user({"type": "tool_result", "content": [DOCUMENT]})]},
}


def read(body, **limits):
    return read_json(json.dumps(body).encode(), Limits(**limits))


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_an_image_counts_against_its_own_limits_and_not_the_bodys(body):
    assert read(body, images=1, body_size=1000) == body
    with pytest.raises(RequestTooLarge, match="Apart from images"):
        read(body | {"user": "x" * 1000}, body_size=1000)
    with pytest.raises(InvalidRequest, match="takes only text"):
        read(body, images=0)
    with pytest.raises(InvalidRequest, match="has 3 images, above the limit of 2"):
        read({name: 3 * items for name, items in body.items()}, images=2)


def test_a_calls_arguments_are_not_an_image():
    body = {"messages": [{"content": [{"type": "tool_use", "input": CHAT}]}]}
    assert read(body, images=0) == body


def test_a_caller_cannot_choose_the_name_under_which_an_image_is_cached():
    body = {"messages": [user(CHAT | {"uuid": "1"})]}
    assert chat.restate(body, may_end_open=False) == {"messages": [user(CHAT)]}


@pytest.mark.parametrize("source", [None, {"type": "url", "url": ""}])
def test_an_image_that_vllm_would_skip_is_refused(source):
    with pytest.raises(InvalidRequest, match="needs a `source`"):
        body = {"messages": [user({"type": "image", "source": source})]}
        messages.restate(body, may_end_open=False)


def test_the_images_of_tool_results_follow_all_of_the_results():
    one, two = ({"type": "text", "text": f"[Image {number}]"} for number in (1, 2))
    other = chat_image(b"other")

    def results(*parts):
        return [{"role": "tool", "content": [part]} for part in parts]

    moved = _out_of_tool_results([user(CHAT), *results(CHAT, other), user("Go on.")])
    assert list(moved) == [
        user(CHAT),
        *results(one, two),
        user(one, CHAT, two, other),
        user("Go on."),
    ]


def test_a_verbatim_field_needs_text_beside_an_image():
    with pytest.raises(InvalidRequest, match="no text to quote"):
        quotable_messages({"messages": [user(CHAT, " ")]}, Limits())
    assert quotable_messages({"messages": [user(CHAT, "ACME")]}, Limits()) == {0: "ACME"}
