"""Every route says where a constraint's fault is, in fields."""

import json
import subprocess
import sys

import pytest

from tests.live import error_of, record

BAD = {"type": "string", "pattern": "a("}
SCHEMA = record(**{"first name": BAD})
IN_SCHEMA = {"pointer": "/properties/first name/pattern", "line": 1, "column": 2}
CLOSED = record(name={}) | {"required": ["nmae"], "additionalProperties": False}
MESSAGES = [{"role": "user", "content": "Hello."}]


def place_in(response):
    error = error_of(response, 400, "invalid_constraint")
    return {name: error[name] for name in ("tool", "pointer", "line", "column") if name in error}


@pytest.mark.parametrize(
    ("constraint", "place"),
    [
        ({"json": SCHEMA}, IN_SCHEMA),
        ({"json": CLOSED}, {"pointer": "/required/0"}),
        ({"json": record(a={"enum": []})}, {"pointer": "/properties/a/enum"}),
        ({"grammar": 'start: a b\na: "x"\nb: c'}, {"line": 3, "column": 4}),
        ({"regex": "é(b"}, {"line": 1, "column": 2}),
    ],
)
def test_a_refusal_has_its_place_on_each_route(server, constraint, place):
    assert place_in(server.compile(**constraint)) == place
    for path, body in {
        "/v1/chat/completions": {"messages": MESSAGES, "stream": True},
        "/v1/completions": {"prompt": "Hello."},
        "/v1/responses": {"input": "Hello."},
        "/v1/messages": {"messages": MESSAGES, "max_tokens": 1},
    }.items():
        sent = body | {"model": server.model, "structured_outputs": constraint}
        assert place_in(server.http.post(path, json=sent)) == place


def test_a_tool_is_named_if_strict_and_else_loses_one_keyword(server):
    schema = record(**{"dc:first name": BAD | {"const": "x"}}, n={"const": 7})
    tool = {"name": "f", "parameters": schema}
    strict = server.chat(tools=[{"type": "function", "function": tool | {"strict": True}}])
    pointer = "/properties/dc:first name/pattern"
    assert place_in(strict) == IN_SCHEMA | {"tool": "f", "pointer": pointer}
    tools = [{"type": "function", "function": tool}]
    loose = server.chat(tools=tools, tool_choice="required", parallel_tool_calls=False)
    (call,) = loose.json()["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"dc:first name": "x", "n": 7}


def test_warm_reads_a_request_in_yaml_and_prints_where_a_fault_is(server, tmp_path):
    (tmp_path / "a.yaml").write_text("model: m\nguided_choice: [yes, NO, 2024-01-31]\n")
    (tmp_path / "b.yml").write_text("output_format: {schema: {required: [a], enum: []}}\n")
    command = [sys.executable, "-c", "from railbed.cli import main; main()", "warm", tmp_path]
    options = [f"--url={server.url}", f"--api-key={server.api_key or 'unused'}"]
    result = subprocess.run([*command, *options], capture_output=True, text=True)
    assert result.returncode == 1 and "b.yml: refused: /enum: " in result.stdout
    assert server.compile(choice=["yes", "NO", "2024-01-31"]).json()["cache"] == "replica"
