import copy
import json
import random

import pytest

from app.api.dialects import DIALECTS, custom_tools
from app.api.request.offered_tools import restate_tools
from app.api.request.reading import read_request
from app.api.request.restating import restate_request
from app.api.wire import parse_body
from app.errors import InvalidRequest
from app.settings import Limits
from bench.fuzz import fuzz_requests
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint

SCHEMA = {"type": "boolean"}
TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "a"}}
SPELLINGS = [
    {"structured_outputs": {"json": SCHEMA, "regex": None}},
    {"guided_json": json.dumps(SCHEMA)},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}},
    {"text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}},
    {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    {"output_format": {"type": "json_schema", "schema": SCHEMA}},
]


def read(body, route="/v1/chat/completions", **limits):
    before = copy.deepcopy(body)
    demands = read_request(body, DIALECTS[route], Limits(**limits), "id")
    restated = restate_request(body, DIALECTS[route], demands)
    assert body == before
    return demands, restated


@pytest.mark.parametrize("route", DIALECTS)
@pytest.mark.parametrize("body", SPELLINGS, ids=lambda body: next(iter(body)))
def test_every_route_takes_every_spelling(route, body):
    assert json.loads(read(body, route)[0].format.text) == SCHEMA


def test_the_same_constraint_twice_is_no_conflict():
    assert read(SPELLINGS[0] | SPELLINGS[1])[0].format.kind == "json"


def test_a_structural_tag_never_reaches_vllm():
    for body in (
        {"response_format": TAG},
        {"structured_outputs": {"structural_tag": json.dumps(TAG)}},
    ):
        demands, left = read(body)
        assert (demands.format.kind, left) == ("structural_tag", {})


def test_narrowing_alone_is_no_constraint_and_is_kept_for_tools():
    demands, left = read({"structured_outputs": {"disable_any_whitespace": False}})
    assert (demands.format, left) == (None, {})
    assert not demands.read({"json": SCHEMA}).disable_any_whitespace


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"guided_regex": "a", "guided_choice": ["a"]}, "guided_choice"),
        ({"structured_outputs": {"jsn": SCHEMA}}, "jsn"),
        ({"structured_outputs": "json"}, "structured_outputs"),
        ({"structured_outputs": {"json": SCHEMA, "whitespace_pattern": " "}}, "whitespace_pattern"),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "a"}}}, "no `schema`"),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, "only json_schema"),
        ({"response_format": {"type": "regex"}}, "response_format"),
        ({"regex": "a"}, "`regex`"),
        ({"json_schema": SCHEMA}, "`json_schema`"),
        ({"functions": [{"name": "f"}]}, "`tools`"),
        ({"tools": [{}], "tool_choice": {"type": "allowed_tools"}}, "allowed_tools"),
    ],
)
def test_nothing_that_asks_for_a_constraint_is_ignored(body, named):
    with pytest.raises(InvalidConstraint, match=named):
        read(body)


@pytest.mark.parametrize(
    "body",
    [{"n": 65}, {"n": "65"}, {"n": 11, "use_beam_search": True}, {"n": 2, "prompt": ["a"] * 33}],
)
def test_counts_are_bounded(body):
    with pytest.raises(InvalidRequest, match="`n`"):
        read(body)


def test_size_and_depth_are_bounded_in_formats_and_in_tools():
    deep = json.loads('{"items":' * 20 + "{}" + "}" * 20)
    tools = [{"type": "function", "function": {"name": "f", "parameters": deep}}]
    for body in ({"guided_json": deep}, {"tools": tools}):
        with pytest.raises(ConstraintTooComplex, match="nested"):
            read(body, constraint_depth=10)
    with pytest.raises(ConstraintTooComplex, match="100 bytes"):
        read({"guided_regex": "a" * 101}, constraint_size=100)


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"{", b"\xff\xfe\xfd", b"[" * 100_000, b'{"n":' + b"9" * 9000 + b"}"],
    ids=range(6),
)
def test_a_body_that_is_no_json_object_is_refused(body):
    with pytest.raises(InvalidRequest, match="request body"):
        parse_body(body)


OBJECT = {"type": "object", "required": ["a"]}


def schemas(body, route="/v1/chat/completions"):
    tools = read_request(body, DIALECTS[route], Limits(), "id").tools
    return {name: tool.schema for name, tool in tools.items()}


@pytest.mark.parametrize(
    ("route", "body", "tools"),
    [
        (
            "/v1/chat/completions",
            {"tools": [{"function": {"name": "f", "parameters": {"required": ["a"]}}}]},
            {"f": OBJECT},
        ),
        (
            "/v1/responses",
            {
                "tools": [
                    {"type": "custom", "name": "c"},
                    {"type": "web_search"},
                    {
                        "type": "namespace",
                        "name": "n",
                        "tools": [{"type": "function", "name": "f", "parameters": OBJECT}],
                    },
                ]
            },
            {"c": custom_tools.PARAMETERS, "n__f": OBJECT},
        ),
        (
            "/v1/messages",
            {
                "tools": [{"name": "f", "input_schema": {}}, {"name": "g", "input_schema": {}}],
                "messages": [
                    {"content": "text"},
                    {"content": [{"type": "tool_removal", "tool": {"name": "g"}}]},
                    {
                        "content": [
                            {
                                "type": "tool_addition",
                                "tool": {"definition": {"name": "h", "input_schema": OBJECT}},
                            }
                        ]
                    },
                ],
            },
            {"f": {"type": "object"}, "h": OBJECT},
        ),
    ],
)
def test_the_tools_are_read_in_each_routes_spelling(route, body, tools):
    assert schemas(body, route) == tools


@pytest.mark.parametrize(
    ("choice", "tools"), [("auto", {"f": None}), ("required", {"f": OBJECT}), ("none", {})]
)
def test_a_tool_can_opt_out_only_under_auto(choice, tools):
    tool = {"function": {"name": "f", "parameters": OBJECT, "strict": False}}
    assert schemas({"tools": [tool], "tool_choice": choice}) == tools


def test_a_tool_with_no_function_is_named():
    body = {"tools": [{"function": {"name": "f"}}, {"type": "function", "name": "g"}]}
    with pytest.raises(InvalidRequest, match=r"`tools\[1\]` needs a `function`"):
        read(body | {"tool_choice": {"type": "function", "function": {"name": "g"}}})


def test_tools_that_are_added_in_the_input_are_enforced_too():
    def namespace(name, **more):
        return {
            "type": "namespace",
            "name": "n",
            "tools": [{"type": "function", "name": name, **more}],
        }

    added = {"type": "additional_tools", "tools": [namespace("f", parameters=OBJECT)]}
    found = {"type": "tool_search_output", "tools": [namespace("h", parameters=OBJECT)]}
    body = {"input": [added, found], "tools": [namespace("f"), namespace("g", parameters=OBJECT)]}
    assert schemas(body, "/v1/responses") == dict.fromkeys(["n__f", "n__g", "n__h"], OBJECT)
    left = restate_tools(body, DIALECTS["/v1/responses"], {})
    assert left["input"] == [added, found]
    assert [[tool["name"] for tool in each["tools"]] for each in left["tools"]] == [["f", "g", "h"]]


def test_mutated_requests_are_read_or_refused():
    outcomes = fuzz_requests(random.Random(0), 5000)
    assert outcomes["read"] > 500 and outcomes["invalid_constraint"] > 500
