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


MISSPELT = json.dumps({"type": "array", "uniqueitems": True}).encode()


@pytest.mark.parametrize(
    ("arguments", "status"), [([], 0), (["--strict"], 4), (["--strict", "--sample", "1"], 3)]
)
def test_a_warning_is_printed_and_fails_only_under_strict(run, arguments, status):
    result = run("s.json", MISSPELT, *arguments)
    assert result.exit_code == status
    assert "warning at /uniqueitems: " in result.stdout and "'uniqueItems'" in result.stdout


def test_files_and_folders_share_a_tokenizer_and_go_on_after_a_refusal(
    run, tmp_path, monkeypatch, vocabulary
):
    loads = []
    monkeypatch.setattr(
        Vocabulary, "from_pretrained", lambda name: loads.append(name) or vocabulary
    )
    (folder := tmp_path / "more").mkdir()
    formats = [{"name": "a", "schema": TAGS}, {"name": "b", "schema": {"type": "strng"}}]
    (folder / "formats.json").write_text(json.dumps(formats))
    tool = {"name": "tag", "inputSchema": {"properties": {"tags": json.loads(MISSPELT)}}}
    (folder / "tools.json").write_text(json.dumps([tool]))
    result = run("broken.json", b"{", str(folder), "--json", "--strict")
    assert result.exit_code == 1 and len(loads) == 1
    broken, sound, refused, tools = json.loads(result.stdout)
    assert broken["file"].endswith("broken.json") and "not JSON" in broken["error"]["message"]
    assert (sound["entry"], sound["warnings"], sound["kind"]) == (1, [], "json")
    assert (refused["entry"], refused["error"]["code"]) == (2, "invalid_constraint")
    (warning,) = tools["warnings"]
    assert (warning["tool"], warning["pointer"]) == ("tag", "/properties/tags/uniqueitems")


def test_a_folder_with_nothing_to_check_is_unusable(run, tmp_path):
    (tmp_path / "empty").mkdir()
    result = run("s.json", MISSPELT, str(tmp_path / "empty"))
    assert result.exit_code == 2 and "is not a folder with .json" in result.stderr


def test_a_name_in_a_schema_stays_text(run):
    schema = {"properties": {"a\n\x1b[2J": json.loads(MISSPELT)}}
    assert (
        r"/properties/a\n\x1b[2J/uniqueitems" in run("s.json", json.dumps(schema).encode()).stdout
    )


ARGUMENTS = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ANTHROPIC = {"name": "count", "description": "Count.", "input_schema": ARGUMENTS}


@pytest.mark.parametrize(
    ("sample", "status"),
    [
        ('{"n": 1}', 0),
        ('{"name": "count", "arguments": {"n": 1}}', 0),
        ('Well. <tool_call>\n{"name": "count", "arguments": {"n": 1}}\n</tool_call>', 0),
        ('{"n": "one"}', 3),
        ('{"name": "other", "arguments": {"n": 1}}', 3),
        ("any text", 3),
        ("", 3),
    ],
)
def test_a_sample_for_a_tool_is_judged_as_a_call(run, sample, status):
    result = run("t.json", json.dumps(ANTHROPIC).encode(), "--sample", sample)
    assert result.exit_code == status
    assert ("""' "one"}' at character 6""" in result.stdout) == ("one" in sample)


def test_a_sample_for_several_tools_names_one_that_is_enforced(run):
    tools = json.dumps([ANTHROPIC, ANTHROPIC | {"name": "free", "strict": False}]).encode()
    assert "must be a call" in run("t.json", tools, "--sample", '{"n": 1}').stderr
    free = run("t.json", tools, "--sample", '{"name": "free", "arguments": {}}')
    assert free.exit_code == 1 and "any sample would pass" in free.stderr
    assert run("t.json", tools, "--sample", '{"name": "count", "arguments": {}}').exit_code == 3


@pytest.mark.parametrize(
    "document",
    [
        {},
        {"customer": "Ann", "total": 3},
        {"input_schema": ARGUMENTS},
        {"toolSpec": {"name": "f", "inputSchema": {"json": ARGUMENTS}}},
        {"$defs": {"A": ARGUMENTS}},
        {"format": "A4"},
        {"anyOf": [ARGUMENTS, {"typ": "string"}]},
        {"messages": [], "response_format": {"type": "text"}},
        {"type": "json_schema", "schema": {"schema": ARGUMENTS}},
        ANTHROPIC | {"strict": False},
        {"name": "f", "parameters": {"parameters": ARGUMENTS}},
    ],
)
def test_a_file_that_constrains_nothing_fails(run, document):
    result = run("s.json", json.dumps(document).encode(), "--sample", "{}")
    assert result.exit_code == 1 and "constrains nothing" in result.stderr


def test_a_refusal_in_yaml_has_its_place_as_fields(run):
    result = run("s.yaml", b"properties:\n  a b: {pattern: 'x('}\n", "--json")
    (report,) = json.loads(result.stdout)
    place = {"pointer": "/properties/a b/pattern", "line": 1, "column": 2}
    assert result.exit_code == 1 and place.items() <= report["error"].items()
