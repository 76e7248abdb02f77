"""The final check on structural tags, against xgrammar's own reading of them."""

import itertools
import random
from typing import get_args

import pytest
import xgrammar
from xgrammar.structural_tag import JSONSchemaFormat
from xgrammar.testing import _is_grammar_accept_string

from tests.grammar_cache.support import dumps, record

TEXTS = ["".join(text) for size in range(6) for text in itertools.product("<a>", repeat=size)]
UNIQUE = {"type": "json_schema", "json_schema": {"type": "array", "uniqueItems": True}}
START = {"type": "token", "token": "<|im_start|>"}
XML_STYLES = sorted(set(get_args(JSONSchemaFormat.model_fields["style"].annotation)) - {"json"})


def text(value):
    return {"type": "const_string", "value": value}


def tag(content, begin="<", end=">"):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def random_format(rng, depth=2):
    if not depth:
        return rng.choice(
            [
                text("a"),
                {"type": "any_text", "excludes": rng.choice([[], ["aa"]])},
                {"type": "regex", "pattern": "a+|>"},
                {"type": "grammar", "grammar": 'root ::= "<" root ">" | "a"'},
            ]
        )
    one, other = random_format(rng, depth - 1), random_format(rng, depth - 1)
    tags = {"tags": [tag(one)]}
    tags |= {flag: rng.random() < 0.5 for flag in ("at_least_one", "stop_after_first")}
    return rng.choice(
        [
            {"type": rng.choice(["sequence", "or"]), "elements": [one, other]},
            {"type": rng.choice(["optional", "star", "plus"]), "content": one},
            {"type": "repeat", "min": 2, "max": rng.choice([2, -1]), "content": one},
            tag(one, end=rng.choice([">", [">a", "<"]])),
            {"type": "triggered_tags", "triggers": ["<"], **tags},
            {"type": "tags_with_separator", "separator": "a", **tags},
            {"type": "dispatch", "rules": [["<", one]], "loop": rng.random() < 0.5},
        ]
    )


def test_a_frame_means_what_it_does_to_xgrammar(passing):
    rng = random.Random(0)
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), cache_enabled=False)
    for _ in range(40):
        whole = {"type": "structural_tag", "format": random_format(rng)}
        matcher = xgrammar.GrammarMatcher(compiler.compile_structural_tag(whole))

        def accepts(text, matcher=matcher):
            matcher.reset()
            return matcher.accept_string(text) and matcher.is_completed()

        assert passing(TEXTS, structural_tag=whole) == list(filter(accepts, TEXTS)), whole


@pytest.mark.parametrize(
    "other",
    [
        {"type": "regex", "pattern": "none"},
        {"type": "grammar", "grammar": 'root ::= "none"'},
        {"type": "grammar", "grammar": 'start: "none"'},
        {"type": "any_text", "max_chars": 4},
        {"type": "exclude_token"},
        {"type": "dispatch", "rules": [["[", text("]")]]},
    ],
)
def test_no_other_format_stands_in_for_invalid_json(passing, other):
    either = {"format": {"type": "or", "elements": [UNIQUE, other]}}
    assert passing(["[1, 2]", "none", "[1, 1]"], structural_tag=either) == ["[1, 2]", "none"]


@pytest.mark.parametrize(
    "form",
    [
        {"type": "token_triggered_tags", "trigger_tokens": [1], "tags": [tag(UNIQUE, START, "")]},
        {"type": "token_dispatch", "rules": [[1, UNIQUE]]},
        {
            "type": "sequence",
            "elements": [tag({"type": "any_tokens"}, "", START), UNIQUE, {"type": "any_text"}],
        },
    ],
)
def test_json_after_a_token_is_checked(passing, form):
    good, bad = (f"é so <|im_start|>{items} then" for items in ("[1, 2]", "[1, 1]"))
    assert passing([good, bad], structural_tag={"format": form}) == [good]


def test_the_options_of_embedded_json(passing):
    form = UNIQUE | {"excludes": ["no"], "max_whitespace_cnt": 1}
    texts = ['[1, "a  b"]', '[1,  "a"]', '["now"]']
    assert passing(texts, structural_tag={"format": form}) == texts[:1]


