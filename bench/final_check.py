"""What the final check costs: a round trip to its worker, long answers, and a flood of slow checks.

python -m bench.final_check
"""

import asyncio
import json
import statistics
import time
from collections.abc import Callable
from contextlib import closing

import lark

from grammar_cache.check import build_validator
from grammar_cache.constraint import Constraint, read_constraint
from grammar_cache.service.checker import Checker
from grammar_cache.service.workers.messages import Check
from grammar_cache.service.workers.process import Template
from grammar_cache.vocabulary import Vocabulary

# None of these constraints names a token.
VOCABULARY = Vocabulary.from_tokens([b"<end>"], [0], [0])
JSON_IN_LARK = """
start: value
value: object | array | ESCAPED_STRING | SIGNED_NUMBER | "true" | "false" | "null"
array: "[" [value ("," value)*] "]"
object: "{" [ESCAPED_STRING ":" value ("," ESCAPED_STRING ":" value)*] "}"
%import common (ESCAPED_STRING, SIGNED_NUMBER, WS)
%ignore WS
"""
FIELDS = [f"field_{number}" for number in range(12)]
RECORD = json.dumps(dict.fromkeys(FIELDS, "a few words"))
FLOOD = 64


def record_schema(title: str) -> Constraint:
    properties = {name: {"type": "string", "maxLength": 40} for name in FIELDS}
    return read_constraint({"json": {"title": title, "properties": properties}})


def cpu_ms(work: Callable[[str], object], text: str) -> float:
    began = time.process_time()
    work(text)
    return (time.process_time() - began) * 1e3


async def wall_ms(checker: Checker, constraint: Constraint) -> float:
    began = time.perf_counter()
    await checker.check(Check(constraint, RECORD))
    return (time.perf_counter() - began) * 1e3


def long_answers() -> None:
    constraint = read_constraint({"grammar": JSON_IN_LARK})
    theirs = lark.Lark(JSON_IN_LARK, ambiguity="forest")
    for size in (2_000, 20_000):
        text = f"[{', '.join([RECORD] * (size // len(RECORD)))}]"
        ours = cpu_ms(build_validator(constraint, VOCABULARY).violation, text)
        print(f"{len(text):,} characters by a Lark grammar: {ours:.0f} ms of CPU", end=", ")
        print(f"and {cpu_ms(theirs.parse, text):.0f} ms by Lark's parser")


async def round_trips(checker: Checker) -> None:
    for name, titles in (("known", [""] * 300), ("new", list(map(str, range(300))))):
        times = [await wall_ms(checker, record_schema(title)) for title in titles]
        print(f"a {name} schema of 12 fields: {statistics.median(times):.2f} ms at the median")


async def flood(checker: Checker, constraints: int) -> None:
    patterns = (rf"^(a*)*\1(?=b{number % constraints})" for number in range(FLOOD))
    endless = [read_constraint({"json": {"pattern": pattern}}) for pattern in patterns]
    slow = [asyncio.create_task(checker.check(Check(one, json.dumps("a" * 60)))) for one in endless]
    times = []
    for _ in range(30):
        await asyncio.sleep(0.02)
        times.append(await wall_ms(checker, record_schema("")))
    print(f"beside {FLOOD} endless checks of {constraints} schemas: {max(times):.0f} ms at worst")
    for task in slow:
        task.cancel()
    await asyncio.gather(*slow, return_exceptions=True)


async def main() -> None:
    long_answers()
    with closing(Checker(VOCABULARY, Template("checking"), deadline_s=2)) as checker:
        await checker.ready()
        await round_trips(checker)
        for constraints in (1, FLOOD):
            await flood(checker, constraints)


if __name__ == "__main__":
    asyncio.run(main())
