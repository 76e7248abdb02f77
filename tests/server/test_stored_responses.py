import openai
import pytest

from tests.live import error_of, events, eventually, new_schema, record

RESPONSES = "/v1/responses"
HI = [{"role": "user", "content": "Hi"}]
WEATHER = {"type": "function", "name": "weather", "parameters": record(city={"enum": ["a", "b"]})}
DIGITS = {"guided_regex": r"\d{12}"}


@pytest.fixture
def responses(server):
    return server.openai.responses


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_is_continued_by_default_without_its_instructions(server, responses, stream):
    def create(**fields):
        reply = responses.create(model=server.model, max_output_tokens=3, stream=stream, **fields)
        return list(reply)[-1].response if stream else reply

    first = create(input="Hi", instructions="Be brief.")
    second = create(input="And?", previous_response_id=first.id)
    third = create(input="So?", previous_response_id=second.id)
    assert responses.retrieve(third.id) == third and third.previous_response_id == second.id
    texts = ["Hi", first.output_text, "And?", second.output_text, "So?"]
    items = list(responses.input_items.list(third.id, order="asc", limit=2))
    assert [item.content[0].text for item in items] == texts
    whole = [{"role": item.role, "content": text} for item, text in zip(items, texts, strict=True)]
    assert create(input=whole).usage.input_tokens == third.usage.input_tokens


def test_the_calls_of_a_previous_response_are_in_the_next_prompt(server, responses):
    asked = {"model": server.model, "tools": [WEATHER], "max_output_tokens": 40}
    first = responses.create(input=HI, tool_choice={"type": "function", "name": "weather"}, **asked)
    call = first.output[-1]
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Snow"}
    asked["max_output_tokens"] = 1
    chained = responses.create(input=[output], previous_response_id=first.id, **asked)
    whole = responses.create(input=[*HI, *first.output, output], **asked)
    assert chained.usage.input_tokens == whole.usage.input_tokens
    with pytest.raises(openai.BadRequestError, match=call.call_id):
        responses.create(input="Well?", previous_response_id=first.id, **asked)


@pytest.mark.parametrize("delivery", ["whole", "stream", "background"])
def test_a_response_is_stored_as_completed_only_if_it_passes(server, responses, delivery):
    for status, stop in (("completed", "zero"), ("failed", "two")):
        name = f"{status}-{delivery}"
        asked = {"input": "Hi", "guided_regex": "one two (a|b)", "request_id": name, "stop": stop}
        server.http.post(RESPONSES, json=asked | {delivery: True})
        eventually(lambda name=name: responses.retrieve(name).status != "in_progress")
        stored = responses.retrieve(name)
        assert stored.status == status
        assert ("`stop` conflicts" in str(stored.error)) == (status == "failed")


def test_a_response_that_is_not_stored_or_is_deleted_is_a_404(server, responses):
    asked = {"model": server.model, "input": "Hi", "max_output_tokens": 1}
    unstored, deleted = responses.create(store=False, **asked), responses.create(**asked)
    error_of(server.http.post(f"{RESPONSES}/{deleted.id}/cancel"), 400, "invalid_request")
    responses.delete(deleted.id)
    for response in (unstored, deleted):
        error_of(server.http.get(f"{RESPONSES}/{response.id}"), 404, "not_found")
        with pytest.raises(openai.NotFoundError, match=response.id):
            responses.create(previous_response_id=response.id, **asked)


def test_input_tokens_counts_the_prompt_of_generation(server, responses):
    first = responses.create(model=server.model, input="Hi", max_output_tokens=1)
    text = {"format": {"type": "json_schema", "name": "a", "schema": new_schema()}}
    asked = {"model": server.model, "input": "And?", "previous_response_id": first.id, "text": text}
    used = responses.create(max_output_tokens=1, **asked).usage.input_tokens
    assert responses.input_tokens.count(**asked).input_tokens == used
    counts = [responses.input_tokens.count(input=" word" * n).input_tokens for n in (1, 9001)]
    assert counts[1] - counts[0] == 9000
    path = f"{RESPONSES}/input_tokens"
    error_of(server.http.post(path, json={"input": "a", "model": "other"}), 404, "not_found")
    error_of(server.http.post(path, json={"input": "a", "top_p": "b"}), 400, "invalid_request")


def test_any_stored_response_can_be_retrieved_as_a_stream(server, responses):
    created = responses.create(model=server.model, input="Hi", extra_body=DIGITS)
    with responses.stream(response_id=created.id) as stream:
        assert stream.get_final_response().output_text == created.output_text


def test_a_background_stream_outlives_its_client_and_is_resumed(server, responses):
    asked = {"model": server.model, "input": "Hi", "background": True, "extra_body": DIGITS}
    with responses.create(stream=True, **asked) as stream:
        first = next(stream)
    path = f"{RESPONSES}/{first.response.id}?stream=true&starting_after=0"
    live, later = (events(server.http.get(path)) for _ in range(2))
    assert live == later and [each["sequence_number"] for each in live[:2]] == [1, 2]
    text = "".join(each.get("delta", "") for each in live)
    assert len(text) == 12 and responses.retrieve(first.response.id).output_text == text


def test_an_error_in_a_background_request_is_its_status(server):
    asked = {"input": "Hi", "background": True}
    for fields, status in (({"model": "other"}, 404), ({"store": False}, 400), ({"top_p": 9}, 400)):
        assert server.http.post(RESPONSES, json=asked | fields).status_code == status
    error_of(
        server.http.post(RESPONSES, json=asked | {"input": " a" * 9000}),
        400,
        "context_length_exceeded",
    )
