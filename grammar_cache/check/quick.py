"""Which checks are cheap enough for the event loop. In doubt, one is not."""

import json
import re
from functools import lru_cache

from grammar_cache.constraint import Constraint
from grammar_cache.errors import RailbedError
from grammar_cache.schema.graph import Node, link, map_subschemas

_MAX_CONSTRAINT_CHARACTERS = 12_000
_MAX_SUBSCHEMAS = 80
_MAX_TEXT_CHARACTERS = 16_000
# Characters of text, times the subschemas that may look at each.
_MAX_WORK = 120_000
_MAX_PATTERNS = 2
_SLOW_WORDS = re.compile(
    r'"(\$dynamicRef|\$recursiveRef|unevaluated\w+|patternProperties|regex|idn-\w+)"'
)
# Literals and small ASCII classes with short repeats: quick to compile, and linear to match.
_SIMPLE_PATTERN = re.compile(
    r"(?:[\w ^$|()\[\]+*?.:@/,-]|\\[dw.+-]|\{\d\d?(?:,\d?\d?)?\}){0,60}", re.ASCII
)
_ONE_OF_MANY = ("/properties/", "/prefixItems/")


def is_quick(constraint: Constraint, text: str) -> bool:
    """Whether `quick_validator` builds and checks the text within a millisecond or two."""
    if len(constraint.text) > _MAX_CONSTRAINT_CHARACTERS or constraint.kind not in (
        "json",
        "choice",
    ):
        return False
    return len(text) <= _longest_quick_text(constraint)


@lru_cache(maxsize=1024)
def _longest_quick_text(constraint: Constraint) -> int:
    source = constraint.text
    if constraint.kind == "choice":
        return _MAX_TEXT_CHARACTERS
    if source.count("{") + source.count("true") + source.count("false") > _MAX_SUBSCHEMAS:
        return -1
    patterns = [json.loads(found) for found in re.findall(r'"pattern":("(?:[^"\\]|\\.)*")', source)]
    if (
        _SLOW_WORDS.search(source)
        or len(patterns) > _MAX_PATTERNS
        or not all(map(_is_simple, patterns))
    ):
        return -1
    try:
        load = _load(link(json.loads(source)), {})
    except RailbedError:
        return -1
    return min(_MAX_TEXT_CHARACTERS, int(_MAX_WORK / load)) if load < _MAX_WORK / 100 else -1


def _is_simple(pattern: str) -> bool:
    nests_or_looks_around = re.search(r"\)\{|\}[{+]|[+*?]\+|\(\?[^:]", pattern)
    return bool(_SIMPLE_PATTERN.fullmatch(pattern)) and not nests_or_looks_around


def _load(node: Node, known: dict[Node, float]) -> float:
    """The most subschemas that can apply to one part of a value. References can multiply that."""
    if node not in known:
        known[node] = float("inf")  # A recursive schema can take time exponential in the depth.
        children: dict[str, float] = {}
        map_subschemas(node.keywords, lambda child, at: children.update({at: _load(child, known)}))
        if "$ref" in node.keywords:
            children["/$ref"] = _load(node.keywords["$ref"], known)
        one = max((load for at, load in children.items() if at.startswith(_ONE_OF_MANY)), default=0)
        each = sum(load for at, load in children.items() if not at.startswith(_ONE_OF_MANY))
        known[node] = 1 + len(node.keywords.get("enum", ())) / 16 + one + each
    return known[node]
