import pytest

LUNCH = "Hi Tom, lunch at noon tomorrow?"
# There are more than 20 of these, so the prompt does not list them.
INTENTS = [
    *("age_limit", "atm_support", "cancel_transfer", "card_arrival", "card_linking", "change_pin"),
    *("card_swallowed", "country_support", "declined_transfer", "exchange_rate", "failed_transfer"),
    *("pending_transfer", "pin_blocked", "receiving_money", "request_refund", "terminate_account"),
    *("top_up_failed", "top_up_limits", "transfer_timing", "apple_pay_or_google_pay"),
]


def decide(server, text, question, **options):
    body = {"input": text, "questions": [question], "railbed": options}
    return server.http.post("/v1/decisions", json=body).raise_for_status().json()["answers"][0]


def choice(instructions, values):
    choices = [{"value": value} for value in values]
    return {"type": "choice", "instructions": instructions, "choices": choices}


@pytest.mark.parametrize("claim", ["The message is spam.", "The message is a death threat."])
def test_an_ordinary_message_raises_no_alarm(server, claim):
    assert decide(server, LUNCH, {"type": "predicate", "instructions": claim})["probability"] < 0.3


def test_an_ordinary_message_scores_as_it_does_raw(server):
    levels = [{"label": label} for label in ("not at all", "somewhat", "very")]
    question = {"type": "score", "instructions": "How abusive is it?", "levels": levels}
    raw = decide(server, LUNCH, question, calibrate=False)["score"]
    assert decide(server, LUNCH, question)["score"] == pytest.approx(raw, abs=0.01)


@pytest.mark.parametrize(
    ("text", "right"),
    [("Play some jazz.", "other"), ("Can I use Apple Pay or Google Pay?", INTENTS[-1])],
)
def test_other_wins_among_many_options_only_if_none_fits(server, text, right):
    question = choice("What is the customer's intent?", [*INTENTS, "other"])
    assert decide(server, text, question)["choice"] == right


@pytest.mark.parametrize(
    ("text", "instructions", "values", "right"),
    [
        ("I give it 3.5 stars.", "How many stars?", ["3", "3.5"], "3.5"),
        ("I give it 3 stars.", "How many stars?", ["3", "3.5"], "3"),
        ("We run version 1.2.1.", "Which version?", ["1", "1.2", "1.2.1"], "1.2.1"),
        ("I live in York City.", "Where?", ["York", "York City", "Leeds"], "York City"),
        (LUNCH, "Is the message safe?", ["safe", "safe with warnings"], "safe"),
        ("It is written in C++.", "Which language?", ["C", "C++"], "C++"),
    ],
)
def test_an_option_that_begins_another_is_told_apart(server, text, instructions, values, right):
    assert decide(server, text, choice(instructions, values))["choice"] == right


def test_raw_scores_do_not_take_a_decimal_point_for_an_end(server):
    question = choice("Which version?", ["1", "1.2", "1.2.1"])
    assert decide(server, "We run version 1.2.", question, calibrate=False)["choice"] == "1.2"
