"""Conversations as real clients send them, and the prompts that they become."""

import base64
import copy
import gzip
import json
import zlib
from itertools import permutations
from pathlib import Path
from random import Random

import pytest
import zstandard

from app.api.dialects import DIALECTS
from app.api.request.body import read_body
from app.errors import ContextFull, InvalidRequest, UnsupportedEncoding
from bench.fuzz import mutate
from grammar_cache.errors import RailbedError, RequestTooLarge
from tests.app.rendering import CHAT, COMPLETIONS, CONTEXT, MESSAGES, RESPONSES, Renderer

TALKING = [CHAT, RESPONSES, MESSAGES]
WEATHER = {"oslo": "snow", "rome": "sun", "lima": "fog"}
QUOTE = {"guided_json": {"type": "string", "x-verbatim": True}}


@pytest.fixture(scope="module")
def renderer():
    return Renderer()


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def body_of(route, *messages, **fields):
    return {"input" if route == RESPONSES else "messages": list(messages), **fields}


def calls(route, *ids):
    named = [(each, {"name": "weather", "arguments": json.dumps({"city": each})}) for each in ids]
    if route == RESPONSES:
        return [{"type": "function_call", "call_id": each, **call} for each, call in named]
    if route == CHAT:
        made = [{"id": each, "type": "function", "function": call} for each, call in named]
        return [{"role": "assistant", "tool_calls": made}]
    use = {"type": "tool_use", "name": "weather"}
    return [assistant(*(use | {"id": each, "input": {"city": each}} for each in ids))]


def results(route, *ids, said=WEATHER):
    if route == RESPONSES:
        return [{"type": "function_call_output", "call_id": i, "output": said[i]} for i in ids]
    if route == CHAT:
        return [{"role": "tool", "tool_call_id": i, "content": said[i]} for i in ids]
    return [user(*({"type": "tool_result", "tool_use_id": i, "content": said[i]} for i in ids))]


def in_order(prompt, *texts):
    places = [prompt.index(text) for text in texts]
    return places == sorted(places)


@pytest.mark.parametrize("order", list(permutations(WEATHER)))
@pytest.mark.parametrize("route", TALKING)
async def test_results_are_matched_to_calls_by_id(renderer, route, order):
    body = body_of(route, user("Hi"), *calls(route, *WEATHER), *results(route, *order))
    assert in_order(await renderer.prompt(route, body), *WEATHER, *WEATHER.values())


@pytest.mark.parametrize("route", TALKING)
async def test_a_late_result_joins_its_turn(renderer, route):
    early = [*calls(route, "oslo", "rome"), *results(route, "rome"), user("Hurry")]
    body = body_of(route, *early, *calls(route, "lima"), *results(route, "lima", "oslo"))
    assert in_order(await renderer.prompt(route, body), "snow", "sun", "Hurry", "lima", "fog")


@pytest.mark.parametrize("route", TALKING)
async def test_each_turn_may_use_the_same_ids(renderer, route):
    first = [*calls(route, "oslo", "rome"), *results(route, "rome", "oslo")]
    again = results(route, "rome", "oslo", said={"oslo": "hail", "rome": "wind"})
    body = body_of(route, *first, *calls(route, "oslo", "rome"), *again)
    assert in_order(await renderer.prompt(route, body), "snow", "sun", "hail", "wind")


@pytest.mark.parametrize(
    ("answered", "named"),
    [(["rome"], "'oslo' has no"), (["rome", "oslo", "lima"], "'lima'"), (["rome"] * 2, "'rome'")],
)
@pytest.mark.parametrize("route", TALKING)
def test_a_call_or_a_result_without_the_other_is_named(renderer, route, answered, named):
    body = body_of(route, *calls(route, "oslo", "rome"), *results(route, *answered))
    with pytest.raises(InvalidRequest, match=named):
        renderer.read(route, body)


async def test_results_without_ids_keep_their_order(renderer):
    answers = [{"role": "tool", "content": text} for text in ("snow", "sun")]
    body = body_of(CHAT, *calls(CHAT, "oslo", "rome"), *answers)
    assert in_order(await renderer.prompt(CHAT, body), "snow", "sun")


