"""What each runner has to do where the mask overrules the model.

Each prompt repeats a line, so that even the smallest model wants to write it once more.
"""

import json
import math

import pytest

from tests.live import record
from tests.steered import complete, probability

INTEGER, NUMBER = {"type": "integer"}, {"type": "number"}
OVERRULED = {"fields": {"/a": {"overruled": True}}}


def copying(server, line, schema, **fields):
    choice, _ = complete(server, f"{line}\n" * 3, schema, **{"max_tokens": 40, **fields})
    return json.loads(choice["text"]), choice.get("railbed", {})


class Mended:
    def test_a_date_is_respelled(self, server):
        schema = record(a={"type": "string", "format": "date"})
        assert copying(server, '{"a": "12/25/2025"}', schema) == ({"a": "2025-12-25"}, {})

    def test_a_comma_in_a_number_does_not_end_it(self, server):
        answer = copying(server, '{"a": 1,249.50, "b": 7}', record(a=NUMBER, b=INTEGER))
        assert answer == ({"a": 1249.5, "b": 7}, {})

    def test_a_number_that_is_cut_where_its_end_is_forced_is_marked(self, server):
        answer = copying(server, '{"a": 250}', record(a=INTEGER | {"minimum": 0, "maximum": 100}))
        assert answer[0]["a"] <= 100 and answer[1] == OVERRULED

    def test_an_option_in_another_case_does_not_become_one_that_begins_like_it(self, server):
        schema = record(a={"enum": ["Bugs", "billing"]})
        assert copying(server, '{"a": "Billing"}', schema) == ({"a": "billing"}, {})

    def test_a_sign_is_not_dropped_in_silence(self, server):
        assert copying(server, '{"a": -4}', record(a=INTEGER | {"minimum": 0}))[1] == OVERRULED

    def test_an_inserted_token_is_listed_and_has_the_models_own_logprob(self, server):
        schema, prompt = record(a=NUMBER), '{"a": "$1,50"}\n' * 3
        choice, _ = complete(server, prompt, schema, logprobs=0, return_token_ids=True)
        inserted, tokens = choice["railbed"]["inserted"], choice["token_ids"]
        assert "".join(choice["logprobs"]["tokens"][at] for at in inserted).strip() == "1.50"
        before = choice["prompt_token_ids"] + tokens[: inserted[0]]
        expected = probability(server, before, [tokens[at] for at in inserted])
        given = sum(choice["logprobs"]["token_logprobs"][at] for at in inserted)
        assert math.exp(given) == pytest.approx(expected, rel=0.02) and expected < 0.1
