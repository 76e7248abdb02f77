"""Seeded damage to good input. Whatever comes of it must be a result or a refusal."""

import json
import random
from collections import Counter

import pytest

from grammar_cache.artifact import Artifact, DamagedArtifact
from grammar_cache.compiler.key import grammar_key
from grammar_cache.constraint import read_constraint
from grammar_cache.errors import RailbedError
from tests.grammar_cache import random_schemas
from tests.grammar_cache.test_tags import WEATHER, tag, triggered

ROUNDS = 150
JUNK = [
    None,
    True,
    -1,
    0,
    2.5,
    10**30,
    1e308,
    5e-324,
    "",
    "#",
    "#/x",
    "(",
    "\0",
    "\ud800",
    [],
    [[]],
    {},
    {"": {}},
    ["a", "a"],
    float("nan"),
]
KEYS = [
    "$ref",
    "$id",
    "id",
    "$schema",
    "$anchor",
    "$dynamicRef",
    "type",
    "items",
    "enum",
    "format",
    "nullable",
    "dependencies",
    "definitions",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "begin",
    "end",
]


def damaged(document, rng):
    document = json.loads(json.dumps(document))
    containers = [document]
    for container in containers:
        held = container.values() if isinstance(container, dict) else container
        containers += [child for child in held if isinstance(child, dict | list) and child]
    for container in rng.choices(containers, k=rng.randint(1, 2)):
        if isinstance(container, list):
            container[rng.randrange(len(container))] = rng.choice(JUNK)
        else:
            container[rng.choice(rng.choice([KEYS, list(container)]))] = rng.choice(JUNK)
    return document


def mistyped(text, rng):
    at = rng.randrange(len(text))
    return (
        text[:at] + rng.choice(["", *'()[]{}|*+?\\"^$-,:\n\0é9']) + text[at + rng.randint(0, 2) :]
    )


MAKERS = {
    "request": lambda rng: damaged(
        {"json": {}, "choice": None, "disable_any_whitespace": True}, rng
    ),
    "schema": lambda rng: {"json": damaged(random_schemas.schema(rng), rng)},
    "tag": lambda rng: {"structural_tag": damaged(triggered(tag("w", WEATHER)), rng)},
    "regex": lambda rng: {"regex": mistyped(r"^(?:[a-f\d]{2,3}|x+?)(?!0)\.\u00e9$", rng)},
    "ebnf": lambda rng: {"grammar": mistyped('root ::= ("a" | x){1,2}\nx ::= [0-9]+ "."', rng)},
    "lark": lambda rng: {"grammar": mistyped('start: ("a" | X)+\nX: /[0-9]+/ "."', rng)},
}


@pytest.mark.parametrize("name", MAKERS)
def test_damaged_constraints(build, name):
    rng, outcomes = random.Random(name), Counter()
    for _ in range(ROUNDS if name in ("request", "schema", "tag") else ROUNDS // 4):
        structured_outputs = MAKERS[name](rng)
        try:
            constraint = read_constraint(structured_outputs)
            grammar_key(constraint, "")
            build(**structured_outputs).is_valid("1")
        except RailbedError as refusal:
            assert refusal.status == 400 and str(refusal).encode(), structured_outputs
            outcomes["refused"] += 1
        except Exception as error:
            pytest.fail(f"{structured_outputs!a} raised {error!r}")
        else:
            outcomes["compiled"] += 1
    assert outcomes["refused"] and outcomes["compiled"]


def test_damaged_artifacts(build):
    rng, whole = random.Random(0), build(choice=["a", "b"]).artifact.encode()
    for _ in range(500):
        at = rng.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ rng.randint(1, 255)]) + whole[at + 1 :]
        with pytest.raises(DamagedArtifact):
            Artifact.decode(rng.choice([flipped, whole[:at], whole + rng.randbytes(3)]))
