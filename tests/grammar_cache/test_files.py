import json

import pytest

from grammar_cache.files import Kind, read_bodies
from tests.grammar_cache.support import record

SCHEMA = record(a={"type": "integer"})
WRAPPER = {"name": "a", "strict": True, "schema": SCHEMA}
FORMAT = {"type": "json_schema", "json_schema": WRAPPER}
FUNCTION = {"name": "f", "parameters": SCHEMA}
MCP = {"name": "f", "title": "F", "inputSchema": SCHEMA, "outputSchema": SCHEMA}


@pytest.fixture
def read(tmp_path):
    def read(document, kind=None):
        (tmp_path / "a.json").write_text(json.dumps(document))
        return read_bodies(tmp_path / "a.json", kind)

    return read


@pytest.mark.parametrize(
    "document", [WRAPPER, FORMAT, {"type": "json_schema", **WRAPPER}, {"response_format": FORMAT}]
)
def test_a_format_is_unwrapped(read, document):
    assert read(document) == [{"json": SCHEMA}]
    assert read([document, document]) == [{"json": SCHEMA}] * 2


@pytest.mark.parametrize(
    "tool",
    [
        FUNCTION,
        {"type": "function", "function": FUNCTION},
        {"type": "function", **FUNCTION},
        {"name": "f", "input_schema": SCHEMA},
        {"name": "bash", "type": "bash_20250124"},
        MCP,
    ],
)
def test_tools_alone_or_in_a_list_are_one_body(read, tool):
    assert read(tool) == read({"tools": [tool]}) == [{"tools": [tool]}]
    assert read([tool, {"name": "g"}]) == [{"tools": [tool, {"name": "g"}]}]
    assert read([tool, FORMAT]) == [{"json": SCHEMA}, {"tools": [tool]}]


def test_an_mcp_servers_reply(read):
    reply = {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP], "nextCursor": "2"}}
    assert read(reply) == [{"tools": [MCP]}]


@pytest.mark.parametrize("extra", [WRAPPER, FUNCTION, {"tools": []}])
@pytest.mark.parametrize("schema", [SCHEMA, {"properties": SCHEMA["properties"]}])
def test_a_schema_with_such_annotations_is_still_a_schema(read, schema, extra):
    assert read(schema | extra) == [{"json": schema | extra}]


def test_what_is_said_outright_is_not_unwrapped(read):
    assert read(WRAPPER, Kind.JSON) == read({"json": WRAPPER}) == [{"json": WRAPPER}]
    assert read(["a", "b"]) == [{"choice": ["a", "b"]}]
