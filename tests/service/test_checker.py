"""A replica's check workers."""

import asyncio
from contextlib import closing

import pytest

from grammar_cache.constraint import read_constraint
from grammar_cache.errors import ConstraintTooComplex
from grammar_cache.service.checker import Checker
from grammar_cache.service.workers.messages import Check
from grammar_cache.service.workers.process import Template

QUICK = read_constraint({"json": {"maximum": 3}})
ENDLESS_TEXT = f'"{"a" * 60}"'


async def violation(checker, constraint, text):
    return (await checker.check(Check(constraint, text))).violation


def endless(salt):
    return read_constraint({"json": {"pattern": rf"^(a*)*\1(?=b{salt})"}})


@pytest.mark.parametrize("constraints", [1, 12])
async def test_checks_that_never_end_do_not_keep_others_from_theirs(vocabulary, constraints):
    with closing(Checker(vocabulary, Template("checking"), 3600)) as checker:
        slow = [
            asyncio.create_task(violation(checker, endless(n % constraints), ENDLESS_TEXT))
            for n in range(12)
        ]
        await asyncio.sleep(0)
        assert await violation(checker, QUICK, "3") is None
        assert "maximum" in (await violation(checker, QUICK, "4")).message
        assert all(task.cancel() for task in slow)
        await asyncio.wait(slow)


async def test_a_check_that_cannot_decide_is_an_error_and_the_next_one_runs(vocabulary):
    with closing(Checker(vocabulary, Template("checking"), 0.5)) as checker:
        with pytest.raises(ConstraintTooComplex, match="deadline"):
            await violation(checker, endless(0), ENDLESS_TEXT)
        assert "surrogate" in (await violation(checker, QUICK, "\ud800")).message
        assert await violation(checker, QUICK, "3") is None


async def test_a_check_that_gave_way_still_gets_its_verdict(vocabulary):
    long_run = read_constraint({"regex": "a{1,30000}"})
    with closing(Checker(vocabulary, Template("checking"), 60)) as checker:
        found = await asyncio.gather(
            *(violation(checker, long_run, "a" * 5000 + "b" * (n % 2)) for n in range(8))
        )
    assert [violation is None for violation in found] == [True, False] * 4
