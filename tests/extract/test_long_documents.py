import json
import re

import pytest

from bench.extract import INVOICE, invoice
from railbed.bench.records import STRING, closed
from railbed.extract.coverage import coverage_of
from railbed.extract.documents import Document, Page
from railbed.extract.pieces import pieces_of
from railbed.extract.schema import RowSchema
from tests.extract.conftest import TOO_LONG, answer

TEXT, RIGHT = invoice(200)


def read_invoice(text, body):
    """Like a small model, this makes up a customer and a total for a piece that has none."""
    items = [
        {"name": name, "quantity": int(quantity), "price": float(price)}
        for name, quantity, price in re.findall(r"(.*), quantity (\d+), (.*)", text)
    ]
    customer = "Nora Berg" if "Nora" in text else "Acme"
    values = {"customer": customer, "items": items, "total": float(text.split()[-1])}
    names = body["response_format"]["json_schema"]["schema"]["properties"]
    return answer({name: values[name] for name in names})


@pytest.mark.parametrize(
    "fault",
    [None, TOO_LONG, answer({"items": []}, closed_early=True), answer({}, schema_shown=False)],
    ids=["it fits", "the context is full", "the budget is spent", "the schema has no room"],
)
def test_no_item_is_lost_or_doubled(desk, fault):
    def reply(text, body):
        normal = read_invoice(text, body)
        is_spared = "closed_early" in str(fault) and "items" not in str(normal)
        return fault if fault and len(text) > 600 and not is_spared else normal

    desk.schema(INVOICE)
    desk.table("in.jsonl", TEXT)
    desk.reply = reply
    assert desk.run().exit_code == 0
    assert desk.rows() == [RIGHT | {"error": None}]


@pytest.mark.parametrize(
    "slip",
    [
        lambda items: items[:9],
        lambda items: items[:4] + items[5:],
        lambda items: items + items[-1:],
        lambda items: [items[0] | {"price": 0.123}, *items[1:]],
    ],
    ids=["it stops early", "it skips an item", "it repeats an item", "it miscopies a price"],
)
@pytest.mark.parametrize("count", [20, 200])
def test_a_model_that_slips_in_a_long_list_is_asked_again(desk, slip, count):
    def reply(text, body):
        values = json.loads(read_invoice(text, body)[1]["choices"][0]["message"]["content"])
        is_long = len(values.get("items", ())) > 9
        return answer(values | {"items": slip(values["items"])} if is_long else values)

    text, right = invoice(count)
    desk.schema(INVOICE)
    desk.table("in.jsonl", text)
    desk.reply = reply
    assert "review" not in desk.run().stdout
    assert desk.rows() == [right | {"error": None}]


def test_a_list_that_stays_wrong_is_marked(desk):
    desk.schema(closed(items=INVOICE["properties"]["items"]))
    desk.table("in.jsonl", "mug 1 2.50\ncup 2 3.50\npen 3 4.50")
    items = [
        {"name": "mug", "quantity": 1, "price": 2.5},
        {"name": "pen", "quantity": 3, "price": 4.5},
    ]
    desk.reply = lambda *_: answer({"items": items})
    desk.run("--evidence")
    assert desk.rows()[0]["review"] == "items: items may be lost or doubled"


@pytest.mark.parametrize(
    "text",
    [
        "Mug 2.50\nPen 4.50\nTotal 7.00\nCash 10.00",
        "Mug\n1 x 2.50\nPen\n1 x 4.50\nGST 6% 0.42",
        "We sold a mug for 2.50 and a pen for 4.50 today.\nIt rained all day.",
    ],
)
def test_lines_around_a_whole_list_are_not_taken_for_items(text):
    items = [{"name": "Mug", "price": 2.5}, {"name": "Pen", "price": 4.5}]
    assert coverage_of({"items": items}, text, ends_the_document=True) == (True, None)


def test_items_that_are_alike_all_stay(desk):
    desk.schema(INVOICE)
    desk.table("in.jsonl", "mug, quantity 1, 2.50\n" * 200)
    desk.reply = read_invoice
    desk.run()
    assert len(desk.rows()[0]["items"]) == 200


