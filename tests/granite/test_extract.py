"""`railbed extract` with a real model."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bench.extract import INVOICE, invoice
from railbed.cli import cli
from railbed.extract.table_readers import read_table
from tests.extract.files import write_pdf, write_scan
from tests.live import record


@pytest.fixture
def extract(server, tmp_path, monkeypatch):
    def run(schema, *arguments):
        Path("schema.json").write_text(json.dumps(schema))
        words = ["extract", "schema.json", *arguments, "-o", "out.xlsx", "--url", server.url]
        CliRunner().invoke(
            cli, words, env={"RAILBED_API_KEY": server.api_key}, catch_exceptions=False
        )
        return [row.cells for row in read_table(Path("out.xlsx"), "source")]

    monkeypatch.chdir(tmp_path)
    return run


def test_a_folder_becomes_a_spreadsheet_with_evidence(extract):
    Path("in").mkdir()
    write_pdf(Path("in/a.pdf"), [["Shop: Nord Bakery"], ["Total: 7.60"]])
    write_scan(Path("in/b.png"))
    Path("old.txt").write_text("Shop: Lima Tools\nTotal: 12.50")
    Path("solved.csv").write_text("source,shop,total\nold.txt,Lima Tools,12.50")
    schema = record(shop={"type": "string", "x-verbatim": True}, total={"type": "number"})
    text, scan = extract(schema, "in", "--evidence", "--examples", "solved.csv")
    assert (text["shop"], text["total"], text["error"]) == ("Nord Bakery", 7.6, None)
    assert [text[f"evidence.total.{name}"] for name in ("page", "start", "end")] == [2, 7, 11]
    assert 0 < text["evidence.total.confidence"] <= 1
    assert scan["error"].startswith("page 1 was sent as a picture: 400")


def test_a_list_is_read_in_pieces(extract):
    text, right = invoice(8)
    Path("a.txt").write_text(text)
    (row,) = extract(INVOICE, "a.txt", "--piece-size", "200")
    assert (json.loads(row["items"]), row["total"]) == (right["items"], right["total"])
