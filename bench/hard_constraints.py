"""Constraints that are costly to compile or to mask. Every call returns an uncached one."""

from typing import Any
from uuid import uuid4

Constraint = dict[str, Any]


def three_hundred_strings() -> Constraint:
    """On stock vLLM this schema blocks every constrained request for minutes."""
    salt = uuid4().hex[:6]
    fields = {f"f{i}_{salt}": {"type": "string", "maxLength": 50 + i} for i in range(300)}
    return {"json": {"type": "object", "properties": fields}}


def stuck_in_compiler() -> Constraint:
    """Return thousands of bounded runs of free text, which take xgrammar minutes to compile."""
    return _in_a_row([f'[^"{chr(97 + i % 26)}]{{0,{50 + i % 70}}} "{i}"' for i in range(2000)])


def slow_to_compile(count: int) -> Constraint:
    """Return `count` runs of free text. Each costs xgrammar a pass over the vocabulary."""
    return _in_a_row([f'[^;{chr(97 + i % 26)}]* ";{i}"' for i in range(count)])


def _in_a_row(runs: list[str]) -> Constraint:
    rules = [f"r{i} ::= {run}" for i, run in enumerate(runs)]
    # The macro leaves the grammar to xgrammar. Railbed's own parser would simplify it.
    root = f'root ::= Regex("{uuid4().hex}") ' + " ".join(f"r{i}" for i in range(len(runs)))
    return {"grammar": "\n".join([root, *rules])}


def _doubling(levels: int) -> Constraint:
    def pair(level: int) -> dict[str, Any]:
        below = {"$ref": f"#/$defs/d{level - 1}"}
        return {"type": "object", "properties": {"a": below, "b": below}, "required": ["a", "b"]}

    definitions = {"d0": {"const": 1}} | {f"d{n}": pair(n) for n in range(1, levels + 1)}
    return {"json": {"$ref": f"#/$defs/d{levels}", "$defs": definitions}}


SLOW_TO_MASK: dict[str, Constraint] = {
    "nested repeats": {"regex": r"(\w+\s?){1,450}"},
    "ambiguous grammar": {"grammar": "root ::= s\ns ::= s s | s s s | [a-zA-Z ]\n"},
    "huge forced text": _doubling(20),
}
