"""Answers about images. Most tests share one, since the server encodes each only once."""

import json
import re
import select
import socket

import pytest
from PIL import ExifTags, Image, ImageOps
from pydantic import BaseModel

from tests.live import error_of, record
from tests.pictures import chat_image, messages_image, receipt, responses_image, saved

RECEIPT = saved(receipt())
IMAGE = chat_image(RECEIPT)
READ = "Give the shop's name and the total of this receipt, as JSON."
ASK_TOTAL = "What is the total?"
TOTAL = record(total={"type": "number"})
PRICE = {"regex": r"\d\d\.\d\d"}


class Receipt(BaseModel):
    name: str
    total: float


RIGHT = Receipt(name="Corner Bakery", total=12.5)
SCHEMA = record(shop={"type": "string"}, total={"type": "number"})


def user(*parts):
    return {"role": "user", "content": list(parts)}


def text(said, kind="text"):
    return {"type": kind, "text": said}


def passes(response):
    return int(response.headers["x-forward-passes"])


def test_a_receipt_becomes_a_typed_answer_through_each_sdk(server):
    options = {"model": server.model, "extra_body": {"temperature": 0}}
    chat = server.openai.chat.completions.with_raw_response.parse(
        messages=[user(IMAGE, text(READ))], response_format=Receipt, **options
    )
    assert chat.parse().choices[0].message.parsed == RIGHT
    assert passes(chat) < chat.parse().usage.completion_tokens
    content = user(responses_image(RECEIPT), text(READ, "input_text"))
    response = server.openai.responses.parse(input=[content], text_format=Receipt, **options)
    assert response.output_parsed == RIGHT
    content = user(messages_image(RECEIPT), text(READ))
    message = server.anthropic.messages.parse(
        messages=[content], output_format=Receipt, max_tokens=48, **options
    )
    assert message.parsed_output == RIGHT


def test_drafts_save_passes_and_leave_the_answer_as_it_is(server):
    # A request with a bias gets no drafts, and a bias of zero changes nothing else.
    options = {"structured_outputs": {"json": SCHEMA}, "return_token_ids": True}
    drafted, stepped = (
        server.chat([IMAGE, text(READ)], **options, **fields)
        for fields in ({}, {"logit_bias": {"100": 0}})
    )
    tokens = drafted.json()["choices"][0]["token_ids"]
    assert tokens == stepped.json()["choices"][0]["token_ids"]
    assert passes(drafted) < len(tokens) == passes(stepped)


@pytest.mark.parametrize(
    "constraint",
    [
        PRICE,
        {"choice": ["12.50", "71.25"]},
        {"grammar": 'root ::= [0-9]+ "." [0-9] [0-9]'},
        {"structural_tag": json.dumps({"format": {"type": "regex", "pattern": PRICE["regex"]}})},
    ],
    ids=lambda constraint: next(iter(constraint)),
)
def test_each_kind_of_constraint(server, constraint):
    fields = {"structured_outputs": constraint, "railbed": {"show_schema": False}}
    assert server.answer([IMAGE, text(ASK_TOTAL)], **fields) == "12.50"


def test_a_tool_is_called_with_what_the_image_shows(server):
    tools = [{"type": "function", "function": {"name": "file", "parameters": TOTAL}}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    (choice,) = server.chat([IMAGE, text(ASK_TOTAL)], **fields).json()["choices"]
    (call,) = choice["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"total": 12.5}


CALL = {"name": "scan", "arguments": "{}"}
RESULTS = {
    "/v1/chat/completions": [
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": CALL}]},
        {"role": "tool", "tool_call_id": "c", "content": [IMAGE]},
    ],
    "/v1/responses": [
        {"type": "function_call", "call_id": "c", **CALL},
        {"type": "function_call_output", "call_id": "c", "output": [responses_image(RECEIPT)]},
    ],
    "/v1/messages": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "scan", "input": {}}],
        },
        user({"type": "tool_result", "tool_use_id": "c", "content": [messages_image(RECEIPT)]}),
    ],
}


@pytest.mark.parametrize("path", RESULTS)
def test_an_image_in_a_tools_result_is_seen(server, path):
    history = [{"role": "user", "content": ASK_TOTAL}, *RESULTS[path]]
    body = {"input": history} if "responses" in path else {"messages": history, "max_tokens": 8}
    body |= {"model": server.model, "temperature": 0, "structured_outputs": PRICE}
    assert '"12.50"' in server.http.post(path, json=body).text


