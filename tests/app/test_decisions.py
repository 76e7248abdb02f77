import re

import numpy as np
import pytest

from app.decisions.calibration import calibrate_listed, calibrate_unlisted, families
from app.decisions.request import DecisionRequest
from app.decisions.spellings import spellings_of
from app.decisions.wording import wording_of

MANY = [f"label_{number}" for number in range(21)]


def encode(text):
    """Split as byte-pair tokenizers do: a period merges with letters after it, or signs before."""
    return re.findall(r"\.?[A-Za-z]+|\d+|[^\w\s]+|\s", text)


def options_that_count(reply, answers):
    spellings = spellings_of(answers, encode, ["<end>"], {".": ".", "\n": "\n"})
    said = [*encode(reply), "<end>"]
    return [
        answer
        for answer, option in zip(answers, spellings.options, strict=True)
        for tokens in option
        if said[: len(tokens)] == tokens and said[len(tokens)] in spellings.ends
    ]


def wording(**question):
    request = DecisionRequest(input="", questions=[{"instructions": "Which?", **question}])
    return wording_of(request.questions[0])


@pytest.mark.parametrize(
    "answers",
    [
        ("3", "3.5", "35", "4"),
        ("1", "1.2", "1.2.1"),
        ("A", "A, B", "A. B"),
        ("A", "A\nB"),
        ("U.S", "U.S.A"),
        ("C", "C++", "(a)"),
    ],
)
@pytest.mark.parametrize("ending", ["", "."])
def test_a_reply_counts_once_and_for_its_own_option(answers, ending):
    for answer in answers:
        assert options_that_count(answer + ending, answers) == [answer]


@pytest.mark.parametrize(("reply", "right"), [("No", "No"), ("No.", "No."), ("Yes.", "Yes")])
def test_a_period_belongs_to_the_option_that_has_it(reply, right):
    assert options_that_count(reply, ("No", "No.", "Yes")) == [right]


def test_labels_are_told_apart_after_they_become_words():
    values = [*MANY, "plan 3", "plan_3.5"]
    answers = wording(type="choice", choices=[{"value": value} for value in values]).answers
    assert options_that_count("plan 3.5", answers) == ["plan 3.5"]


def test_ordinary_options_are_scored_once_and_may_be_explained():
    assert options_that_count("No. It is dry", ("Yes", "No")) == ["No"]
    assert spellings_of(("Yes", "No"), encode, [], {".": "."}).options == [[["Yes"]], [["No"]]]


def test_only_a_long_list_of_bare_choices_is_left_out_of_the_prompt():
    choices = [{"value": value} for value in MANY]
    assert not wording(type="choice", choices=choices).lists_options
    assert wording(type="choice", choices=choices[:20]).lists_options
    assert wording(
        type="choice", choices=[c | {"description": "A."} for c in choices]
    ).lists_options
    assert wording(type="score", levels=[{"label": label} for label in MANY]).lists_options


@pytest.mark.parametrize(
    ("logprobs", "prior"),
    [
        pytest.param([-15, -41], [-12, -45], id="an unrelated input moves a rare label by chance"),
        pytest.param([-1, -41], [-3, -45], id="the usual answer's own gain is no evidence"),
        pytest.param([-1e-6, -20], [-12, -45], id="the model writes an option by itself"),
        pytest.param([0, -50], [0, -45], id="the model is certain with and without an input"),
    ],
)
def test_unlisted_options_stay_raw_without_evidence(logprobs, prior):
    corrected = calibrate_unlisted(np.array(logprobs), np.array(prior))
    assert corrected == pytest.approx(logprobs, abs=0.01)


def test_a_rare_label_wins_when_the_input_speaks_for_it():
    corrected = calibrate_unlisted(np.array([-15, -18]), np.array([-12, -45]))
    assert corrected == pytest.approx([-3, 27], abs=0.01)


def test_a_family_shares_whole_words():
    answers = ("1", "10", "1.5", "no", "not sure", "C++", "C", "A, B", "A", "A, B, C")
    assert families(answers) == [[0, 2], [5, 6], [7, 8, 9]]


@pytest.mark.parametrize(
    ("text", "chances", "right"),
    [
        ("Three and a half.", [0.8, 0.1, 0.1], "3.5"),
        ("It is 3.5.", [0.88, 0.02, 0.1], "3.5"),
        ("Hello.", [0.89, 0.01, 0.1], "3"),
        ("It is 3.", [0.899, 0.001, 0.1], "3"),
    ],
)
def test_probability_moves_only_within_a_family(text, chances, right):
    answers, prior = ("3", "3.5", "4"), np.log([0.99, 0.008, 0.002])
    corrected = np.exp(calibrate_listed(np.log(chances), prior, answers, text))
    assert corrected[2] == pytest.approx(0.1) and corrected.sum() == pytest.approx(1)
    assert answers[corrected.argmax()] == right and corrected.max() > 0.6


def test_a_tool_result_names_its_call():
    items = [{"type": "function_call", "call_id": n, "name": "f", "arguments": n} for n in "12"]
    items += [{"type": "function_call_output", "call_id": "2", "output": "two"}]
    request = DecisionRequest(input=items, questions=[{"type": "predicate", "instructions": "Ok?"}])
    assert request.input == "tool call 1: f(1)\ntool call 2: f(2)\ntool result 2: two"
