import json

import pytest

from app.api.dialects import DIALECTS
from app.api.request.reading import read_request
from app.settings import Limits
from grammar_cache.constraint import read_constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.files import Kind, constraint_files, read_bodies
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


FLAT = {"type": "json_schema", "name": "a", "schema": SCHEMA}
TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "a"}}
CHAT = "/v1/chat/completions"


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (CHAT, {"response_format": FORMAT}),
        (CHAT, {"response_format": {"type": "json_object"}}),
        (CHAT, {"response_format": TAG}),
        (CHAT, {"structural_tag": TAG}),
        (CHAT, {"structured_outputs": {"choice": ["a"], "regex": None}}),
        (CHAT, {"structured_outputs": {"disable_any_whitespace": False}, "guided_json": SCHEMA}),
        (CHAT, {"guided_json": json.dumps(SCHEMA), "guided_regex": None}),
        (CHAT, {"guided_json_object": True}),
        (CHAT, {"guided_regex": "a+"}),
        (CHAT, {"guided_choice": ["a"]}),
        (CHAT, {"guided_grammar": 'start: "a"'}),
        ("/v1/responses", {"text": {"format": FLAT, "verbosity": "low"}}),
        ("/v1/messages", {"output_config": {"format": FLAT}}),
        ("/v1/messages", {"output_format": FLAT}),
        ("/generate", {"schema": SCHEMA}),
        ("/generate", {"regex": "a+"}),
        ("/generate", {"cfg": 'start: "a"'}),
    ],
)
def test_a_request_gives_the_constraint_that_its_route_reads(read, route, fields):
    request = {"model": "m", "messages": [], "temperature": 0, **fields}
    wanted = read_request(request, DIALECTS[route], Limits(), "id").format
    for document in (fields, request, {"extra_body": fields}, {"custom_id": "1", "body": request}):
        assert [read_constraint(body) for body in read(document)] == [wanted]


def test_a_request_with_a_format_and_tools_gives_both(read):
    request = {"messages": [], "response_format": FORMAT, "tools": [FUNCTION], "samples": None}
    assert read(request) == [{"json": SCHEMA}, {"tools": [FUNCTION]}]
    assert read({"messages": [], "tools": [FUNCTION]}) == [{"tools": [FUNCTION]}]
    assert read({"format": FLAT, "samples": ["1"]}) == [{"json": SCHEMA, "samples": ["1"]}]


@pytest.fixture
def read_yaml(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "a.YML").write_bytes(text.encode(encoding))
        (file,) = constraint_files(tmp_path)
        return read_bodies(file)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_keeps_words_dates_and_codes_as_strings(read_yaml, encoding):
    text = "enum: [yes, NO, on, 12:30, 01234, 2024-01-31, 1_0, é, 1e3, -2, 0.5, true, null]\r\n"
    words = ["yes", "NO", "on", "12:30", "01234", "2024-01-31", "1_0", "é"]
    assert read_yaml(text, encoding) == [{"json": {"enum": [*words, 1000, -2, 0.5, True, None]}}]


def test_yaml_documents_anchors_and_keys(read_yaml):
    text = "---\nproperties:\n  200: &a {type: string}\n  on: {<<: *a, maxLength: 1}\n---\n- a\n---"
    properties = {"200": {"type": "string"}, "on": {"type": "string", "maxLength": 1}}
    assert read_yaml(text) == [{"json": {"properties": properties}}, {"choice": ["a"]}]


@pytest.mark.parametrize(
    ("text", "reason", "place"),
    [
        ("type: object\n\titems: 1", "not YAML", {"line": 2, "column": 1}),
        ("items:\n  $ref: #/$defs/a", "put quotes around", {"line": 2, "column": 3}),
        ("a: !!python/name:os.system", "not YAML", {"line": 1, "column": 4}),
        ("&a {items: *a}", "Circular", {}),
        ("# nothing\n", "is empty", {}),
    ],
)
def test_bad_yaml_is_refused(read_yaml, text, reason, place):
    with pytest.raises(InvalidConstraint, match=reason) as raised:
        read_yaml(text)
    assert raised.value.details() == place


def test_line_ends_and_blanks_that_an_editor_leaves(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        return read_bodies(tmp_path / name)

    assert read("a.lark", b'start: b // c\rb: "x"\r') == [{"grammar": 'start: b // c\nb: "x"\n'}]
    assert read("a.regex", b"a+\r\n  \r\n") == [{"regex": "a+"}]
    assert read("a.regex", b"a\\ \n") == [{"regex": "a\\ "}]
    with pytest.raises(InvalidConstraint, match="column 3: the regex ends in a blank"):
        read("a.regex", b"a+ \n")
    with pytest.raises(InvalidConstraint, match="is empty"):
        read("a.regex", b"\n")
