"""Small model-written cases, each after a fault reported against another server or engine."""

import json
from pathlib import Path

import pytest

from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache.support import dumps

LINES = (Path(__file__).parent / "data" / "reported-faults.jsonl").read_bytes().splitlines()
CASES = {case["id"]: case for case in map(json.loads, LINES)}
EMPTY_CHOICE = CASES.pop("empty-choice-list")


def structured_outputs(constraint, comma, colon):
    if "tools" not in constraint:
        return constraint
    tags = [
        {
            "begin": f'{{"name"{colon}"{tool["function"]["name"]}"{comma}"arguments"{colon}',
            "content": {"type": "json_schema", "json_schema": tool["function"]["parameters"]},
            "end": "}",
        }
        for tool in constraint["tools"]
    ]
    options = {"separator": "", "at_least_one": True, "stop_after_first": True}
    return {"structural_tag": {"format": {"type": "tags_with_separator", "tags": tags, **options}}}


def on_one_line(text):
    """Compact JSON in the default layout. Anything else is itself the fault, and stays."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return (
        dumps(value)
        if json.dumps(value, ensure_ascii=False, separators=(",", ":")) == text
        else text
    )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("one_line", [True, False], ids=["one line", "any whitespace"])
def test_reported_fault(build, name, one_line):
    case = CASES[name]
    separators = (", ", ": ") if one_line else (",", ":")
    fields = structured_outputs(case["constraint"], *separators)
    compiled = build(**fields, disable_any_whitespace=one_line)
    respell = on_one_line if one_line and {"json", "structural_tag"} & fields.keys() else str
    for text in map(respell, case["must_accept"]):
        assert compiled.accepts(text) and compiled.is_valid(text), text
    for text in map(respell, case["must_reject"]):
        assert not compiled.accepts(text), text


def test_an_empty_choice_is_refused(build):
    with pytest.raises(InvalidConstraint, match="empty"):
        build(**EMPTY_CHOICE["constraint"])


def test_one_of_nested_far_deeper_stays_exact(build):
    levels = {
        f"d{n}": {
            "oneOf": [
                {
                    "type": "object",
                    "properties": {side: {"$ref": f"#/$defs/d{n + 1}"}},
                    "required": [side],
                    "additionalProperties": False,
                }
                for side in "lr"
            ]
        }
        for n in range(30)
    }
    compiled = build(json={"$ref": "#/$defs/d0", "$defs": levels | {"d30": {"type": "integer"}}})
    assert compiled.checked_after == []
    assert compiled.accepts('{"l": {"r": ' * 15 + "7" + "}" * 30)
