"""Choosing a model's parsers from its chat template."""

import json

import pytest
from transformers import AutoTokenizer

from app.engine.start.parsers import renderer, with_parsers_chosen
from app.families.recognizing import reasoning_parser_for, tool_parser_for
from app.families.table import FAMILIES
from app.settings import ReplicaSettings
from tests.families.model import written

AUTO = {"tool_call_parser": "auto", "reasoning_parser": "auto"}


@pytest.mark.parametrize(("template", "parser"), [(None, None), ("chatml_tools", "hermes")])
def test_auto_follows_the_template_in_use(template, parser):
    engine = AUTO | {"chat_template": template, "dtype": "float32"}
    settings = ReplicaSettings(model="HuggingFaceTB/SmolLM2-135M-Instruct", engine=engine)
    chosen = with_parsers_chosen(settings).engine
    assert (chosen["tool_call_parser"], chosen["reasoning_parser"]) == (parser, None)
    assert chosen["enable_auto_tool_choice"] == bool(parser)


def test_granite_4_writes_hermes_markup_and_does_not_think():
    tokenizer = AutoTokenizer.from_pretrained("ibm-granite/granite-4.0-350m")
    render, tokens = renderer(tokenizer), tokenizer.get_vocab()
    assert tool_parser_for(render, tokens) == "hermes"
    assert reasoning_parser_for(render, tokens, "hermes") is None


@pytest.mark.parametrize("family", FAMILIES, ids=lambda row: row.parsers[0])
def test_no_family_is_taken_for_another(family):
    def render(messages, tools):
        call = messages[1]["tool_calls"][0]["function"]
        return json.dumps(tools) + written(family, [(call["name"], {"city": "Ely"})])

    assert tool_parser_for(render, {family.needs_token}) == family.parsers[0]


@pytest.mark.parametrize(
    ("template", "tool_parser", "parser"),
    [
        ("{% if enable_thinking is false %}<think></think>{% endif %}", "hermes", "qwen3"),
        ("{{ '<think>' if thinking else '</think>' }}", "deepseek_v31", "deepseek_v3"),
        ("<think>\n", "deepseek_v3", "deepseek_r1"),
        ("{{ '</think>' if enable_thinking is false else '<think>' }}", "glm47", "glm47"),
        ("{% if messages[1] %}<think></think>{% endif %}", "kimi_k2", "kimi_k2"),
        ("{% if messages[1] %}<think></think>{% endif %}", "hermes", None),
        ("{{ raise_exception('No.') }}", None, None),
    ],
)
def test_only_a_model_that_thinks_gets_a_reasoning_parser(stand_in, template, tool_parser, parser):
    render, tokens = renderer(stand_in.tokenizer, template), stand_in.tokenizer.get_vocab()
    assert reasoning_parser_for(render, tokens, tool_parser) == parser