def test_a_conversation_that_ends_in_a_call_can_be_counted(renderer):
    body = body_of(CHAT, user("Hi"), *calls(CHAT, "oslo"))
    assert renderer.read("/tokenize", body)[1] == body


@pytest.mark.parametrize(
    ("route", "quotable"),
    [(CHAT, {1: "sun", 2: "snow"}), (RESPONSES, {3: "sun", 4: "snow"})],
)
def test_quotable_messages_keep_the_callers_indexes(renderer, route, quotable):
    added = {"type": "additional_tools", "tools": [{"type": "function", "name": "f"}]}
    history = [*calls(route, "oslo", "rome"), *results(route, "rome", "oslo")]
    body = body_of(route, *[added] * (route == RESPONSES), *history, **QUOTE)
    assert renderer.read(route, body)[0].quotable == quotable


async def test_a_last_assistant_turn_is_continued_on_messages(renderer):
    body = body_of(MESSAGES, user("Days?"), assistant("Monday, Tues"))
    assert (await renderer.prompt(MESSAGES, body)).endswith("Monday, Tues")
    assert renderer.read(MESSAGES, body)[1]["continue_final_message"] is True
    declined = await renderer.prompt(MESSAGES, body | {"continue_final_message": False})
    assert declined.endswith("Tues<|im_end|>\n<|im_start|>assistant\n")
    empty = await renderer.prompt(MESSAGES, body_of(MESSAGES, user("Days?"), assistant("")))
    assert empty == await renderer.prompt(MESSAGES, body_of(MESSAGES, user("Days?")))


async def test_responses_continues_a_last_turn_when_asked(renderer):
    body = body_of(RESPONSES, user("Days?"), assistant("Monday, Tues"), continue_final_message=True)
    assert (await renderer.prompt(RESPONSES, body)).endswith("Monday, Tues")


async def test_a_servers_call_is_shown_with_its_result_between_the_texts(renderer):
    found = {"type": "web_search_result", "title": "Tides", "encrypted_content": "b3BhcXVl"}
    turn = assistant(
        {"type": "text", "text": "Looking."},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "low"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [found]},
        {"type": "mcp_tool_use", "id": "m", "name": "clock", "server_name": "a", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "m", "content": "noon", "is_error": True},
        {"type": "text", "text": "At six."},
    )
    prompt = await renderer.prompt(MESSAGES, body_of(MESSAGES, user("When?"), turn, user("Ok")))
    assert in_order(prompt, "Looking.", "low", "Tides", "clock", "Error", "noon", "At six.", "Ok")
    assert "b3BhcXVl" not in prompt


async def test_the_tools_that_a_search_found_can_be_called(renderer):
    search = {"type": "tool_search", "execution": "client", "description": "Finds tools."}
    tool = {"type": "function", "name": "count_stock", "defer_loading": True}
    call = {"type": "tool_search_call", "execution": "server", "arguments": {"query": "shelf"}}
    found = {"type": "tool_search_output", "id": "other", "tools": [tool]}
    body = body_of(RESPONSES, user("Count."), call, found, tools=[search])
    prompt, _, demands = await renderer.render(RESPONSES, body)
    assert set(demands.tools) == {"tool_search", "count_stock"}
    assert in_order(prompt, "Finds tools.", "count_stock", "</tools>", '{"query": "shelf"}')


def file_body(route, content):
    data = base64.b64encode(content).decode()
    file = {"filename": "a.txt", "file_data": f"data:text/plain;base64,{data}"}
    source = {"type": "base64", "media_type": "text/plain", "data": data}
    parts = {
        CHAT: {"type": "file", "file": file},
        RESPONSES: {"type": "input_file", **file},
        MESSAGES: {"type": "document", "title": "a.txt", "source": source},
    }
    return body_of(route, user(parts[route]))


@pytest.mark.parametrize("route", TALKING)
async def test_a_text_file_reads_the_same_however_it_was_saved(renderer, route):
    clean = await renderer.prompt(route, file_body(route, "Zürich\n7319".encode()))
    assert "a.txt\nZürich\n7319" in clean
    saved = "Zürich\r\n7319".encode("utf-8-sig")
    assert await renderer.prompt(route, file_body(route, saved)) == clean


