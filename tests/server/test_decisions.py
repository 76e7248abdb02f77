from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live import error_of, eventually

RAIN = {"type": "predicate", "instructions": "Is it raining?", "name": "rain"}
LEVELS = [{"label": "dry"}, {"label": "damp", "description": "a few drops"}, {"label": "soaked"}]
WET = {"type": "score", "instructions": "How wet is it?", "levels": LEVELS}


def choosing(*values):
    return {"type": "choice", "instructions": "Which?", "choices": [{"value": v} for v in values]}


def decide(server, *questions, **fields):
    return server.http.post(
        "/v1/decisions", json={"input": "Rain.", "questions": questions} | fields
    )


def test_each_kind_of_question_through_the_sdk(server):
    transcript = [
        {"role": "user", "content": [{"type": "input_json", "data": {"city": "Ely"}}]},
        {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "Heavy rain."},
    ]
    questions = [RAIN, choosing("true", True, "maybe"), WET]
    decision = server.openai.decisions.create(
        model=server.model, input=transcript, questions=questions
    )
    type(decision).model_validate(decision.to_dict())
    rain, choice, score = decision.answers
    assert rain.name == "rain" and 0 < rain.probability < 1
    assert [each.value for each in choice.probabilities] == ["true", True, "maybe"]
    likeliest = max(choice.probabilities, key=lambda each: each.probability)
    assert (choice.choice, choice.confidence) == (likeliest.value, likeliest.probability)
    assert sum(each.probability for each in choice.probabilities) == pytest.approx(1)
    assert score.score == pytest.approx(sum(e.value * e.probability for e in score.probabilities))


def test_calibration_takes_out_what_the_model_says_of_no_input(server):
    question = choosing("the", "zyzzyva quoll")
    raw, calibrated = (
        decide(server, question, input="N/A", railbed={"calibrate": flag}).json()["answers"][0]
        for flag in (False, True)
    )
    assert calibrated["confidence"] < raw["confidence"]


def test_questions_share_their_input_and_do_not_change_each_other(server):
    text = "It has rained in Ely all day. " * 16
    (alone,) = decide(server, RAIN, input=text, prompt_cache_key="one").json()["answers"]
    beside = decide(server, WET, RAIN, input=text, prompt_cache_key="other").json()
    assert beside["answers"][1]["probability"] == pytest.approx(alone["probability"], abs=1e-3)
    assert beside["usage"]["input_tokens_details"]["cached_tokens"] >= 128


def test_a_large_request_does_not_hold_up_a_small_one(server):
    steps = server.metric("vllm_prompt_tokens")
    with ThreadPoolExecutor() as pool:
        many = [choosing(*(f"{n} {word}" for n in range(255))) for word in ("up", "down")]
        large = pool.submit(decide, server, *many, railbed={"calibrate": False})
        eventually(lambda: server.metric("vllm_prompt_tokens") > steps)
        assert decide(server, RAIN, railbed={"calibrate": False}).status_code == 200
        assert not large.done() and large.result().status_code == 200


@pytest.mark.parametrize(
    ("questions", "fields", "named"),
    [
        ([], {}, "`questions`"),
        ([RAIN] * 401, {}, "limit of 400"),
        ([choosing(*map(str, range(256)))], {}, "limit of 255"),
        ([choosing("a")], {}, "`questions.0.choice.choices`"),
        ([choosing("a", "a")], {}, "'a' is given twice"),
        ([RAIN], {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "image_url"),
        ([RAIN], {"railbed": {"calibrated": False}}, "`railbed.calibrated`"),
    ],
)
def test_a_wrong_request_is_named(server, questions, fields, named):
    response = decide(server, *questions, **fields)
    assert named in error_of(response, 400, "invalid_request")["message"]


def test_an_input_that_fills_the_context_is_refused(server):
    error_of(decide(server, RAIN, input="rain " * 9000), 400, "context_length_exceeded")


def test_another_model_is_not_found(server):
    error_of(decide(server, RAIN, model="other"), 404, "not_found")
