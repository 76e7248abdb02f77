import subprocess
import sys
import threading
from pathlib import Path

import pytest

from bench.batch import RAILBED
from railbed.bench.records import STRING, closed
from railbed.extract.table_readers import read_table
from railbed.extract.table_writers import FORMATS
from tests.extract.conftest import answer, copy_lines
from tests.extract.files import write_scan
from tests.live import eventually

NESTED = closed(buyer=closed(name=STRING), tags={"type": "array", "items": STRING})
MODELS = """
from pydantic import BaseModel, field_validator

class Shop(BaseModel):
    company: str

    @field_validator("company")
    def is_a_word(cls, name):
        assert name.isalpha(), "not a word"
        return name.upper()
"""


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_row_has_the_other_columns_the_properties_and_the_error(desk, suffix):
    desk.schema(NESTED)
    desk.reply = lambda text, _: answer({"buyer": {"name": text}, "tags": ["a"]})
    desk.table(f"in{suffix}", {"id": "a", "Text": "Ann"}, {"id": "b", "Text": " "})
    assert desk.run(source=f"in{suffix}", out=f"out{suffix}").exit_code == 1
    first, second = (row.cells for row in read_table(Path(f"out{suffix}"), "id"))
    flat, nested = {"buyer.name": "Ann", "tags": '["a"]'}, {"buyer": {"name": "Ann"}, "tags": ["a"]}
    assert first == {"id": "a", **(flat if FORMATS[suffix].is_flat else nested), "error": None}
    assert second == dict.fromkeys(first) | {"id": "b", "error": "`text` is empty"}


def test_a_broken_file_costs_only_its_own_row(desk):
    Path("in/more").mkdir(parents=True)
    for name in ("10.txt", "9.pdf", "more/1.md", "x.zip", ".DS_Store", "~$lock.docx"):
        Path("in", name).write_text(f"company: {name}")
    write_scan(Path("in/scan.png"))
    refusal = 400, {"error": {"message": "This model reads no images."}}
    desk.reply = lambda text, body: copy_lines(text, body) if isinstance(text, str) else refusal
    for _ in range(2):  # The second run finds its own files in the folder.
        assert "5 rows, 3 of them with an error" in desk.run(source="in", out="in/out.jsonl").stdout
    rows = desk.rows("in/out.jsonl")
    assert [(row["source"], row["company"], (row["error"] or "")[:23]) for row in rows] == [
        ("in/9.pdf", None, "the file cannot be read"),
        ("in/10.txt", "10.txt", ""),
        ("in/more/1.md", "more/1.md", ""),
        ("in/scan.png", None, "page 1 was sent as a pi"),
        ("in/x.zip", None, "the file is none of .tx"),
    ]
    assert rows[3]["error"].endswith("400 This model reads no images.")


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("in.jsonl", '{"text": \n{"text": "total: 2"}', "line 1 is not JSON"),
        ("in.csv", "text\ntotal: 1,50\ntotal: 2", "more cells than the header"),
    ],
)
def test_a_broken_line_costs_only_its_own_row(desk, name, saved, cause):
    Path(name).write_text(saved)
    desk.run(source=name)
    broken, whole = desk.rows()
    assert cause in broken["error"]
    assert (whole["total"], whole["error"]) == ("2", None)


def test_a_model_s_validators_run(desk):
    Path("shop_models.py").write_text(MODELS)
    desk.table("in.jsonl", "company: Nord", "company: 4711")
    desk.run(schema="shop_models.py:Shop")
    assert desk.rows() == [
        {"company": "NORD", "error": None},
        {"company": "4711", "error": "/company: Assertion failed, not a word"},
    ]


@pytest.mark.parametrize(
    ("row", "schema", "files", "cause"),
    [
        ({"Tags": 1}, NESTED, {}, "two columns named `tags`"),
        ({"buyer.name": 1}, NESTED, {"out": "out.csv"}, "two columns named `buyer.name`"),
        ({}, closed(error=STRING), {}, "two columns named `error`"),
        ({}, STRING, {}, "must be an object with `properties`"),
        ({}, closed(a={"type": "text"}), {}, "/properties/a/type"),
        ({}, NESTED, {"schema": "absent.py:Shop"}, "Cannot import Shop"),
        ({}, NESTED, {"out": "in.jsonl"}, "would be overwritten"),
        ({}, NESTED, {"out": "out.xls"}, "must end in one of"),
        ({}, NESTED, {"out": "absent/out.csv"}, "absent is not a folder"),
        ({}, NESTED, {"source": "./in.jsonl"}, "--column"),
    ],
)
def test_a_mistake_is_told_before_anything_is_sent(desk, row, schema, files, cause):
    desk.schema(schema)
    desk.table("in.jsonl", {"text": "a", **row})
    result = desk.run(**files)
    assert (result.exit_code, desk.bodies) == (1, [])
    assert cause in result.stderr


def test_a_recursive_schema_gets_a_column_of_json(desk):
    desk.schema(closed(name=STRING, boss={"anyOf": [{"$ref": "#"}, {"type": "null"}]}))
    desk.reply = lambda *_: answer({"name": "a", "boss": {"name": "b", "boss": None}})
    desk.table("in.jsonl", "a")
    desk.run(out="out.csv")
    (row,) = read_table(Path("out.csv"), "name")
    assert row.cells["boss"] == '{"name":"b","boss":null}'


def test_a_value_that_excel_cannot_hold_is_an_error(desk):
    desk.table("in.jsonl", "company: " + "x" * 40_000)
    assert "`company` is cut" in desk.run(out="out.xlsx").stderr


def test_a_killed_run_goes_on_where_it_stopped(desk):
    desk.table("in.jsonl", *(f"total: {number}" for number in range(20)))
    release = threading.Event()
    desk.reply = lambda text, body: (
        (text != "total: 12" or release.wait()) and copy_lines(text, body)
    )
    with subprocess.Popen([*RAILBED, *desk.arguments("--concurrency", "1")]) as process:
        try:
            eventually(lambda: len(desk.bodies) == 13)
        finally:
            process.kill()
    release.set()
    assert not Path("out.jsonl").exists()
    assert desk.run().exit_code == 0
    assert [row["total"] for row in desk.rows()] == list(map(str, range(20)))
    assert len(desk.bodies) == 21


def test_only_what_has_changed_is_asked_again(desk):
    desk.table("in.jsonl", "total: 1", "total: 2", "total: 1")
    desk.run()
    desk.table("in.jsonl", "total: 3", "total: 2", "total: 1")
    desk.run()
    assert ([row["total"] for row in desk.rows()], len(desk.bodies)) == (["3", "2", "1"], 3)
    desk.run("--prompt", "Be brief.")
    assert ["Be brief." in body["messages"][0]["content"] for body in desk.bodies[3:]] == [True] * 3


@pytest.mark.parametrize("status", [400, 409])
def test_a_row_that_failed_is_asked_again_by_the_next_run(desk, status):
    desk.table("in.jsonl", "total: 1")
    desk.reply = lambda *_: (status, {"error": {"message": "Not now."}})
    assert "Not now." in desk.run().stderr
    desk.reply = copy_lines
    assert (desk.run().exit_code, len(desk.bodies)) == (0, 2)


def test_the_command_imports_no_server_and_its_help_no_reader():
    script = (
        "import sys, railbed.cli; assert not {'pyarrow', 'docx', 'bm25s'} & set(sys.modules); "
        "import railbed.extract.job; assert not {'vllm', 'ray', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
