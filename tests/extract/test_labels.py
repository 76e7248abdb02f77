"""`--examples`, `--labels` and `--evidence`."""

import json
from pathlib import Path

import pytest

from railbed.bench.records import INTEGER, STRING, closed
from railbed.extract.scores import Tally
from railbed.extract.table_writers import FORMATS
from tests.extract.conftest import TOO_LONG, answer, copy_lines
from tests.extract.files import write_pdf

NUMBER, DATE = {"type": "number"}, STRING | {"format": "date"}
SHOPS = [
    {"text": text, "shop": text.split()[0]}
    for text in ("Nord tea cake", "Nord tea", "Nord nails", "Lima oil")
]


def turns(body):
    return [message["content"] for message in body["messages"][1:]]


def test_the_nearest_examples_come_last_and_a_document_is_not_its_own(desk):
    desk.schema(closed(shop=STRING))
    desk.table("solved.csv", *SHOPS)
    desk.table("in.jsonl", "Nord  tea cake\n")
    desk.run("--examples", "solved.csv")
    (body,) = desk.bodies
    shop = '{"shop": "Nord"}'
    assert turns(body) == ["Nord nails", shop, "Nord tea", shop, "Nord  tea cake\n"]
    assert body["railbed"]["sources"] == [5]


def test_a_document_without_words_is_asked_too(desk):
    desk.schema(closed(shop=STRING))
    desk.table("solved.csv", *SHOPS)
    desk.table("in.jsonl", "?!")
    assert desk.run("--examples", "solved.csv").exit_code == 0


def test_examples_give_way_where_the_context_is_full(desk):
    desk.schema(closed(shop=STRING))
    desk.table("solved.csv", *SHOPS)
    desk.table("in.jsonl", "Lima")
    desk.reply = lambda text, body: TOO_LONG if len(turns(body)) > 3 else copy_lines(text, body)
    assert desk.run("--examples", "solved.csv").exit_code == 0
    assert turns(desk.bodies[-1])[0] == "Lima oil"


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_output_can_be_read_again_as_examples_and_as_labels(desk, suffix):
    optional = {"type": ["string", "null"]}
    buyer, tags = closed(name=STRING, zip=STRING), {"type": "array", "items": STRING}
    desk.schema(closed(buyer=buyer, tags=tags, sum=NUMBER, paid={"type": "boolean"}, note=optional))
    values = {"buyer": {"name": "=Zoë", "zip": "0123"}, "tags": ["a"], "sum": 1.249}
    desk.reply = lambda *_: answer(values | {"paid": False, "note": None})
    for name in ("one", "two"):
        Path(f"{name}.txt").write_text(name)
    desk.run(source="one.txt", out=f"solved{suffix}")
    desk.run("--examples", f"solved{suffix}", source="two.txt")
    assert json.loads(turns(desk.bodies[-1])[1]) == values | {"paid": False, "note": None}
    assert "6 of 6" in desk.run("--labels", f"solved{suffix}", source="one.txt").stdout


def test_an_example_that_breaks_the_schema_is_left_out_aloud(desk):
    desk.schema(closed(shop={"type": "string", "enum": ["Lima"]}))
    desk.table("solved.csv", *SHOPS[2:])
    desk.table("in.jsonl", "Nord")
    assert "row 2 is left out of the examples: /shop" in desk.run("--examples", "solved.csv").stderr
    assert turns(desk.bodies[0])[::2] == ["Lima oil", "Nord"]


@pytest.mark.parametrize(
    ("schema", "cell", "value", "said"),
    [
        (NUMBER, "$1,249.50", 1249.5, "1 of 1"),
        (NUMBER, "7,60", 7.6, "1 of 1"),
        (NUMBER, "1,249", 1249, "can be read in two ways"),
        (INTEGER, "many", 3, "is not a value for `a`"),
        (DATE, "25/12/2018", "2018-12-25", "1 of 1"),
        (DATE, "05/12/2018", "2018-12-05", "Write 2018-12-05 or 2018-05-12"),
        (STRING, "NO 2,Jalan", "no 2, jalan", "1 of 1"),
        (STRING, "7.60", "7.6", "0 of 1"),
        (STRING, 7.6, "7.60", "1 of 1"),
        ({"enum": [1, 2]}, "2", 2, "1 of 1"),
    ],
)
def test_a_label_is_read_by_its_schema_and_never_guessed(desk, schema, cell, value, said):
    desk.schema(closed(a=schema))
    desk.table("in.jsonl", "text")
    desk.table("checked.xlsx", {"text": "text", "a": cell})
    desk.reply = lambda *_: answer({"a": value})
    assert said in desk.run("--labels", "checked.xlsx").output


