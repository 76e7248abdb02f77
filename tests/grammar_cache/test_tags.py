"""Structural tags, as vLLM builds them for tool calls."""

import json
import random

import pytest
import xgrammar

from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache.support import dumps, record

STRING = {"type": "string"}
WEATHER = record(city=STRING, days={"type": "integer", "minimum": 1})
BOUNDED = record(city={"type": "string", "maxLength": 40}, days={"type": "integer", "minimum": 1})


def tag(name, schema, **options):
    content = {"type": "json_schema", "json_schema": schema, **options}
    begin = f'<tool_call>\n{{"name": "{name}", "arguments": '
    return {"type": "tag", "begin": begin, "content": content, "end": "}\n</tool_call>"}


def call(name, **arguments):
    return f"<tool_call>\n{dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def triggered(*tags, **options):
    return {
        "format": {
            "type": "triggered_tags",
            "triggers": ["<tool_call>"],
            "tags": list(tags),
            **options,
        }
    }


def builtin(model, schema, tool_choice="auto"):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
    made = xgrammar.get_model_structural_tag(
        model, tools=tools, tool_choice=tool_choice, reasoning=False
    )
    return made.model_dump_json()


@pytest.mark.parametrize(("schema", "engine"), [(WEATHER, "xgrammar"), (BOUNDED, "llguidance")])
@pytest.mark.parametrize("at_least_one", [False, True])
@pytest.mark.parametrize("stop_after_first", [False, True])
def test_triggered_calls_are_alike_on_both_engines(
    build, schema, engine, at_least_one, stop_after_first
):
    options = {"at_least_one": at_least_one, "stop_after_first": stop_after_first}
    compiled = build(structural_tag=triggered(tag("weather", schema), **options))
    assert compiled.artifact.engine == engine
    good = call("weather", city="a </tool_call> b", days=2)
    for text, expected in [
        (good, True),
        ("Just text, <tool_c", not at_least_one),
        (f"<Let me look.<{good}", not at_least_one),
        (f"{good} and {good}", not stop_after_first),
        (call("weather", city="Ely", days=0), False),
        (call("other"), False),
        (good[:-1], False),
    ]:
        assert (compiled.accepts(text), compiled.is_valid(text)) == (expected, expected), text
    for narrowed in (good.replace("2}", '2, "unlisted": 1}'), good.replace(": 2", ":  2")):
        assert compiled.is_valid(narrowed) and not compiled.accepts(narrowed)


@pytest.mark.parametrize("schema", [WEATHER, BOUNDED])
def test_reasoning_and_then_separated_calls(build, schema):
    thought = {
        "type": "tag",
        "begin": "<think>",
        "content": {"type": "any_text"},
        "end": "</think>",
    }
    calls = {
        "type": "tags_with_separator",
        "tags": [tag("w", schema)],
        "separator": "\n",
        "at_least_one": True,
    }
    elements = [{"type": "optional", "content": thought}, calls]
    compiled = build(structural_tag={"format": {"type": "sequence", "elements": elements}})
    one = call("w", city="Ely", days=1)
    for text in (one, f"<think>Hm, </th…</think>{one}\n{one}"):
        assert compiled.accepts(text) and compiled.is_valid(text)
    assert not any(
        map(compiled.accepts, ["<think></think>", one + one, f"<think></think></think>{one}"])
    )


def test_an_embedded_schema_has_its_keywords_listed_and_checked(build):
    unique = record(ids={"type": "array", "items": STRING, "uniqueItems": True})
    compiled = build(structural_tag=triggered(tag("w", WEATHER), tag("pick", unique)))
    assert compiled.checked_after == [
        ("/format/tags/1/content/json_schema/properties/ids", "uniqueItems")
    ]
    text = f"First {call('pick', ids=['a', 'b'])} then {call('pick', ids=['a', 'a'])} done"
    assert compiled.accepts(text)
    assert compiled.validator.violation(text).pointer == "/ids"
    assert compiled.is_valid(text.replace('"a", "a"', '"a"'))


def test_the_defaults_can_be_lifted_inside_a_tag(build):
    flags = {"disable_any_whitespace": False, "disable_additional_properties": False}
    compiled = build(structural_tag=triggered(tag("w", WEATHER)), **flags)
    assert compiled.accepts(call("w", city="Ely", days=2, more=1).replace('"city": ', '\n "city":'))


