import json

import pytest

from tests.live import record
from tests.server.routes import TOOL_ROUTES

SCHEMA = record(sky={"enum": ["clear", "grey"], "description": "Always grey in Pàris."})
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
NOTE = f"Answer in JSON with this schema:\n{json.dumps(SCHEMA, ensure_ascii=False)}"


def prompt_of(server, **fields):
    reply = server.chat(**{"max_tokens": 1, **fields}, return_token_ids=True).json()
    assert reply["usage"]["prompt_tokens"] == len(reply["prompt_token_ids"])
    tokens = {"tokens": reply["prompt_token_ids"]}
    shown = reply["choices"][0].get("railbed", {}).get("schema_shown")
    return server.http.post("/detokenize", json=tokens).json()["prompt"], shown


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", TOOL_ROUTES)
def test_a_format_is_shown(server, route, stream):
    assert route(server, stream, schema=SCHEMA).notes["schema_shown"]


@pytest.mark.parametrize("content", ["Be brief.", [{"type": "text", "text": "Be brief."}]])
def test_it_ends_the_system_message(server, content):
    messages = [{"role": "system", "content": content}, {"role": "user", "content": "Hi"}]
    prompt, _ = prompt_of(server, messages=messages, response_format=FORMAT)
    assert prompt.index("Be brief.") < prompt.index(f"{NOTE}<|im_end|>") < prompt.index("Hi")


@pytest.mark.parametrize(
    ("fields", "is_shown"),
    [
        ({"guided_json": SCHEMA}, True),
        ({"structured_outputs": {"json": SCHEMA}}, True),
        ({"response_format": FORMAT, "railbed": {"show_schema": False}}, False),
        ({"response_format": FORMAT, "prompt": f"Use {json.dumps(SCHEMA, indent=2)}"}, False),
        ({"response_format": FORMAT, "tools": [{"function": {"name": "f"}}]}, True),
    ],
)
def test_who_gets_it(server, fields, is_shown):
    prompt, said = prompt_of(server, **fields)
    assert (NOTE in prompt) == bool(said) == is_shown


def test_choices_are_shown_unless_the_prompt_has_them(server):
    assert '["red", "blue"]' in prompt_of(server, guided_choice=["red", "blue"])[0]
    assert prompt_of(server, prompt="red or blue?", guided_choice=["red", "blue"])[1] is None


def test_a_large_budget_yields_to_it_and_a_truncated_prompt_goes_without(server):
    context = server.http.get("/v1/models").json()["data"][0]["max_model_len"]
    tokens = server.chat(max_tokens=1).json()["usage"]["prompt_tokens"]
    assert NOTE in prompt_of(server, response_format=FORMAT, max_tokens=context - tokens)[0]
    prompt, said = prompt_of(server, response_format=FORMAT, truncate_prompt_tokens=tokens)
    assert said is False and "Answer." in prompt and "schema" not in prompt


def test_token_counts_have_it_and_instructions_do_not(server):
    body = {"model": server.model, "messages": [{"role": "user", "content": "Hi"}]}
    body["output_config"] = {"format": {"type": "json_schema", "schema": SCHEMA}}
    counted = server.http.post("/v1/messages/count_tokens", json=body).json()["input_tokens"]
    sent = server.http.post("/v1/messages", json=body | {"max_tokens": 1}).json()
    assert sent["railbed"]["schema_shown"]
    assert counted == sum(
        v or 0 for name, v in sent["usage"].items() if name.endswith("input_tokens")
    )
    text = {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}
    asked = {"input": "Hi", "instructions": "Be brief.", "text": text, "max_output_tokens": 1}
    assert server.http.post("/v1/responses", json=asked).json()["instructions"] == "Be brief."