def test_a_photo_is_read_upright_and_on_white(server):
    # The model also gets this total wrong unless the prompt has the space that it would write.
    photo = Image.new("RGBA", (512, 512), "black")
    photo.putalpha(ImageOps.invert(receipt(total="47.10").convert("L")))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    file = saved(photo.rotate(180), "WEBP", exif=exif)
    assert server.answer([chat_image(file), text(ASK_TOTAL)], structured_outputs=PRICE) == "47.10"


def chosen_total(server, file):
    choices = [{"value": value} for value in ("12.50", "99.95", "71.25")]
    questions = [
        {"type": "choice", "instructions": ASK_TOTAL, "choices": choices},
        {"type": "predicate", "instructions": "It is a receipt."},
    ]
    asked = {"input": [user(responses_image(file))], "questions": questions}
    return server.openai.decisions.create(model=server.model, **asked).answers[0].choice


def encoded_images(server):
    server.log_line(server.chat(max_tokens=1))  # The log has all earlier lines once it has this.
    return sum(map(int, re.findall(r"encoder inputs: (\d+)", server.process.log.read_text())))


def test_an_image_is_encoded_once_for_decisions_confidence_closing_and_repairs(server):
    if server.process is None:
        pytest.skip("needs a server that the tests started")
    assert chosen_total(server, RECEIPT) == "12.50"
    before, file = encoded_images(server), saved(receipt("City Garage", "99.95"))

    def ask(prompt, schema, **fields):
        response = server.chat([chat_image(file), text(prompt)], guided_json=schema, **fields)
        assert response.status_code == 200, response.text
        (choice,) = response.json()["choices"]
        return json.loads(choice["message"]["content"]), choice["railbed"]

    # vLLM's default cache would now take it that the engine has this image.
    error_of(server.chat([chat_image(file)], guided_json={"type": "x"}), 400, "invalid_constraint")
    assert chosen_total(server, file) == "99.95"  # Its tokens are those of the first decision.

    answer, notes = ask(ASK_TOTAL, TOTAL, railbed={"confidence": True})
    assert answer == {"total": 99.95} and notes["fields"]["/total"]["confidence"] > 0.5

    answer, notes = ask(READ, SCHEMA, max_tokens=14, railbed={"on_limit": "close"})
    assert answer.keys() == {"shop", "total"} and notes["closed_early"]

    digit = {"type": "integer", "minimum": 0, "maximum": 9}
    pair = {"type": "array", "items": digit, "minItems": 2, "maxItems": 2, "uniqueItems": True}
    nine = server.http.post("/tokenize", json={"prompt": "9"}).json()["tokens"][-1]
    answer, notes = ask("List two digits.", pair, logit_bias={nine: 100})
    assert answer[0] == 9 != answer[1] and notes["repairs"]
    assert encoded_images(server) == before + 1


def test_counting_tokens_counts_the_images(server):
    def count(*images):
        asked = {"model": server.model, "messages": [user(*images, text(READ))]}
        return server.anthropic.messages.count_tokens(**asked).input_tokens

    assert count(messages_image(RECEIPT)) - count() > 64


@pytest.mark.parametrize(
    ("content", "fields", "said"),
    [
        ([IMAGE, chat_image(b"text")], {"stream": True}, "Image 2 of the request is in none of"),
        ([IMAGE], {"guided_json": {"type": "string", "x-verbatim": True}}, "no text to quote"),
        ([IMAGE, text(READ)], {"truncate_prompt_tokens": 8}, "truncation cut it off"),
        ([IMAGE] * 32, {}, "maximum context length"),
    ],
)
def test_a_wrong_request_is_a_400_that_says_why(server, content, fields, said):
    response = server.chat(content, **fields)
    assert response.status_code == 400 and said in response.json()["error"]["message"]


def test_by_default_the_server_asks_no_host_and_reads_no_file(server, tmp_path):
    (path := tmp_path / "receipt.png").write_bytes(RECEIPT)
    with socket.create_server(("127.0.0.1", 0)) as host:
        for url in (f"http://127.0.0.1:{host.getsockname()[1]}/a.png", path.as_uri()):
            response = server.chat([{"type": "image_url", "image_url": {"url": url}}])
            assert "`allowed_" in error_of(response, 400, "invalid_request")["message"]
        assert select.select([host], [], [], 0)[0] == []


def test_an_image_may_be_larger_than_a_body_of_text(server):
    scan = saved(Image.new("RGB", (2500, 2000)), "BMP")  # 20 MB in base64
    assert server.http.post("/tokenize", json={"messages": [user(chat_image(scan))]}).is_success


def test_the_example(server, tmp_path):
    (path := tmp_path / "receipt.png").write_bytes(RECEIPT)
    assert server.run_example("read_receipt", path) == f"{RIGHT}\n"
