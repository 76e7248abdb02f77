"""A server whose answers a test writes, since a real model cannot fail or disagree on cue."""

import json
import sys
from contextlib import chdir

import pytest
from typer.testing import CliRunner

from bench.batch import Echo, serving
from bench.extract import RECEIPT
from railbed.cli import cli
from railbed.extract.table_writers import write_table

TOO_LONG = 400, {"error": {"code": "context_length_exceeded", "message": "Too long."}}


def answer(values, **notes):
    choice = {"message": {"content": json.dumps(values)}, "finish_reason": "stop", "railbed": notes}
    return 200, {"choices": [choice]}


def copy_lines(text, body):
    """Answer with the lines that begin with a property's name."""
    said = dict(line.split(": ", 1) for line in text.splitlines() if ": " in line)
    names = body["response_format"]["json_schema"]["schema"]["properties"]
    return answer({name: said.get(name, "") for name in names})


class Desk:
    """This is a working folder, and the server that the command there talks to."""

    def __init__(self, folder):
        self.folder, self.bodies, self.reply, self.url = folder, [], copy_lines, None
        self.schema(RECEIPT)

    def schema(self, schema):
        (self.folder / "schema.json").write_text(json.dumps(schema))

    def table(self, name, *rows):
        rows = [{"text": row} if isinstance(row, str) else row for row in rows]
        write_table(self.folder / name, list({key: 0 for row in rows for key in row}), rows)

    def arguments(self, *options, schema="schema.json", source="in.jsonl", out="out.jsonl"):
        column = ["--column", "text"] if source.startswith("in.") else []
        return ["extract", schema, source, "-o", out, "--url", self.url, *column, *options]

    def run(self, *options, **files):
        return CliRunner().invoke(cli, self.arguments(*options, **files), catch_exceptions=False)

    def rows(self, name="out.jsonl"):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    desk = Desk(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    class Handler(Echo):
        def do_POST(self):
            desk.bodies.append(
                body := json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
            status, reply = desk.reply(body["messages"][-1]["content"], body)
            self.reply(json.dumps(reply).encode(), status)

    with serving(Handler) as desk.url, chdir(tmp_path):
        yield desk
