"""A JSON value in the midst of other text."""

import json
import re
from collections.abc import Callable, Iterator

from grammar_cache.check.expressions import Character, Delegated, Repeat, Scanner
from grammar_cache.check.verdicts import Violation

JSON_SPACE = Repeat(Character(" \t\r\n".__contains__))

_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?", re.ASCII)
_OTHER_OPENINGS = ("{", "[", '"', "true", "false", "null")


def json_value(judge: Callable[[str], Violation | None]) -> Delegated:
    def ends(scanner: Scanner, start: int) -> Iterator[int]:
        for end in value_ends(scanner.text, start):
            if violation := judge(scanner.text[start:end]):
                scanner.faults[end] = violation
            else:
                yield end

    return Delegated(ends)


def value_ends(text: str, start: int) -> list[int]:
    """Return where the value can end. Only a number has several ends, as digits may follow it."""
    if number := _NUMBER.match(text, start):
        return [e for e in range(start + 1, number.end() + 1) if _NUMBER.fullmatch(text, start, e)]
    if not text.startswith(_OTHER_OPENINGS, start):
        return []
    try:
        return [json.JSONDecoder().raw_decode(text, start)[1]]
    except (ValueError, RecursionError):
        return []
