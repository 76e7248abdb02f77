"""Every row of the table, through its real grammar and the parser that vLLM's routes call."""

import json
from random import Random

import jsonschema_rs
import pytest
from vllm.tool_parsers import ToolParserManager

from app.families.table import FAMILIES
from grammar_cache.constraint import read_constraint
from tests.families.model import CHAT, MESSAGES, QUOTED, RESPONSES, Reply, asking, written
from tests.grammar_cache.support import dumps, record

STOP = record(city={"type": "string"}, nights={"type": "integer"}, paid={"type": "boolean"})
TRIP = record(
    stop={"$ref": "#/$defs/Stop"},
    version={"const": 2},
    code={"type": "string"},
    note={"type": "string"},
    seats={"anyOf": [{"$ref": "#/$defs/Count"}, {"type": "null"}]},
    hint={"type": ["string", "null"]},
    tags={"type": "array", "items": {"enum": ["a", 1.5, None]}},
) | {"$defs": {"Stop": STOP, "Count": {"type": "integer", "minimum": 1}}}
TOOLS = [
    {"name": "book_trip", "parameters": TRIP},
    {"name": "book", "parameters": {"type": "object", "properties": {}}},
]
STOPPED = {"city": 'Ørsta "{', "nights": -3, "paid": True}
BOOKED = (
    "book_trip",
    {
        "stop": STOPPED,
        "version": 2,
        "code": "007",
        "note": f' a <b>\n{QUOTED} \\ "}}] 🚂\n',
        "seats": 4,
        "hint": None,
        "tags": ["a", 1.5, None],
    },
)
BARE = ("book", {})
PLAIN = {"name": "go", "parameters": record(to={"type": "string"}, by={"type": "string"})}
# It begins as Llama's calls do, and quotes the markup of others.
FORMAT = record(name={"type": "string"}, parameters={"type": "string"})
ANSWER = dumps({"name": "books", "parameters": QUOTED})

every_family = pytest.mark.parametrize(
    "family", FAMILIES, ids=lambda row: row.parsers[0] + (row.needs_token or "")
)


def answered(family, text):
    return "".join(family.answer_openings[:1]) + text


def calls_for(family, choice):
    return [BOOKED] if family.separator is None or choice == "book_trip" else [BOOKED, BARE]


@every_family
def test_calls_come_back_as_written(stand_in, family):
    server = stand_in.serving(family)
    for route in (CHAT, RESPONSES, MESSAGES):
        for choice in ("auto", "required", "book_trip"):
            for schema in (None, FORMAT):
                exchange = server.ask(asking(route, TOOLS, choice, schema), route)
                calls = calls_for(family, choice)
                for layout in range(len(family.calls) if route == CHAT else 1):
                    assert exchange.read(written(family, calls, layout)) == Reply(calls=calls)
                may_answer = choice == "auto"
                assert exchange.allows(answered(family, ANSWER if schema else "Hi")) == may_answer


@every_family
def test_arguments_come_in_any_order_and_each_once(stand_in, family):
    server = stand_in.serving(family)
    backwards = dict(reversed((BOOKED[1] | {"stop": dict(reversed(STOPPED.items()))}).items()))
    text = written(family, [("book_trip", backwards)])
    twice = written(family, [("book_trip", backwards | {"AGAIN": "007"})]).replace("AGAIN", "code")
    short = written(family, [("book_trip", {k: v for k, v in backwards.items() if k != "hint"})])
    for choice, schema in (("auto", None), ("auto", FORMAT), ("required", None)):
        exchange = server.ask(asking(CHAT, TOOLS, choice, schema))
        assert exchange.read(text) == Reply(calls=[BOOKED])
        assert not exchange.allows(twice) and not exchange.allows(short)


@every_family
def test_the_grammar_holds_calls_to_their_tools(stand_in, family):
    server = stand_in.serving(family)
    wrong = written(family, [("book_trip", BOOKED[1] | {"seats": 0})])
    for choice in ("auto", "required"):
        exchange = server.ask(asking(CHAT, TOOLS, choice))
        assert not exchange.allows(wrong)
        assert not exchange.allows(written(family, [("books", {})]))
    named = server.ask(asking(CHAT, TOOLS, "book_trip"))
    assert not named.allows(written(family, [BARE]))
    assert not named.allows(written(family, [BOOKED, BOOKED]))


