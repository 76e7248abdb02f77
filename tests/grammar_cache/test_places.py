"""A refusal says where its fault is, in fields."""

import pytest

from grammar_cache.errors import ConstraintError, ConstraintTooComplex, InvalidConstraint
from tests.grammar_cache.support import record

TWO_LINES = 'start: a b\na: "x"\n'
CLOSED = {"type": "object", "properties": {"name": {}, "age": {}}, "additionalProperties": False}


@pytest.fixture
def refusal(build):
    def refusal(**constraint):
        with pytest.raises(ConstraintError) as raised:
            build(**constraint)
        return raised.value

    return refusal


@pytest.mark.parametrize(
    ("grammar", "line", "column", "reason"),
    [
        (TWO_LINES + 'b: ("y"', 3, 8, "expected ')'"),
        (TWO_LINES + "b: c", 3, 4, "'c' used but not defined"),
        (TWO_LINES + "b: B\nB: C", 4, 4, "`C` is used but not defined"),
        (TWO_LINES + "b: B\nB: a", 4, 4, "cannot use the rule `a`"),
        (TWO_LINES + 'b: "y"\nb: "z"', 4, 1, "more than once"),
        (TWO_LINES + 'b: "y"\n%ignore WS', 4, 9, "`WS`"),
        (TWO_LINES + 'b: "y"\n%import mine.X', 4, 9, "reads no file"),
        (TWO_LINES + 'b: "k" /a(b/', 3, 10, "not a regex"),
        (TWO_LINES + 'b: B\nB: "q" | /a(b/', 4, 12, "not a regex"),
        (TWO_LINES + r"b: /(a)\1/", 3, 4, "backreference"),
        (TWO_LINES + r'b: "\x"', 3, 4, "an escape"),
        (TWO_LINES + 'b: "y"~3..2', 3, 7, "out of order"),
        (TWO_LINES + "b: <nope>", 3, 4, "<nope>"),
        (TWO_LINES + 'b: %json {"type": }', 3, 19, "not JSON"),
        ('start: %json {\n"type": "string"} "a"{2,3} c', 2, 28, "'c'"),
        ('start: %json {} %json {\n "anyOf": [{"a b": 1}, {"type": "x"}]}', 2, 33, "not a type"),
        ('start: %json {}\nb: ("y"', 2, 8, "expected ')'"),
        ('start: "ééé" )', 1, 14, "expected end"),
        ('start: "a"\r\nb: ("y"\r\n', 2, 8, "expected ')'"),
        # Each of the two readers stops at what only the other knows.
        ("start: a b\na[lazy]: /.*x/\nb: c", 3, 4, "'c'"),
        ('start: t{"a"} c\nt{x}: x', 1, 15, "'c'"),
        ('root ::= a\na ::= TagDispatch(("a", b))\nb ::= ("x"', 3, 11, "Expect )"),
        ("root ::= a\na ::= b", 2, 7, "`b` is not defined"),
    ],
)
def test_a_grammar(refusal, grammar, line, column, reason):
    error = refusal(grammar=grammar)
    assert error.details() == {"line": line, "column": column} and reason in error.reason
    assert str(error).startswith(f"line {line}, column {column}: ")


@pytest.mark.parametrize(
    ("regex", "line", "column"),
    [("😀é(", 1, 3), ("(?x)a\n b(", 2, 3), (r"(a)b\1", 1, 5), ("a(?>b)", 1, 2),
     ("(ab)++", 1, 5), ("(?P<n>a)(?P<n>b)", 1, 13), ("/^a$/", 1, 1)],
)  # fmt: skip
def test_a_regex(refusal, regex, line, column):
    assert refusal(regex=regex).details() == {"line": line, "column": column}


@pytest.mark.parametrize(
    ("schema", "pointer", "reason"),
    [
        (CLOSED | {"required": ["age", "nmae"]}, "/required/1", "did you mean 'name'?"),
        (record(a=CLOSED | {"required": ["x"]}), "/properties/a/required/0", "'x' is required"),
        ({"allOf": [CLOSED, {"required": ["x"]}]}, "/allOf/1/required/0", "'x' is required"),
        ({"enum": []}, "/enum", "`enum` is empty"),
        (record(a={"type": "string", "enum": []}), "/properties/a/enum", "`enum` is empty"),
        (
            record(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": {"enum": []}}},
            "/$defs/A/enum",
            "empty",
        ),
        ({"type": "array", "minItems": 1, "items": {"enum": []}}, "/items/enum", "empty"),
        (record(a=False), "/properties/a", "it is `false`"),
        (record(**{"a/b: c": {"minimum": "1"}}), "/properties/a~1b: c/minimum", "a number"),
        ({"enum": [1], "not": {"const": 1}}, "", "nothing meets `enum`, `not`"),
    ],
)
def test_a_schema(refusal, schema, pointer, reason):
    error = refusal(json=schema)
    assert isinstance(error, InvalidConstraint)
    assert error.details() == {"pointer": pointer} and reason in error.reason


def test_a_limit_that_one_keyword_passes(refusal):
    error = refusal(json={"minItems": 10**12})
    assert isinstance(error, ConstraintTooComplex) and error.details() == {"pointer": "/minItems"}


def test_a_text_inside_a_document_has_both_kinds_of_place(refusal):
    def tag(**form):
        return {"structural_tag": {"format": {"type": "sequence", "elements": [form]}}}

    grammar = "/format/elements/0/grammar"
    for constraint, pointer, line, column in [
        ({"json": record(a={"pattern": "ab["})}, "/properties/a/pattern", 1, 3),
        (tag(type="regex", pattern="a("), "/format/elements/0/pattern", 1, 2),
        (tag(type="grammar", grammar=TWO_LINES + "b: c"), grammar, 3, 4),
        (tag(type="grammar", grammar='start: %json {"type": 1}'), grammar, 1, 23),
    ]:
        expected = {"pointer": pointer, "line": line, "column": column}
        assert refusal(**constraint).details() == expected
