"""Values get their document's punctuation where the examples' labels have it."""

import pytest

from railbed.bench.records import STRING, closed
from tests.extract.conftest import answer

TEXT = "Lima Ltd\n4,  Quay Rd\n\n1050 Lima.\nTotal 3.20"
TIDIED, PRINTED = "4 Quay Rd, 1050 Lima", "4, Quay Rd 1050 Lima."
COPY = {"text": "Nord\n9 Elm St\nOslo.", "place": "9 Elm St Oslo."}


def extracted(desk, said, text=TEXT, examples=(COPY,), field=STRING):
    desk.schema(closed(place=field))
    desk.table("solved.jsonl", *examples)
    desk.table("in.jsonl", text)
    desk.reply = lambda *_: answer({"place": said})
    desk.run("--examples", "solved.jsonl", "--evidence")
    (row,) = desk.rows()
    return row


@pytest.mark.parametrize("field", [STRING, {"anyOf": [STRING, {"type": "null"}]}])
def test_a_tidied_value_is_restored_and_found(desk, field):
    row = extracted(desk, TIDIED, field=field)
    place = row["evidence"]["place"]
    assert row["place"] == PRINTED and not row["review"]
    assert TEXT[place["start"] : place["end"]] == "4,  Quay Rd\n\n1050 Lima."


@pytest.mark.parametrize(
    "examples",
    [
        [COPY | {"place": "9 Elm St, Oslo"}],
        [COPY | {"place": "9 Elm St\nOslo."}],
        [COPY | {"place": "9 ELM ST OSLO."}],
        [COPY | {"place": "Elm St"}],
        [COPY, {"text": "1 Ash St\nBern.", "place": "1 Ash St Bern"}],
        [COPY, {"text": "Lima Ltd, by the quay", "place": TIDIED}],
    ],
    ids=["tidied", "lines kept", "recased", "part of a line", "of two minds", "the same label"],
)
def test_examples_that_are_labelled_otherwise_leave_the_value_alone(desk, examples):
    assert extracted(desk, TIDIED, examples=examples)["place"] == TIDIED


@pytest.mark.parametrize(
    ("said", "text"),
    [
        ("12.50", "1250"),
        ("1,250", "1.250"),
        ("5", ".5"),
        ("5", "-5"),
        ("C", "C++"),
        ("Lima", "Lima:"),
        ("Lima", "To Lima."),
        ("Lima", "Lima.\nLima,"),
        ("Lima", "Lima.\nLima"),
        ("", "..."),
    ],
)
def test_another_meaning_or_a_second_spelling_leaves_the_value_alone(desk, said, text):
    assert extracted(desk, said, text)["place"] == said


@pytest.mark.parametrize("limit", [{"maxLength": len(TIDIED)}, {"enum": [TIDIED, COPY["place"]]}])
def test_a_constrained_value_stays_valid(desk, limit):
    assert extracted(desk, TIDIED, field=STRING | limit)["place"] == TIDIED