@every_family
def test_an_answer_is_never_taken_for_markup(stand_in, family):
    server = stand_in.serving(family)
    for tools in (TOOLS, ()):
        exchange = server.ask(asking(CHAT, tools, schema=FORMAT))
        assert exchange.read(answered(family, ANSWER)) == Reply(ANSWER)
    assert server.ask(asking(CHAT, TOOLS)).read(answered(family, "So: <\n")) == Reply("So: <\n")


@every_family
def test_thinking_may_come_first(stand_in, family):
    server = stand_in.serving(family, None if family.thinking else "qwen3")
    thinking = server.markup.thinking
    thoughts = f"Let me see.{thinking.end}{thinking.gap}"
    is_pythonic = not (family.triggers or family.thinking)  # which then keeps the schema's order
    calls = [("go", {"to": "Ely", "by": "rail"} if is_pythonic else {"by": "rail", "to": "Ely"})]
    call, expected = written(family, calls), Reply(calls=calls, reasoning="Let me see.")
    for choice, schema in (("auto", None), ("auto", FORMAT), ("required", None)):
        exchange = server.ask(asking(CHAT, [PLAIN], choice, schema))
        assert exchange.read(thinking.opening + thoughts + call) == expected
        assert exchange.read(call) == Reply(calls=calls)


@every_family
def test_a_cut_call_is_left_out_and_shows_no_markup(stand_in, family):
    server = stand_in.serving(family)
    text = written(family, [BOOKED])
    for choice in ("auto", "required"):
        exchange = server.ask(asking(CHAT, TOOLS, choice))
        for end in range(1, text.rindex("1.5"), 7):
            assert exchange.whole(text[:end], ran_out=True) == Reply(), text[:end]
        assert exchange.streamed(text[:-40], ran_out=True).content == ""
        assert exchange.whole(text[: text.rindex("1.5")]).calls == [("", "{}")]


@every_family
def test_whatever_the_grammar_allows_reads_as_valid_arguments(stand_in, family):
    has_thought = family.thinking.end if family.thinking else "Hello."
    exchange = stand_in.serving(family).ask(asking(CHAT, TOOLS, "book_trip"), prompt=has_thought)
    rng, validator = Random(0), jsonschema_rs.validator_for(TRIP)
    for text in (exchange.walk(rng) for _ in range(3)):
        ((_, arguments),) = exchange.whole(text).calls
        assert validator.is_valid(json.loads(arguments)), text


NAMES = {name for row in FAMILIES for name in row.parsers}
REGISTERED = set(ToolParserManager.list_registered())
PLAIN_CALLS = [("go", {"to": "Ely", "by": "rail"}), ("go", {"to": "Rye", "by": "bus"})]


@pytest.mark.parametrize("name", sorted(NAMES & REGISTERED - {"openai"}))
def test_vllms_own_parser_knows_the_markup(stand_in, name):
    """A second reader, for what it reads rightly: it shows that a row is the family's markup."""
    server = stand_in.serving(name)
    request = server.ask(asking(CHAT, [PLAIN])).request
    parser = server.vllms_parser(stand_in.tokenizer, request.tools)
    text = written(server.markup.family, PLAIN_CALLS)
    _, _, found = parser.parse(text, request, True, stand_in.encode(text))
    assert [(call.name, json.loads(call.arguments)) for call in found] == PLAIN_CALLS


def test_vllms_own_grammar_knows_the_markup_of_gpt_oss(stand_in):
    """Its parser for this family downloads a vocabulary."""
    from vllm.parser.harmony import get_harmony_structural_tag
    from xgrammar.openai_tool_call_schema import FunctionToolParam

    family = stand_in.serving("openai").markup.family
    tag = get_harmony_structural_tag([FunctionToolParam(function=PLAIN)], [], "auto", True)
    grammar = stand_in.compiled(read_constraint({"structural_tag": tag.model_dump()}))
    thinking = f"{family.thinking.opening}Hm.{family.thinking.end}{family.thinking.gap}"
    calls = [written(family, PLAIN_CALLS[:1], layout) for layout in range(len(family.calls))]
    for text in (*calls, *(opening + "Hi" for opening in family.answer_openings)):
        assert grammar.accepts(thinking + text)
