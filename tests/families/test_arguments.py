"""Arguments in markup that is not JSON, and what is the same in all markup."""

import re

import pytest

from app.families.blame import ToolRefused
from grammar_cache.errors import InvalidConstraint
from tests.families.model import CHAT, Reply, asking, written
from tests.grammar_cache.support import record

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TREE = record(name=TEXT, kids={"type": "array", "items": {"$ref": "#"}})


def calling(stand_in, parser, parameters, choice="required", tool=None, **more):
    server = stand_in.serving(parser)
    tools = [{"name": "f", "parameters": parameters, **(tool or {})}]
    exchange = server.ask(asking(CHAT, tools, choice, **more))
    return exchange, lambda arguments: written(server.markup.family, [("f", arguments)])


@pytest.mark.parametrize(
    ("schema", "values", "wrong"),
    [
        (TEXT, ["", "7", "null", "{}", "\n\n", "<</parameter", "a\r\n"], []),
        ({}, ["{no json", 7, {"a": [None]}, " 7", "NaN"], []),
        ({"enum": ["1", 2, None]}, ["1", 2, None], ["3"]),
        ({"type": ["string", "integer"]}, ["1.5", "seven", 7], []),
        ({"anyOf": [TEXT, record(a=WHOLE)]}, ["a {", {"a": 1}], [{"a": "b"}]),
        ({"anyOf": [{**TEXT, "maxLength": 8}, {"type": "null"}]}, [None, "nullify"], ["x" * 9]),
        ({**TEXT, "pattern": "^[0-9]{3}$"}, ["007"], ["07"]),
        ({"allOf": [{"type": "number"}, {"multipleOf": 0.25}]}, [1.75], [1.8]),
        ({**WHOLE, "nullable": True}, [None, 10**15], ["x"]),
        ({"type": "array", "items": TEXT}, [["\n</parameter>\n"]], [[1]]),
    ],
)
def test_a_value_with_no_quotes_gets_its_type_from_the_schema(stand_in, schema, values, wrong):
    exchange, write = calling(stand_in, "qwen3_coder", record(a=schema))
    for value in values:
        assert exchange.read(write({"a": value})) == Reply(calls=[("f", {"a": value})])
    assert not any(exchange.allows(write({"a": value})) for value in wrong)


@pytest.mark.parametrize("parser", ["qwen3_coder", "deepseek_v4", "gemma4", "pythonic"])
@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        (TREE, {"name": "1", "kids": [{"name": "2", "kids": []}]}),
        ({"additionalProperties": WHOLE}, {"any name": 1, "other": 2}),
        (record(**{"xml:lang": TEXT}), {"xml:lang": "en"}),
        ({"anyOf": [record(a=WHOLE), record(b=TEXT)]}, {"b": "1"}),
    ],
    ids=["recursive", "unlisted names", "a colon in a name", "a union"],
)
def test_the_shapes_of_arguments(stand_in, parser, parameters, arguments):
    for narrowed in (True, False):
        flags = dict.fromkeys(["disable_any_whitespace", "disable_additional_properties"], narrowed)
        exchange, write = calling(stand_in, parser, parameters, structured_outputs=flags)
        assert exchange.read(write(arguments)) == Reply(calls=[("f", arguments)])


def test_a_string_may_end_without_its_line_break(stand_in):
    exchange, write = calling(stand_in, "qwen3_coder", record(a=TEXT))
    assert exchange.read(write({"a": "b"}).replace("b\n", "b")).calls == [("f", {"a": "b"})]


def test_a_tool_that_opts_out_is_free_and_keeps_its_types(stand_in):
    parameters = record(a=TEXT, b=WHOLE, c=WHOLE)
    exchange, write = calling(stand_in, "glm47", parameters, "auto", {"strict": False})
    arguments = {"c": "many", "b": 1, "a": "1", "d": [1]}
    assert exchange.read(write(arguments)).calls == [("f", arguments)]


def test_a_call_that_opts_out_still_has_its_name_first(stand_in):
    exchange, _ = calling(stand_in, "hermes", {}, "auto", {"strict": False})
    assert not exchange.allows('<tool_call>{"arguments": {}, "name": "f"}</tool_call>')


def test_text_and_calls_may_alternate(stand_in):
    exchange, write = calling(stand_in, "qwen3_coder", record(a=WHOLE), "auto")
    text = f"One.\n\n{write({'a': 1})}\n{write({'a': 2})} Two.{write({'a': 3})}\n"
    calls = [("f", {"a": number}) for number in (1, 2, 3)]
    assert exchange.read(text) == Reply("One.\n\n Two.", calls)


def test_a_stop_string_may_take_the_closing_tag(stand_in):
    exchange, write = calling(stand_in, "hermes", record(a=WHOLE))
    assert exchange.whole(write({"a": 1}).removesuffix("</tool_call>")).calls == [("f", '{"a": 1}')]


@pytest.mark.parametrize(
    ("parser", "pattern"), [("mistral", r"\w{9}"), ("kimi_k2", "functions.f:0")]
)
def test_a_call_has_an_id_that_its_template_takes_back(stand_in, parser, pattern):
    exchange, write = calling(stand_in, parser, {})
    for read in (exchange.whole, exchange.streamed):
        assert re.fullmatch(pattern, *read(write({})).ids)


def test_errors_point_into_the_callers_own_schemas(stand_in):
    broken = record(a={"type": "strng"})
    with pytest.raises(ToolRefused, match=r"^The tool 'f': /properties/a/type: 'strng'"):
        _ = calling(stand_in, "kimi_k2", broken)[0].grammar
    with pytest.raises(InvalidConstraint, match=r"^/properties/a/type: 'strng'"):
        _ = calling(stand_in, "kimi_k2", {}, "auto", schema=broken)[0].grammar
    with pytest.raises(InvalidConstraint, match="ends a string in this model's tool calls"):
        _ = calling(stand_in, "qwen3_coder", record(a={"const": "</parameter>"}))[0].grammar
