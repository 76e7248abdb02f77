"""The `format` of a string, and whether a `pattern` leaves room for it."""

import random
import string
from functools import lru_cache
from itertools import chain

import jsonschema_rs

from grammar_cache.check import expressions as ex
from grammar_cache.check.by_regex import Pattern

_SPECIMENS = (
    *("2001-01-01", "01:01:01Z", "2001-01-01T01:01:01Z", "P1D", "1.1.1.1", "::1", "/a"),
    *("a.com", "a@a.com", "https://a.com/a", "aaaaaaaa-1111-4111-a111-111111111111"),
)
_TRIES = 200
_MAX_REPEATS = 100
# The characters most likely to make a date, a name or an address come first.
_CHARACTERS = "1a" + string.printable


def admits(name: str, text: str) -> bool:
    return _validator(name).is_valid(text)


@lru_cache(maxsize=256)
def rules_out(pattern: Pattern, name: str) -> bool:
    """Return True if a short search finds no text that has both the pattern and the format."""
    if pattern.expression is None:
        return True
    rng = random.Random(0)
    examples = (_example(pattern.expression, rng, rng.random() ** 2) for _ in range(_TRIES))
    texts = chain(_SPECIMENS, examples)
    return not any(admits(name, text) and pattern.is_found_in(text) for text in texts)


@lru_cache(maxsize=256)
def _validator(name: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({"format": name}, validate_formats=True)


@lru_cache(maxsize=256)
def _choices(character: ex.Character) -> list[str]:
    return list(filter(character.admits, _CHARACTERS)) or [""]


def _example(node: ex.Expression, rng: random.Random, daring: float) -> str:
    """Return a random match. `daring` is the chance that a character is not the likeliest one."""
    match node:
        case ex.Text(text):
            return text
        case ex.Character():
            return rng.choice(_choices(node)[: None if rng.random() < daring else 1])
        case ex.Series(parts):
            return "".join(_example(part, rng, daring) for part in parts)
        case ex.Either(options):
            return _example(rng.choice(options), rng, daring)
        case ex.Repeat(body, low, high):
            count = min(low + rng.choice([0, 0, 1, 2]), _MAX_REPEATS if high is None else high)
            return "".join(_example(body, rng, daring) for _ in range(min(count, _MAX_REPEATS)))
    return ""
