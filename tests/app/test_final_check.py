"""The judge of a finished answer."""

from contextlib import closing

import pytest

from app.api.dialects.base import Answer, Call
from app.api.response.final_check import FinalCheck
from app.attempt import Attempt, Ending
from app.demands import Demands, Tool
from app.metrics import ReplicaMetrics
from app.settings import Limits
from grammar_cache.constraint import read_constraint
from grammar_cache.errors import InvalidConstraint, OutputInvalid
from grammar_cache.service.checker import Checker
from grammar_cache.service.workers.process import Template
from tests.live import record

SCHEMA = record(n={"type": "integer", "maximum": 3})
FORMAT = Demands(Limits(), format=read_constraint({"json": SCHEMA}))
OFFERED = {"f": Tool("f", SCHEMA), "free": Tool("free", SCHEMA, is_enforced=False)}
TOOLS = Demands(Limits(), tools=OFFERED, must_call=True)


@pytest.fixture
async def verify(vocabulary):
    with closing(Checker(vocabulary, Template("checking"), 60)) as checker:
        check = FinalCheck(checker, ReplicaMetrics())
        yield lambda demands, answer: check.verify(answer, Attempt(demands))


def calling(name, arguments):
    return Answer(calls={0: Call(name, arguments)})


async def test_an_answer_is_checked_against_its_format(verify):
    await verify(FORMAT, Answer(content='{"n": 3}'))
    with pytest.raises(OutputInvalid, match="/n"):
        await verify(FORMAT, Answer(content='{"n": 4}'))


async def test_a_cut_answer_passes_only_if_it_says_that_it_ran_out(verify):
    await verify(FORMAT, Answer(content="{", ending=Ending(0, "{", True, False)))
    with pytest.raises(InvalidConstraint, match="`stop`"):
        await verify(FORMAT, Answer(content="{", ending=Ending(0, "{", False, True)))


async def test_a_call_is_checked_against_its_tool(verify):
    await verify(TOOLS, calling("f", '{"n": 3}'))
    await verify(TOOLS, calling("free", '{"n": 4}'))
    for answer, message in [
        (calling("f", '{"n": 4}'), "The call of 'f' breaks"),
        (calling("g", "{}"), "not among the tools"),
        (calling("", "{}"), "without a whole tool call"),
        (Answer(content="No."), "without a whole tool call"),
    ]:
        with pytest.raises(OutputInvalid, match=message):
            await verify(TOOLS, answer)
