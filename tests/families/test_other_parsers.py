"""Parsers with no row: what the start says of each is what a request then gets."""

import pytest
from vllm.tool_parsers import ToolParserManager

from app.errors import InvalidRequest
from app.families.table import FAMILIES
from grammar_cache.errors import InvalidConstraint
from tests.families.model import CHAT, RESPONSES, asking
from tests.grammar_cache.support import record

TOOL = {"name": "go", "parameters": record(to={"type": "integer"})}
OTHERS = set(ToolParserManager.list_registered()) - {n for row in FAMILIES for n in row.parsers}


@pytest.mark.parametrize("name", sorted(OTHERS))
def test_what_does_not_hold_is_said_and_refused(stand_in, name):
    server = stand_in.serving(name)
    said = server.markup.describe()[0]
    assert "by vLLM's parser" in said
    try:
        server.vllms_parser(stand_in.tokenizer)
    except Exception as error:
        pytest.skip(f"needs its own tokenizer: {error!s:.60}")
    for body, is_refused in (
        (asking(CHAT, [TOOL]), False),
        (asking(CHAT, [TOOL], schema=record()), "a format beside tools is a 400" in said),
        (asking(CHAT, [TOOL], "required"), "as are `required`" in said),
    ):
        if is_refused:
            with pytest.raises(InvalidConstraint, match=f"tool parser {name}"):
                server.ask(body)
        else:
            constraint = server.ask(body).plan.grammar.constraint
            is_free = body == asking(CHAT, [TOOL]) and "not constrained" in said
            assert is_free or "go" in constraint.text


def test_tools_need_a_parser(stand_in):
    with pytest.raises(InvalidRequest, match="tool_call_parser"):
        stand_in.serving(None, "qwen3").ask(asking(RESPONSES, [TOOL]), RESPONSES)
