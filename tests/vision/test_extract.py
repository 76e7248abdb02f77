"""`railbed extract` with a model that sees."""

import json

from typer.testing import CliRunner

from railbed.cli import cli
from tests.live import record
from tests.pictures import receipt


def test_a_scanned_pdf_is_read_as_a_picture(server, tmp_path):
    schema, scan, out = (tmp_path / name for name in ("schema.json", "scan.pdf", "out.jsonl"))
    schema.write_text(json.dumps(record(shop={"type": "string"}, total={"type": "number"})))
    receipt().save(scan)
    words = ["extract", schema, scan, "-o", out, "--url", server.url, "--evidence"]
    words += ["--max-tokens", 64, "--api-key", server.api_key or "unused"]
    CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    row = json.loads(out.read_text())
    assert (row["error"], row["total"], row["evidence"]["total"]["page"]) == (None, 12.5, 1)
