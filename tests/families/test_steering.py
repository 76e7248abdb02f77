"""Closing, repairing and quoting, in each family's markup."""

import json

from app.engine.client.steering.documents import Documents
from grammar_cache.engines.verbatim import Sources, VerbatimMatcher
from grammar_cache.partial.endings import Endings
from grammar_cache.partial.inspecting import Inspector
from grammar_cache.partial.parsing import Parser
from grammar_cache.partial.rules import rules_of
from tests.families.model import CHAT, asking, written
from tests.families.test_matrix import BOOKED, TOOLS, every_family
from tests.grammar_cache.support import record

TEXT = {"type": "string"}


def calling(stand_in, family, **properties):
    tool = {"name": "f", "parameters": record(**properties)}
    messages = [{"role": "user", "content": "Call."}]
    return stand_in.serving(family).ask(asking(CHAT, [tool], "required", messages=messages))


@every_family
def test_a_cut_call_can_be_finished(stand_in, family):
    exchange = stand_in.serving(family).ask(asking(CHAT, TOOLS[:1], "required"))
    rules, root = rules_of(exchange.plan.grammar.constraint, stand_in.engines.vocabulary)
    parser, text = Parser(Endings(rules), root), written(family, [BOOKED])
    parser.read(text)
    for at in (0, text.index("rsta"), text.index("007"), text.index("tags")):
        ((_, arguments),) = exchange.whole(text[:at] + parser.ending(at)).calls
        assert json.loads(arguments).keys() == BOOKED[1].keys()


@every_family
def test_a_repair_finds_its_place_in_the_markup(stand_in, family):
    tags = {"type": "array", "items": TEXT, "uniqueItems": True}
    exchange = calling(stand_in, family, tags=tags, twice={**TEXT, "pattern": r"^(.)\1"})

    def repaired(arguments):
        text = written(family, [("f", arguments)])
        documents = Documents(exchange.demands, exchange.plan.output_markup)
        documents.read(text, is_whole=True)
        document = documents.by_call[0]
        inspector = Inspector(json.loads(document.constraint.text))
        repair = inspector.inspect(document.text, (), is_whole=True).repair
        return text[: document.places[repair.keep]] + repair.insert

    right = written(family, [("f", {"tags": ["a", "b"], "twice": "xx"})])
    ended = repaired({"tags": ["a", "b", "a"], "twice": "xx"})
    assert right.startswith(ended) and ended.endswith("]")
    kept = repaired({"tags": ["a", "b"], "twice": "yz"})
    assert right.startswith(kept) and "twice" in kept


@every_family
def test_a_verbatim_argument_is_a_piece_of_the_input(stand_in, family):
    piece = {"type": ["string", "null"], "x-verbatim": True}
    exchange = calling(stand_in, family, a=piece, b={"type": "array", "items": piece}, c=TEXT)
    quotes = family.arguments.inside.string
    sources = Sources(['Say "a\\b"\nto Zoë ($8, -1)'], stand_in.engines.index, quotes and quotes[1])

    def allows(**arguments):
        matcher = VerbatimMatcher(exchange.grammar.matcher(), sources)
        text = written(family, [("f", {"a": None, "b": [], "c": "Oslo", **arguments})])
        for token in stand_in.encode(text):
            is_allowed = token in exchange.grammar.allowed(matcher)
            assert matcher.accept(token) == is_allowed
            if not is_allowed:
                return False
        return matcher.can_stop()

    assert allows() and allows(a='a\\b"\nto', b=["Zoë", "Say"])
    assert allows(a="$8", b=["(", "", "-1", '"a']) and not allows(a="#8")
    assert not allows(a="Oslo") and not allows(b=["Oslo"])
