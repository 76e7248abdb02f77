"""What must hold on any server that jumps, whatever its model runner."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.live import events, eventually, record

# So few blocks that two long sequences do not fit, and so short a step that prompts are chunked.
SMALL_ENGINE = {
    "block_size": 32,
    "max_model_len": 384,
    "max_num_batched_tokens": 64,
    "num_gpu_blocks_override": 14,
}
# The model has one token for each of these characters, so a jump can change nothing. It finds a
# value only if it has seen the forced key before it.
TABLE = "10577=42 20931=87 36402=15 " * 2
LOOKUP = r"20931=\d\d 10577=\d\d 36402=\d"
FOUND = "20931=87 10577=42 36402=1"
FILLER = "0123456789" * 9
# A client that sees token ids gets no jumps, and one with a bias gets no drafts.
STEPPED = {"return_token_ids": True, "logit_bias": {"3": -1}}


class Completed:
    def __init__(self, server, prompt=TABLE, **fields):
        body = {"prompt": prompt, "guided_regex": LOOKUP, "temperature": 0, "max_tokens": 40}
        self.response = response = server.http.post("/v1/completions", json=body | fields)
        assert response.status_code == 200, response.text
        self.choices, self.usage = response.json()["choices"], response.json()["usage"]
        self.text, self.reason = self.choices[0]["text"], self.choices[0]["finish_reason"]
        self.usage.pop("prompt_tokens_details", None)  # It depends on earlier requests.
        self.tokens = self.usage["completion_tokens"]
        self.passes = int(response.headers.get("x-forward-passes", 0))


def together(server, *requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda fields: Completed(server, **fields), requests))


class Jumps:
    def test_a_jump_saves_passes_and_changes_nothing(self, jumping):
        jumped, stepped = together(jumping, {}, STEPPED)
        assert jumped.text == stepped.text == FOUND
        assert jumped.usage == stepped.usage and jumped.tokens == len(FOUND) + 1
        assert jumped.passes <= 10 < len(FOUND) < stepped.passes

    def test_a_stream_has_each_token_once(self, jumping):
        body = {"prompt": TABLE, "guided_regex": LOOKUP, "temperature": 0, "max_tokens": 40}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        *chunks, last = events(jumping.http.post("/v1/completions", json=body))
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == FOUND
        assert last["usage"]["completion_tokens"] == len(FOUND) + 1

    @pytest.mark.parametrize("limit", [3, 11, len(FOUND)], ids=["opening", "middle", "ending"])
    def test_the_budget_cuts_a_jump(self, jumping, limit):
        cut = Completed(jumping, max_tokens=limit)
        assert (cut.text, cut.reason, cut.tokens) == (FOUND[:limit], "length", limit)

    def test_a_stop_string_cuts_a_jump(self, jumping):
        asked = {"guided_regex": r"20931=\d\d( 10577=\d\d)?", "stop": [" 105"]}
        jumped, stepped = together(jumping, asked, asked | STEPPED)
        assert (jumped.text, jumped.reason) == ("20931=87", "stop")
        assert jumped.usage == stepped.usage

    def test_penalties_count_jumped_tokens_as_the_answers(self, jumping):
        asked = {"prompt": "7" * 12, "guided_regex": r"7777\d7777\d", "frequency_penalty": 2}
        jumped, stepped = together(jumping, asked, asked | STEPPED)
        assert Completed(jumping, **asked | {"frequency_penalty": 0}).text[-1] == "7"
        assert jumped.text == stepped.text and jumped.text[-1] != "7"
        assert jumped.passes < stepped.passes

    def test_min_tokens_counts_jumped_tokens(self, jumping):
        asked = {"prompt": "Done.", "guided_regex": r"1234\d{0,4}", "stop_token_ids": [1]}
        assert len(Completed(jumping, **asked, min_tokens=7).text) >= 7

    @pytest.mark.parametrize(
        "fields",
        [{"logprobs": 1}, {"bad_words": ["zebra"]}, {"seed": 1, "temperature": 0.5}],
        ids=lambda fields: next(iter(fields)),
    )
    def test_fields_that_need_the_models_tokens_get_no_jumps(self, jumping, fields):
        answer = Completed(jumping, guided_regex=rf"\d{FILLER[:20]}\d", **fields)
        assert jumping.log_line(answer.response)["jumped_tokens"] <= 1  # A seed allows an ending.

    def test_jumped_tokens_leave_the_prefix_cache_right(self, jumping):
        salt = {"cache_salt": str(uuid4())}
        first, again = Completed(jumping, **salt), Completed(jumping, **salt)
        assert first.text == again.text == FOUND
        going_on = {"prompt": TABLE + FOUND, "guided_regex": r"\d", "logprobs": 3}
        before = jumping.metric("vllm_prefix_cache_hits")
        cached, fresh = together(jumping, going_on | salt, going_on | {"cache_salt": "fresh"})
        (cached_logprobs, *_), (fresh_logprobs, *_) = (
            each.choices[0]["logprobs"]["top_logprobs"] for each in (cached, fresh)
        )
        assert cached_logprobs == pytest.approx(fresh_logprobs, abs=1e-3)
        assert len(TABLE) < 64 <= len(TABLE + FOUND)  # the second block ends in the answer
        assert eventually(lambda: jumping.metric("vllm_prefix_cache_hits") >= before + 64)

    def test_forced_text_longer_than_a_step_is_computed_in_chunks(self, jumping):
        before = jumping.metric("railbed_jumped_tokens")
        long = Completed(jumping, guided_regex=rf"\d{FILLER} 20931=\d\d", max_tokens=120)
        assert long.text.endswith(f"{FILLER} 20931=87") and long.passes < 15
        assert eventually(lambda: jumping.metric("railbed_jumped_tokens") >= before + 64)

    def test_preempted_sequences_keep_their_jumps(self, jumping):
        before = jumping.metric("vllm_num_preemptions")
        asked = {"prompt": TABLE * 3, "guided_regex": f"({LOOKUP}5 ){{3}}", "max_tokens": 120}
        answers = together(jumping, *(asked | {"cache_salt": str(uuid4())} for _ in range(2)))
        assert [answer.text for answer in answers] == [f"{FOUND}5 " * 3] * 2
        assert eventually(lambda: jumping.metric("vllm_num_preemptions") > before)

    def test_sampled_choices_jump_each_on_its_own(self, jumping):
        schema = record(the_first_letter={"enum": [*"abc"]}, the_second_letter={"enum": [*"xyz"]})
        asked = {"guided_regex": None, "guided_json": schema, "temperature": 2, "top_p": 0.99}
        sampled = Completed(jumping, "Pick.", n=4, **asked)
        assert all(json.loads(c["text"]).keys() == {*schema["required"]} for c in sampled.choices)
        assert sampled.passes < sampled.tokens / 2
