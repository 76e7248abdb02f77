"""Seeded fuzzing of request reading: `python -m bench.fuzz [CASES] [SEED]`.

Any exception but one of our clear errors ends the run.
"""

import copy
import sys
from collections import Counter
from random import Random
from typing import Any

from app.api.dialects import DIALECTS
from app.api.request.reading import read_request
from app.api.request.restating import restate_request
from app.api.wire import to_bytes
from app.settings import Limits
from grammar_cache.compiler.key import grammar_key
from grammar_cache.errors import RailbedError
from railbed.bench.workloads import BUILT_IN

_SCHEMA = {"type": "object", "properties": {"a": {"enum": [1, "b"]}}}
_TOOL = {"type": "function", "function": {"name": "f", "parameters": _SCHEMA}}
_FIELDS: list[dict[str, Any]] = [
    {"structured_outputs": {"json": _SCHEMA, "disable_any_whitespace": False}},
    {"structured_outputs": {"choice": ["a", "b"]}, "n": 2, "use_beam_search": True},
    {"guided_regex": "a+", "prompt": ["a", "b"]},
    {"schema": _SCHEMA, "prompt": "a", "best_of": 1},
    {"text": {"format": {"type": "json_schema", "schema": _SCHEMA}}},
    {"output_config": {"format": {"schema": _SCHEMA}}},
    {
        "structural_tag": {
            "structures": [{"begin": "<", "schema": {}, "end": ">"}],
            "triggers": ["<"],
        }
    },
    {"tools": [_TOOL], "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [_TOOL]}},
]
ODD: list[Any] = [
    None,
    True,
    False,
    0,
    -1,
    10**30,
    float("nan"),
    "",
    "\ud800",
    "\0",
    "{",
    [],
    {},
    [[]],
]


def fuzz_requests(random: Random, cases: int) -> Counter[str]:
    seeds = [*_FIELDS, *(make(random, 0) for make in BUILT_IN.values())]
    outcomes: Counter[str] = Counter()
    for _ in range(cases):
        body = copy.deepcopy(random.choice(seeds))
        for _ in range(random.randint(1, 3)):
            mutate(body, seeds, random)
        try:
            dialect = random.choice(list(DIALECTS.values()))
            demands = read_request(body, dialect, Limits(), "fuzz")
            if demands.format is not None:
                grammar_key(demands.format, "")
            to_bytes(restate_request(body, dialect, demands))
            outcomes["read"] += 1
        except RailbedError as error:
            outcomes[error.code] += 1
    return outcomes


def mutate(body: Any, seeds: list[Any], random: Random) -> None:
    if not (places := _places(body)):
        return
    holder, key = random.choice(places)
    other, other_key = random.choice(_places(random.choice(seeds)))
    match random.randrange(4):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(holder, dict):
            holder[str(other_key)] = copy.deepcopy(other[other_key])
        case _:
            holder[key] = copy.deepcopy(random.choice(ODD))


def _places(value: Any) -> list[tuple[Any, Any]]:
    if not isinstance(value, dict | list):
        return []
    keys = list(value) if isinstance(value, dict) else range(len(value))
    return [place for key in keys for place in [(value, key), *_places(value[key])]]


if __name__ == "__main__":
    count, seed = [*map(int, sys.argv[1:]), 0][:2] if sys.argv[1:] else (200_000, 0)
    print(dict(fuzz_requests(Random(seed), count)))
