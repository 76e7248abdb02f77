import json

import pytest
import typer
from typer.testing import CliRunner

from grammar_cache.vocabulary import Vocabulary
from railbed.check import check

TAGS = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}


@pytest.fixture
def run(tmp_path, monkeypatch, vocabulary):
    # The same tokenizer, without reading it again for every test.
    monkeypatch.setattr(Vocabulary, "from_pretrained", lambda _: vocabulary)
    app = typer.Typer()
    app.command()(check)

    def run(name, content, *arguments):
        (tmp_path / name).write_bytes(content)
        return CliRunner().invoke(app, [str(tmp_path / name), *arguments])

    return run


def test_it_reports_the_route_what_is_checked_after_and_each_sample(run):
    result = run(
        "s.json", json.dumps(TAGS).encode("utf-16"), "--sample", '["a"]', "--sample", '["a", "a"]'
    )
    assert result.exit_code == 3
    for line in (
        "xgrammar, in compiled form",
        "`uniqueItems` at the root",
        "sample 1: accepted, valid",
        "sample 2: accepted, not valid",
    ):
        assert line in result.stdout


@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("g.ebnf", b'\xef\xbb\xbfroot ::= "a" x\r\nx ::= "b"\r\n', ["--sample", "ab"]),
        ("r.txt", b"a+\r\n", ["--kind", "regex", "--sample", "aa"]),
        ("body.json", b'{"choice": ["a"], "samples": ["a"]}', []),
        ("s.json", b'{"type": "array"}', ["--any-whitespace", "--sample", "[1,2]"]),
    ],
)
def test_each_kind_of_file(run, name, content, arguments):
    result = run(name, content, *arguments)
    assert result.exit_code == 0 and "sample 1: accepted, valid" in result.stdout


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"type": "strng"}', "did you mean"),
        (b'{"a": ', "line 1, column 7"),
        (b'"\xe9"', "not UTF-8"),
    ],
)
def test_a_refusal_exits_with_one(run, content, reason):
    result = run("s.json", content)
    assert result.exit_code == 1 and reason in result.stderr
