"""Reasoning before a constrained answer."""

import pytest

from app.families.table import THINKING
from tests.families.model import CHAT, QUOTED, Reply, asking, written
from tests.grammar_cache.support import dumps, record

FORMAT = record(text={"type": "string"})
ANSWER = dumps({"text": QUOTED})
TOOL = {"name": "note", "parameters": FORMAT}


@pytest.mark.parametrize("name", THINKING)
def test_the_answer_is_found_wherever_the_prompt_leaves_the_thinking(stand_in, name):
    server, row = stand_in.serving(None, name), THINKING[name]
    body, thoughts = asking(CHAT, schema=FORMAT), f"Hm {{.{row.end}{row.gap}"
    thought = Reply(ANSWER, reasoning="Hm {.")

    may_think = server.ask(body)
    assert may_think.read(row.opening + thoughts + ANSWER) == thought
    assert may_think.read(ANSWER) == Reply(ANSWER)

    is_thinking = server.ask(body, prompt=f"Hello.{row.opening}")
    assert is_thinking.read(thoughts + ANSWER) == thought
    assert not is_thinking.allows(dumps({"text": ""}))
    assert is_thinking.whole("Hm", ran_out=True) == Reply(reasoning="Hm")

    has_thought = server.ask(body, prompt=f"Hello.{row.opening}{row.end}\n\n")
    assert has_thought.plan.grammar.constraint == has_thought.demands.format
    assert has_thought.read(ANSWER) == Reply(ANSWER)

    vllms = server.vllms_parser(stand_in.tokenizer, chat_template_kwargs={"thinking": True})
    reasoning, content, _ = vllms.parse(row.opening + thoughts + "Hi", may_think.request)
    assert (reasoning, content.strip()) == ("Hm {.", "Hi")


def test_hidden_reasoning_is_still_not_held_to_the_format(stand_in):
    server = stand_in.serving("qwen3_coder", "qwen3")
    exchange = server.ask(asking(CHAT, schema=FORMAT, include_reasoning=False), prompt="<think>\n")
    text = f"Hm.</think>\n\n{ANSWER}"
    assert exchange.allows(text) and exchange.streamed(text) == Reply(ANSWER)


@pytest.mark.parametrize(
    ("reasoning", "body", "answer", "reply"),
    [
        ("qwen3", {"guided_regex": "(?!b)[a-z]+"}, "yes", Reply("yes", reasoning="Hm.")),
        ("nemotron_v3", asking(CHAT, [TOOL], "required"), None, None),
    ],
    ids=["a regex", "a parser with no row"],
)
def test_vllm_reads_the_thinking_that_a_tag_cannot_hold(stand_in, reasoning, body, answer, reply):
    server = stand_in.serving("qwen3_coder", reasoning)
    exchange = server.ask(body, prompt="<think>\n")
    answer = answer or written(server.markup.family, [("note", {"text": "7"})])
    reply = reply or Reply(calls=[("note", '{"text": "7"}')], reasoning="Hm.")
    assert exchange.plan.reasoning_ended is None and exchange.allows(answer)
    for read in (exchange.whole, exchange.streamed):
        assert read(f"Hm.</think>{answer}") == reply
