"""Each step takes up to a second here, so answers are short and requests go together."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from random import Random

import jsonschema
import pytest

from tests import sampling_fields
from tests.gpu_path import interpreter
from tests.jumps import Completed, Jumps, together
from tests.live import error_of, eventually, record
from tests.mended import Mended
from tests.server.routes import ROUTES, TOOL_ROUTES
from tests.steered import Steered

PERSON = record(name={"type": "string", "maxLength": 16}, adult={"type": "boolean"})
CITY = record(city={"enum": ["Paris", "Rome"]}, metric={"type": "boolean"})
TAG = {
    "type": "structural_tag",
    "format": {
        "type": "tag",
        "begin": "<city>",
        "content": {"type": "json_schema", "json_schema": CITY},
        "end": "</city>",
    },
}
CONSTRAINTS = [
    ({"json": PERSON}, r'\{"name": "Maria Lopez", "adult": true\}'),
    ({"choice": ["an adult", "a child"]}, "an adult|a child"),
    ({"regex": r"age: \d\d"}, r"age: \d\d"),
    ({"grammar": 'root ::= "sum " [1-9] "+" [1-9]'}, r"sum \d\+\d"),
    ({"grammar": 'start: "code " LETTER\nLETTER: /[A-C]/'}, "code [A-C]"),
    ({"structural_tag": json.dumps(TAG)}, r'<city>\{"city": "\w+", "metric": \w+\}</city>'),
]


def at_once(calls):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda call: call(), calls))


@pytest.fixture
def jumping(server):
    return server


def test_it_is_the_path_that_a_gpu_takes(server, release):
    assert server.http.get("/version").json()["version"] == f"{release}.0"
    log = server.process.log.read_text()
    on, name = ("jumps", "Jumping") if release == "0.32" else ("drafts and jumps", "Drafting")
    assert f"Forced text gets {on}" in log and f"Async{name}Scheduler" in log


def test_each_kind_of_constraint(server):
    prompt = "Extract as JSON: Maria Lopez is an adult."
    answers = at_once(partial(server.answer, prompt, structured_outputs=c) for c, _ in CONSTRAINTS)
    for answer, (_, pattern) in zip(answers, CONSTRAINTS, strict=True):
        assert re.fullmatch(pattern, answer)


def test_a_grammar_of_llguidance_jumps_too(server):
    pattern = r"(12345678\d){2}(\w+\s?){1,450}"
    assert server.compile(regex=pattern).json()["engine"] == "llguidance"
    answer = Completed(server, guided_regex=pattern, max_tokens=18)
    assert re.fullmatch(r"(12345678\d){2}", answer.text) and answer.passes < 6


def test_any_object(server):
    answer = server.answer("Write {}", guided_json_object=True, logit_bias={"109": 100})
    assert json.loads(answer) == {}


@pytest.mark.parametrize("stream", [False, True])
def test_every_route(server, stream):
    for reply in at_once(partial(route, server, stream, schema=CITY) for route in ROUTES):
        jsonschema.validate(json.loads(reply.text), CITY)


@pytest.mark.parametrize("stream", [False, True])
def test_tool_calls(server, stream):
    parameters = record(at={"$ref": "#/$defs/City"}) | {"$defs": {"City": CITY}}
    options = {"tools": [{"name": "weather", "parameters": parameters}], "choice": "weather"}
    for reply in at_once(partial(route, server, stream, **options) for route in TOOL_ROUTES):
        ((name, arguments),) = reply.calls
        assert name == "weather"
        jsonschema.validate(json.loads(arguments), parameters)


def test_logprobs_are_those_under_the_mask(server):
    (choice,) = Completed(server, guided_regex="[12]3", logprobs=2).choices
    first, forced, _ = choice["logprobs"]["top_logprobs"]
    assert first.keys() == {"1", "2"} and forced["3"] == pytest.approx(0, abs=1e-4)


def test_a_seed_repeats_a_sampled_answer(server):
    asked = {"prompt": "Any", "guided_regex": r"\d{4}", "temperature": 2, "top_k": 40}
    one, again, other = together(server, *(asked | {"seed": seed} for seed in (1, 1, 2)))
    assert one.text == again.text != other.text


def test_a_stop_string_that_breaks_the_value_names_the_conflict(server):
    response = server.chat(guided_json=CITY, stop=["metric"])
    assert "`stop`" in error_of(response, 400, "invalid_constraint")["message"]


def test_a_requests_stop_token_ends_a_whole_answer(server):
    (stop,) = server.http.post("/tokenize", json={"prompt": "z"}).json()["tokens"]
    asked = {"guided_regex": "12[a-z]*", "stop_token_ids": [stop], "logit_bias": {stop: 100}}
    (choice,) = Completed(server, **asked).choices
    assert (choice["text"], choice["stop_reason"]) == ("12", stop)


def test_beams(server):
    beams = Completed(server, guided_regex="[1-3]", use_beam_search=True, n=2)
    assert len({choice["text"] for choice in beams.choices} & {"1", "2", "3"}) == 2


def test_an_abort_between_jumps_frees_its_blocks(server):
    prompt_tokens, generated = map(server.metric, ["vllm_prompt_tokens", "vllm_generation_tokens"])
    body = {"prompt": "Go", "guided_regex": r"(1234\d){70}", "max_tokens": 360, "stream": True}
    with server.http.stream("POST", "/v1/completions", json=body) as stream:
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line)
        texts = accumulate(event["choices"][0]["text"] for event in events)
        assert any(text.count("1234") >= 2 for text in texts)
    # This prompt needs nearly every block, so it could start only after the other had ended.
    assert Completed(server, "1" * 370, guided_regex=r"\d\d", max_tokens=1).reason == "length"
    assert eventually(lambda: server.metric("vllm_prompt_tokens") >= prompt_tokens + 370)
    assert server.metric("vllm_generation_tokens") < generated + 200


def test_every_pair_of_sampling_fields(server):
    random = Random(0)
    groups = sampling_fields.groups(random, 24, constrained=True)
    prompts = ["Fill in.", "word " * 64]
    requests = [sampling_fields.request_with(g, random, random.choice(prompts)) for g in groups]
    at_once(partial(sampling_fields.assert_answered, server, request) for request in requests)


def test_no_extreme_value_is_our_failure(server):
    at_once(partial(sampling_fields.assert_survived, server, e) for e in sampling_fields.extremes())


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"allowed_token_ids": list(range(1025))}, "1024"),
        ({"logit_bias": dict.fromkeys(range(1025), 1)}, "1024"),
        ({"stop_token_ids": list(range(3, 131)), "min_tokens": 1}, "128"),
        ({"bad_words": ["zebra " * 1025]}, "1024"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_what_the_runner_has_no_room_for_is_refused_by_name(server, fields, limit):
    message = error_of(server.chat(**fields), 400, "invalid_request")["message"]
    assert next(iter(fields)) in message and limit in message


class TestJumps(Jumps):
    pass


def test_the_tests_that_need_no_engine_pass_with_this_release(release, tmp_path):
    """It brings its own xgrammar, whose serialized form we edit."""
    selection = [
        "tests/app/test_seam.py",
        "tests/compatibility/test_released.py",
        "tests/grammar_cache/test_artifacts.py",
        "tests/grammar_cache/test_matchers.py",
    ]
    if release == interpreter.RELEASES[-1]:  # It expects the older one to be on its old runner.
        selection.append("tests/app/test_speedup.py")
    interpreter.run_tests(release, tmp_path, *selection)


class TestSteered(Steered, Mended):
    pass