def test_marked_and_unmarked_values_are_scored_apart_and_the_misses_are_written(desk):
    desk.schema(closed(shop=STRING))
    desk.table("in.jsonl", *(row["text"] for row in SHOPS[:3]), "Unlabelled")
    desk.table("checked.csv", *SHOPS)
    desk.reply = lambda text, _: answer({"shop": "Sud" if "nails" in text else "Nord"})
    said = " ".join(desk.run("--labels", "checked.csv", "--evidence").stdout.split())
    assert "shop 66.7% (20.8% to 93.9%) 2 of 3" in said
    assert "marked for review 0.0% (0.0% to 79.3%) 0 of 1 not marked 100.0%" in said
    assert "1 of the labelled documents are not in the input" in said
    (miss,) = desk.rows("out.misses.jsonl")
    assert list(miss.values()) == [
        "in.jsonl, line 3",
        "shop",
        "Nord",
        "Sud",
        "shop: not in the document",
    ]


def test_the_interval_is_wilson_s():
    assert "(82.6% to 94.5%)" in str(Tally(90, 100))


@pytest.mark.parametrize(
    ("schema", "value", "text", "found"),
    [
        (STRING, "No 2, Jalan Bulan", "At NO 2,JALAN\nBULAN.", "NO 2,JALAN\nBULAN"),
        (STRING, "strasse 5", "Straße 5, Bonn", "Straße 5"),
        (STRING, "7.6", "Paid 7.60", None),
        (STRING, "12.00", "Paid 112.00", None),
        (STRING, "7.60", "RM7.60", "7.60"),
        (NUMBER, 1249.5, "Paid $1,249.50.", "1,249.50"),
        (NUMBER, 1249.5, "Paid 1 249,50 €", "1 249,50"),
        (NUMBER, 7.1, "1 7.10", "7.10"),
        (INTEGER, 12, "Paid 112", None),
        (DATE, "2018-12-25", "On 25/12/18 at noon", "25/12/18"),
        (DATE, "2018-12-25", "On December 25th, 2018.", "December 25th, 2018"),
        (DATE, "2018-12-25", "At 2018-12-25T10:00", "2018-12-25"),
        (DATE, "2018-12-26", "On 25/12/18", None),
    ],
)
def test_a_value_is_found_as_the_document_spells_it_or_marked(desk, schema, value, text, found):
    desk.schema(closed(a=schema))
    desk.table("in.jsonl", text)
    desk.reply = lambda *_: answer({"a": value})
    desk.run("--evidence")
    (row,) = desk.rows()
    place = row["evidence"]["a"]
    assert (place["end"] and text[place["start"] : place["end"]]) == found
    assert row["review"] == (None if found else "a: not in the document")


def test_evidence_has_the_page_the_confidence_and_the_server_s_marks(desk):
    desk.schema(closed(total=NUMBER, kind={"enum": ["food"]}))
    write_pdf(Path("a.pdf"), [["Sub total 7.60"], ["Total 7.60"]])
    fields = {"/total": {"confidence": 0.5, "overruled": True}}
    desk.reply = lambda *_: answer({"total": 7.6, "kind": "food"}, fields=fields)
    assert "1 of the rows have a value to review" in desk.run(source="a.pdf").stdout
    desk.run("--evidence", source="a.pdf")
    (row,) = desk.rows()
    assert row["evidence"]["total"] == {"confidence": 0.5, "page": 2, "start": 6, "end": 10}
    assert row["review"] == "total: overruled"


def test_an_answer_that_was_closed_early_is_an_error_and_marked(desk):
    desk.schema(closed(shop=STRING))
    desk.table("in.jsonl", "Nord")
    desk.reply = lambda *_: answer({"shop": "No"}, closed_early=True)
    desk.run("--evidence")
    (row,) = desk.rows()
    assert (row["shop"], row["review"]) == ("No", "shop: closed early")
    assert "ran out of tokens" in row["error"]
