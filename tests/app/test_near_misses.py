import pytest

from app.api.request.constraints import CONSTRAINT_FIELDS
from app.api.request.near_misses import refuse_near_misses
from grammar_cache.errors import InvalidConstraint
from tests.sampling_fields import fields_of_vllm


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("guided_grammer", "guided_grammar"),
        ("guided-json", "guided_json"),
        ("guided_choices", "guided_choice"),
        ("guided_ebnf", "structured_outputs"),
        ("structured_output", "structured_outputs"),
        ("responseFormat", "response_format"),
        ("reponse_format", "response_format"),
        ("response_format ", "response_format"),
        ("toolChoice", "tool_choice"),
        ("grammer", "grammar"),
    ],
)
def test_a_misspelt_constraint_is_named_with_what_was_meant(sent, meant):
    with pytest.raises(InvalidConstraint, match=f"`{sent}` .* `{meant}`"):
        refuse_near_misses({sent: "a"})
    refuse_near_misses({sent: None})


@pytest.mark.parametrize("inner", ["guided_json", "structured_outputs", "guided_regx"])
def test_a_constraint_under_a_literal_extra_body_is_refused(inner):
    with pytest.raises(InvalidConstraint, match=f"`extra_body` holds `{inner}`"):
        refuse_near_misses({"extra_body": {"top_k": 1, inner: "a"}})


def test_real_fields_and_other_unknown_ones_pass():
    others = ["guided_decoding_backend", "prediction", "scheme", "provider", "tool_resources"]
    body = dict.fromkeys([*fields_of_vllm(), *CONSTRAINT_FIELDS, *others], "a")
    assert refuse_near_misses(body | {"extra_body": {"top_k": 1}}) is None