@pytest.mark.parametrize("schema", [WEATHER, BOUNDED])
@pytest.mark.parametrize("mark", ["öb", "｜a▁😀1", '\x01f\\x41"?'])
def test_markup_may_be_any_text(build, schema, mark):
    own = tag("w", schema) | {"begin": f"<{mark}>{mark}", "end": mark}
    compiled = build(structural_tag=triggered(own, triggers=[f"<{mark}"], excludes=[f"!{mark}"]))
    text = f'é <{mark}>{mark}{{"city": "öb", "days": 1}}{mark}'
    assert compiled.accepts(text) and compiled.is_valid(text)
    assert not any(map(compiled.accepts, [text[:-1], f"<{mark}x", f"!{mark}"]))


def test_the_legacy_form(build):
    structures = [{"begin": "<f>", "schema": WEATHER, "end": "</f>"}]
    compiled = build(structural_tag=json.dumps({"structures": structures, "triggers": ["<f"]}))
    assert compiled.accepts('So <f>{"city": "Ely", "days": 1}</f>')
    assert not compiled.accepts("So <f>{}</f>")


def test_128_tools(build):
    tags = [
        tag(f"tool_{n}", record(**{f"arg_{n}": STRING, "n": {"enum": [n]}})) for n in range(128)
    ]
    compiled = build(structural_tag=triggered(*tags))
    assert compiled.accepts(call("tool_127", arg_127="x", n=127))
    assert not compiled.accepts(call("tool_12", arg_127="x", n=127))


def test_an_xml_style_gets_the_rewritten_schema(build):
    schema = {"allOf": [record(city=STRING), record(days={"type": "integer", "multipleOf": 2})]}
    content = {"type": "json_schema", "json_schema": schema, "style": "qwen_xml"}
    compiled = build(structural_tag={"format": content})
    city, days = "<parameter=city>\nEly\n</parameter>", "<parameter=days>\n2\n</parameter>"
    assert compiled.accepts(f"{city}\n{days}") and compiled.is_valid(f"{city}\n{days}")
    assert not compiled.accepts(city)
    assert compiled.checked_after == [("/format/json_schema/allOf/1/properties/days", "multipleOf")]


@pytest.mark.parametrize(
    "model",
    ["llama", "kimi", "deepseek_v3_1", "qwen_3", "qwen_3_coder", "deepseek_v3_2", "harmony"],
)
def test_what_we_produce_for_a_model_family_is_what_xgrammar_expects_of_it(build, engines, model):
    source = builtin(model, record(unit={"enum": ["c", "f"]}, wet={"type": "boolean"}), "required")
    compiled, rng = build(structural_tag=source), random.Random(model)
    stock = engines.xgrammar.compile(xgrammar.Grammar.from_structural_tag(source))
    for _ in range(3):
        ours, theirs = compiled.matcher(), xgrammar.GrammarMatcher(stock)
        for _ in range(40):
            token = rng.choice(sorted(compiled.allowed(ours)))
            assert ours.accept(token) and theirs.accept_token(token)
            if ours.is_terminated():
                break


@pytest.mark.parametrize("schema", [WEATHER, BOUNDED])
def test_a_tag_can_produce_the_special_token_it_names_and_no_other(build, vocabulary, schema):
    content = {"type": "json_schema", "json_schema": schema}
    compiled = build(
        structural_tag={
            "format": {"type": "tag", "begin": "<|im_start|>", "content": content, "end": ""}
        }
    )
    named, matcher = vocabulary.tokens.index(b"<|im_start|>"), compiled.matcher()
    assert named in compiled.allowed(matcher) and matcher.accept(named)
    assert all(map(matcher.accept, compiled.engines.encode('{"city": "')))
    assert compiled.allowed(matcher) & set(vocabulary.special_tokens) <= {named}


@pytest.mark.parametrize(
    ("structural_tag", "reason"),
    [
        (
            triggered(tag("w", {"type": "strng"})),
            "/format/tags/0/content/json_schema/type: 'strng'",
        ),
        (triggered(tag("w", WEATHER, style="yaml")), "/format/tags/0/content/style"),
        (triggered(tag("w", WEATHER), at_leest_one=True), "no field 'at_leest_one'"),
        ({"format": {"type": "sequense"}}, "/format/type: `type` must be one of"),
        ({"format": {"type": "const_string"}}, "/format/value: Field required"),
        (
            {"format": {"type": "regex", "pattern": "("}},
            "/format/pattern, line 1, column 1: the regex is not valid",
        ),
        ({"format": {"type": "token", "token": "no such token"}}, "not one of this model's tokens"),
        (triggered(tag("w", WEATHER), triggers=["<other>"]), "trigger"),
    ],
)
def test_a_bad_tag_is_refused_with_its_place(build, structural_tag, reason):
    with pytest.raises(InvalidConstraint, match=reason):
        build(structural_tag=structural_tag)