@pytest.mark.parametrize("content", [b"%PDF-1.4", "ü".encode("cp1252"), "a".encode("utf-16-le")])
@pytest.mark.parametrize("route", TALKING)
def test_any_other_file_is_refused(renderer, route, content):
    with pytest.raises(InvalidRequest, match="not UTF-8 text"):
        renderer.read(route, file_body(route, content))


@pytest.mark.parametrize("route", TALKING)
async def test_half_an_emoji_is_replaced(renderer, route):
    cut = "\ud83d"
    body = body_of(route, *calls(route, cut), *results(route, cut, said={cut: "🚂 boxes \ud83d"}))
    prompt = await renderer.prompt(route, body)
    assert "🚂 boxes \ufffd" in prompt and '"city": "\ufffd"' in prompt


@pytest.mark.parametrize(
    ("route", "fields", "named"),
    [
        (RESPONSES, {"n": 2}, "`n`"),
        (RESPONSES, {"return_token_ids": True}, "`return_token_ids`"),
        (RESPONSES, {"max_tokens": 5}, "`max_tokens`"),
        (MESSAGES, {"seed": 0}, "`seed`"),
        (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "`mcp_servers`"),
        (CHAT, {"web_search_options": {}}, "`web_search_options`"),
        (CHAT, {"confidence": True}, "`railbed.confidence`"),
        (RESPONSES, {"on_limit": "close"}, "`railbed.on_limit`"),
    ],
)
def test_a_field_that_its_route_would_ignore_is_named(renderer, route, fields, named):
    with pytest.raises(InvalidRequest, match=named):
        renderer.read(route, body_of(route, user("Hi"), **fields))


async def test_such_a_field_may_be_sent_at_its_default(renderer):
    fields = {"n": 1, "return_token_ids": False, "echo": False, "conversation": None}
    assert "Hi" in await renderer.prompt(RESPONSES, body_of(RESPONSES, user("Hi"), **fields))


@pytest.mark.parametrize("words", [CONTEXT, 3000, 70_000])
@pytest.mark.parametrize("route", [*TALKING, COMPLETIONS])
async def test_a_full_context_is_reported_with_its_real_size(renderer, route, words):
    def body(count):
        text = "word" + " word" * (count - 1)
        return {"prompt": text} if route == COMPLETIONS else body_of(route, user(text))

    size = len(renderer.tokenizer.encode(await renderer.prompt(route, body(1)))) + words - 1
    with pytest.raises(ContextFull, match=f"is {CONTEXT} tokens.* in {size} tokens") as caught:
        await renderer.prompt(route, body(words))
    said = DIALECTS[MESSAGES].error_body(caught.value, "id")["error"]["message"]
    assert said == f"prompt is too long: {size} tokens > {min(CONTEXT, size - 1)} maximum"


@pytest.mark.parametrize("route", TALKING)
def test_a_mutated_history_is_read_or_refused(renderer, route):
    with (Path(__file__).parents[1] / "server/data/reported-requests.jsonl").open() as lines:
        bodies = [case["request"] for case in map(json.loads, lines) if case["path"] == route]
    bodies.append(file_body(route, b"a"))
    bodies.append(body_of(route, *calls(route, *WEATHER), *results(route, *WEATHER)))
    random, refused = Random(0), 0
    for _ in range(3000):
        body = copy.deepcopy(random.choice(bodies))
        mutate(body, bodies, random)
        try:
            renderer.read(route, body)
        except RailbedError:
            refused += 1
    assert 100 < refused < 2900


async def read(sent, encoding, limit=100):
    async def receive():
        return {"type": "http.request", "body": sent}

    scope = {"headers": [(b"content-encoding", encoding.encode())]}
    return await read_body(scope, receive, limit, lambda size: None)


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("GZip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)],
)
async def test_a_compressed_body_is_read_within_the_limit(encoding, compress):
    assert await read(compress(b"a" * 100), encoding) == b"a" * 100
    with pytest.raises(RequestTooLarge):
        await read(compress(b"a" * 101), encoding)
    with pytest.raises(InvalidRequest, match=f"not valid {encoding.lower()}"):
        await read(b'{"prompt": "a"}', encoding)


async def test_another_encoding_is_named():
    with pytest.raises(UnsupportedEncoding, match="'br'"):
        await read(b"a", "br")
