"""distilgpt2 on two ranks, with n-gram speculation, a reasoning parser and a tiny KV cache."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import psutil
import pytest

from bench.servers import default_config
from tests.browser import chromium, enter, generate, playground
from tests.live import error_of, events, eventually, is_gone, record, running

SCHEMA = record(name={"type": "string", "maxLength": 10}, ok={"type": "boolean"})
WORDS = r"(\w+\s?){1,450}"
# The model repeats this, and the n-gram drafts that copy it run past the bar into forbidden text.
THINKING = "^one two three four| five six seven\n" * 6 + "^one two"
END_OF_TEXT = "50256"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parallel")
    (template := folder / "first_message.jinja").write_text("{{ messages[0].content }}")
    config = default_config(compiler={"cache_dir": str(folder / "cache")})
    config["applications"][0]["args"] |= {
        "model": "distilbert/distilgpt2",
        "engine_timeout_s": 8,
        "engine": {
            "tensor_parallel_size": 2,
            "dtype": "float32",
            "enforce_eager": True,
            "speculative_config": {
                "method": "ngram",
                "num_speculative_tokens": 6,
                "prompt_lookup_max": 3,
                "prompt_lookup_min": 2,
            },
            "chat_template": str(template),
            "reasoning_parser": "bar",
            "reasoning_parser_plugin": str(Path(__file__).with_name("reasoning_plugin.py")),
            "max_model_len": 256,
            "block_size": 32,
            "num_gpu_blocks_override": 12,
        },
    }
    shared_memory = set(Path("/dev/shm").iterdir())
    with running(config, folder) as live:
        live.own_shared_memory = set(Path("/dev/shm").iterdir()) - shared_memory
        yield live


def complete(server, prompt, **fields):
    body = {"prompt": prompt, "max_tokens": 40, "temperature": 0, **fields}
    response = server.http.post("/v1/completions", json=body)
    assert response.status_code == 200, response.text
    return response.json()["choices"]


def test_two_ranks_serve_both_engines_and_plain_requests_with_ngram_drafts(server):
    assert len(server.vllm_processes("Worker")) == 2
    assert server.compile(regex=WORDS).json()["engine"] == "llguidance"
    prompt = '{"name": "Ann", "ok": 1} red green, blue. ' * 4
    constraints = [{"guided_json": SCHEMA, "n": 3, "temperature": 1}, {"guided_regex": WORDS}, {}]
    with ThreadPoolExecutor(3) as pool:
        objects, (words,), (plain,) = pool.map(lambda c: complete(server, prompt, **c), constraints)
    for choice in objects:
        jsonschema.validate(json.loads(choice["text"]), SCHEMA)
    assert re.fullmatch(r"[\w\s]+", words["text"])
    assert plain["text"] == complete(server, prompt)[0]["text"]
    assert eventually(lambda: server.metric("vllm_spec_decode_num_accepted_tokens") > 20)


def test_beams_on_two_ranks(server):
    choices = complete(
        server, "Pets:", guided_regex="(cat|dog|cow) [1-3]", use_beam_search=True, n=3
    )
    assert len({choice["text"] for choice in choices}) == 3
    assert all(re.fullmatch("(cat|dog|cow) [1-3]", choice["text"]) for choice in choices)


def test_preempted_sequences_keep_their_grammars(server):
    pattern = "(a[0-9],b[x-z];){10}"  # Each answer outgrows the blocks that it started with.
    choices = complete(server, "Go " * 20, guided_regex=pattern, n=8, temperature=1, max_tokens=120)
    assert all(re.fullmatch(pattern, choice["text"]) for choice in choices)
    assert eventually(lambda: server.metric("vllm_num_preemptions") > 0)


@pytest.mark.parametrize("stream", [False, True])
def test_the_grammar_starts_where_reasoning_ends_even_inside_a_draft(server, stream):
    unshown = {"show_schema": False}  # This server's template renders only the first message.
    response = server.chat(THINKING, guided_json=SCHEMA, railbed=unshown, stream=stream)
    assert response.status_code == 200, response.text
    if stream:
        parts = [chunk["choices"][0]["delta"] for chunk in events(response)]
    else:
        parts = [response.json()["choices"][0]["message"]]
    reasoning, content = (
        "".join(p.get(name) or "" for p in parts) for name in ("reasoning", "content")
    )
    assert reasoning == " three four"
    jsonschema.validate(json.loads(content), SCHEMA)


def test_the_playground_shows_reasoning_apart_from_the_answer(server):
    with chromium() as browser, playground(browser, server) as page:
        enter(page, "regex", "done")
        page.get_by_label("Show the model").uncheck()
        page.get_by_label("Prompt").fill(THINKING)
        assert not page.is_visible("#reasoning")
        assert generate(page) == ("Valid", "done")
        assert page.is_visible("#reasoning") and page.text_content("#reasoning") == " three four"
        enter(page, "regex", "other")
        assert not page.is_visible("#reasoning")


def test_an_answer_that_ends_during_reasoning_is_no_success(server):
    # The regex takes the empty text, so only the engine can know that the grammar never ran.
    response = server.chat("^Think", guided_regex="a*", logit_bias={END_OF_TEXT: 100})
    assert "reasoning" in error_of(response, 422, "output_invalid")["message"]


def test_a_call_that_no_parser_can_enforce_is_refused(server):
    tools = [{"type": "function", "name": "f", "parameters": SCHEMA}]
    response = server.http.post(
        "/v1/responses", json={"input": "a", "tools": tools, "tool_choice": "required"}
    )
    assert response.status_code == 400 and "parser" in response.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_bug_of_ours_is_a_500_that_the_log_explains(server, stream):
    body = server.chat_body(guided_regex="planted bug", stream=stream)
    request_id = f"bug-{stream}"
    headers = {"x-request-id": request_id}
    response = server.http.post("/v1/chat/completions", json=body, headers=headers)
    assert request_id in error_of(response, 500, "internal_error")["message"]
    logs = Path(re.search(r"Logs are in (\S+)", server.process.log.read_text())[1])
    (log,) = logs.glob("serve/replica_railbed_replica_*.log")
    assert re.search(
        rf"{request_id}' failed with ValueError(.*\n)+.*key_with_a_bug", log.read_text()
    )
    assert complete(server, "a", guided_regex="b")[0]["text"] == "b"


def test_a_step_that_compiles_for_longer_than_the_timeout_is_no_hang(server):
    body, headers = {"prompt": "a", "max_tokens": 1}, {"x-request-id": "compiling"}
    assert server.http.post("/v1/completions", json=body, headers=headers).status_code == 200
    assert eventually(lambda: "still at work on a step" in server.process.log.read_text())


def test_a_killed_replica_leaves_no_rank_and_no_shared_memory(server):
    (replica,) = server.processes("ServeReplica:railbed:replica")
    descendants = psutil.Process(replica.pid).children(recursive=True)
    assert any("/dev/shm/psm_" in m.path for p in descendants for m in p.memory_maps())
    server.process.log.with_name("first_message.jinja").unlink()  # No replica can start again.
    replica.kill()
    eventually(lambda: all(map(is_gone, descendants)))
    assert not [path for path in server.own_shared_memory if path.exists()]


def test_a_replica_that_cannot_start_again_ends_the_command_with_the_cause(server):
    assert server.process.process.wait(240) == 1
    cause = r"failed to restart 3 times: .*Error: .*first_message\.jinja"
    assert re.search(cause, server.process.log.read_text())