ARGUMENTS = record(
    code={"type": "string", "pattern": "^[0-9]+$"},
    step={"type": "integer", "multipleOf": 7},
    inner=record(ids={"type": "array", "items": {"enum": ["1", "2"]}, "uniqueItems": True}),
)


def written(style, name, value):
    """One element, as the style's own template has it."""
    is_string = isinstance(value, str)
    inside = value if is_string else dumps(value)
    nested = isinstance(value, dict | list) and style in ("cohere_xml", "minimax_m3_xml")
    if nested:
        members = value.items() if isinstance(value, dict) else [(None, item) for item in value]
        inside = "".join(written(style, *member) for member in members)
    kind = {str: "string", int: "number", dict: "object", list: "array"}[type(value)]
    cohere_kind = type(value).__name__ if nested else "raw" if is_string else "json"
    named = f' name="{name}"' if name else ""
    deepseek = f'parameter{named} string="{dumps(is_string)}">{inside}'
    mark, item = "]<]minimax[>[", name or "item"
    return {
        "qwen_xml": f"<parameter={name}>\n{inside}\n</parameter>\n",
        "minimax_xml": f"<parameter{named}>{inside}</parameter>",
        "glm_xml": f"<arg_key>{name}</arg_key>\n<arg_value>{inside}</arg_value>",
        "deepseek_xml": f"<｜DSML｜{deepseek}</｜DSML｜parameter>",
        "deepseek_v4_1_xml": f"<｜DSML｜ {deepseek}</｜DSML｜ parameter>",
        "kimi_k3_xml": f'<|open|>argument key="{name}" type="{kind}"<|sep|>{inside}'
        "<|close|>argument<|sep|>",
        "cohere_xml": f'<cofl:value{named} type="{cohere_kind}">{inside}</cofl:value>',
        "minimax_m3_xml": f"{mark}<{item}>{inside}{mark}</{item}>",
    }[style]


@pytest.mark.parametrize("style", XML_STYLES)
def test_every_keyword_is_checked_in_an_xml_style(validator, style):
    def form(schema):
        return tag({"type": "json_schema", "json_schema": schema, "style": style}, "<f>", "</f>")

    def call(**changes):
        arguments = {"code": "12", "step": 14, "inner": {"ids": ["1", "2"]}} | changes
        return f"<f>{''.join(written(style, *member) for member in arguments.items())}</f>"

    plain = ARGUMENTS | {"properties": ARGUMENTS["properties"] | {"code": {"type": "string"}}}
    stock = xgrammar.Grammar.from_structural_tag({"type": "structural_tag", "format": form(plain)})
    assert _is_grammar_accept_string(stock, call())
    check = validator(structural_tag={"format": form(ARGUMENTS)})
    assert check.violation(call()) is None
    assert check.violation(call(inner={"ids": []})) is None
    assert "multiple of 7" in check.violation(call(step=15)).message
    assert check.violation(call(code="1a")).pointer == "/code"
    assert check.violation(call(inner={"ids": ["1", "1"]})).pointer == "/inner/ids"


def test_only_what_is_not_markup_can_be_a_bare_value(passing):
    schema = {"minLength": 2, "properties": {"n": {"type": "integer", "multipleOf": 2}}}
    form = tag({"type": "json_schema", "json_schema": schema, "style": "qwen_xml"}, "", "</f>")
    values = ["ab", written("qwen_xml", "n", 2), "a", written("qwen_xml", "n", 3), "<parameter=n>2"]
    texts = [f"{value}</f>" for value in values]
    assert passing(texts, structural_tag={"format": form}) == texts[:2]


def test_many_ambiguous_arguments_get_a_verdict(passing):
    fields = {f"f{n}": {"type": "string"} for n in range(60)}
    schema = {"anyOf": [record(**fields, last={"type": "integer", "multipleOf": 2}), {"enum": [1]}]}
    form = {"type": "json_schema", "json_schema": schema, "style": "qwen_xml"}
    strings = "".join(written("qwen_xml", name, "1") for name in fields)
    good, bad = (strings + written("qwen_xml", "last", last) for last in (2, 3))
    assert passing([good, bad], structural_tag={"format": form}) == [good]