def test_a_piece_that_fails_leaves_no_partial_list(desk):
    desk.schema(INVOICE)
    desk.table("in.jsonl", TEXT)
    refusal = 422, {"error": {"message": "Not valid."}}
    desk.reply = lambda text, body: refusal if len(desk.bodies) == 3 else read_invoice(text, body)
    desk.run("--concurrency", "1")
    assert desk.rows() == [dict.fromkeys(RIGHT) | {"error": "422 Not valid."}]


@pytest.mark.parametrize(
    ("bounds", "error"),
    [({"minItems": 150}, "None"), ({"maxItems": 150}, "the merged pieces break the schema")],
)
def test_a_list_s_bounds_hold_for_the_whole_document(desk, bounds, error):
    desk.schema(closed(items=INVOICE["properties"]["items"] | bounds))
    desk.table("in.jsonl", TEXT)
    desk.reply = read_invoice
    desk.run()
    assert error in str(desk.rows()[0]["error"])
    assert "minItems" not in str(desk.bodies)


def test_pieces_that_disagree_are_marked_and_a_set_has_each_item_once(desk):
    desk.schema(closed(city=STRING, tags={"type": "array", "items": STRING, "uniqueItems": True}))
    desk.table("in.jsonl", "Oslo\n" + "rain\n" * 100 + "Lima")
    desk.reply = lambda text, _: (
        TOO_LONG if len(text) > 400 else answer({"city": min(text.split()), "tags": ["rain"]})
    )
    desk.run("--evidence")
    (row,) = desk.rows()
    assert (row["city"], row["tags"], row["review"]) == ("Oslo", ["rain"], "city: pieces disagree")


def test_a_part_of_the_schema_keeps_what_it_refers_to():
    items = {"type": "array", "items": closed(to={"$ref": "#/properties/buyer/properties/name"})}
    schema = RowSchema(closed(buyer=closed(name=STRING), items=items))
    part = RowSchema(schema.part(("items",), False))
    assert (part.names, part.field(("items", 0, "to")).types) == (("items",), {"string"})


def test_a_context_that_holds_nothing_is_an_error(desk):
    desk.table("in.jsonl", "word " * 200)
    desk.reply = lambda *_: TOO_LONG
    desk.run()
    assert desk.rows()[0]["error"] == "400 Too long."


@pytest.mark.parametrize(
    "item",
    ["Mug 2\nlarge\n\n", "Mug\n2 x 1.50\n", "Mug 2\n  large\n", "Mug, two. ", "杯子两个。", "x"],
)
def test_pieces_cover_the_text_and_end_between_items(item):
    document = Document("", pages=[Page(item * 300)])
    schema = RowSchema(closed(items=INVOICE["properties"]["items"]))
    texts = [document.text[each.start : each.end] for each in pieces_of(document, schema, 100)]
    assert "".join(texts) == document.text
    assert all(len(text) <= 100 and not text.replace(item, "") for text in texts)


def test_a_piece_is_asked_for_its_list_before_the_other_properties(desk):
    orders = set()

    def reply(text, body):
        orders.add(tuple(body["response_format"]["json_schema"]["schema"]["properties"]))
        return read_invoice(text, body)

    desk.schema(INVOICE)
    desk.table("in.jsonl", TEXT)
    desk.reply = reply
    desk.run()
    assert orders == {("customer", "total"), ("items", "customer", "total")}


@pytest.mark.parametrize(("name", "stays"), [("Total:", False), ("Total Wash", True)])
def test_a_total_that_is_also_given_as_an_item_is_no_item(desk, name, stays):
    item = {"name": name, "quantity": 1, "price": RIGHT["total"]}

    def reply(text, body):
        values = json.loads(read_invoice(text, body)[1]["choices"][0]["message"]["content"])
        if "items" in values and "Total" in text:
            values["items"].append(item)
        return answer(values)

    desk.schema(INVOICE)
    desk.table("in.jsonl", TEXT)
    desk.reply = reply
    desk.run()
    assert desk.rows()[0]["items"] == RIGHT["items"] + [item] * stays
