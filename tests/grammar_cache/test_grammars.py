"""Grammars that the caller wrote."""

import json
import re

import pytest

from grammar_cache.compiler.grammars import lark, model
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from tests.grammar_cache.random_grammars import SAMPLES, Built

SQL = """\
# A comment
root ::= "SELECT " column " FROM " table
column ::= "id" | "name"
table ::= [a-z]+
"""
LARK = """\
start: NUMBER ("::=" NUMBER)*  // x ::= y
%import common.NUMBER
%ignore " "
"""


GBNF = {
    "plain": (SQL, ["SELECT id FROM users"], ["SELECT * FROM users"]),
    "from windows": (
        "\ufeff" + SQL.replace("\n", "\r\n"),
        ["SELECT id FROM t"],
        ["SELECT id FROM "],
    ),
    "not ascii": ('root ::= "Zürich" | "Zöblitz"', ["Zöblitz"], ["Zöb"]),
    "two hex digits": (r'root ::= "d\xE9cor" [\x41B]', ["décorB"], ["dຜorA"]),
    "empty alternatives": ('root ::= a "=" b\na ::= | " "\nb ::= " " |\n', ["=", " = "], ["  ="]),
    "any character": ('root ::= "Note: " .+', ["Note: é\n"], ["Note: "]),
    "any name": ('root ::= true | 1st\ntrue ::= "y"\n1st ::= "n"', ["y", "n"], ["true"]),
    "hyphens in a class": (r"root ::= [-a] [a-] [a\-c] [+-\]]", ["---A"], ["--bA"]),
    "a line break in a string": ('root ::= "a\nb ::= c"', ["a\nb ::= c"], ["a"]),
    "the last definition": ('root ::= "a"\nroot ::= "b"', ["b"], ["a"]),
    "deep groups": ("root ::= " + '("a" ' * 300 + ")?" * 300, ["a" * 300], ["a" * 301]),
    "a word's last letter": ('root ::= [a-z]+ "z" ("(" root ")")?', ["abz(zz)"], ["ab"]),
    "a leading bar": ('root ::= "a"\n  | my_rule\nmy_rule ::= [\\d\\.]', ["a", "1", "."], ["d"]),
    "a macro": (r'root ::= "\xE9c" Regex("[0-9]+")', ["éc12"], ["éc"]),
    "a dot in a name": ('root ::= a\na ::= "x"\na.b ::= "y"', ["x"], ["xx"]),
}
IN_LARK = {
    "plain": (LARK, ["1 ::= 2.5"], ["1 ::="]),
    "a string": (
        "start: ESCAPED_STRING\n%import common.ESCAPED_STRING",
        [r'"a\"b\\"'],
        ['"a\nb"', '"a"b"', r'"a\"'],
    ),
    "lazy": ('start: /<<.*?>>/ "!"', ["<<a>b>>!"], ["<<a>> b >>!"]),
    "priorities": ('start.2: (A | B) "="\nA.3: "fast"\nB: /[a-z]+/', ["fast=", "other="], ["="]),
    "unicode": (r'start: /\w+/ "." /\d/ "k"i', ["naïve_日本.٣K"], ["a-b.1k"]),
    "flags": ("start: /a . # any\n b/isx", ["A\nb"], ["a . b"]),
    "a long count": ('start: ("a" | start "."){20,}', ["a" * 20, "a" * 45], ["a" * 19]),
    "many optionals": ("start: " + " ".join(f'"{n},"?' for n in range(40)), ["3,39,"], ["4,3,"]),
    "extended": ('start: "a"\n%extend start: B\nB: "x"\n%override B: "b"', ["a", "b"], ["x"]),
    "an empty terminal": ('start: "+" /(.*)/ "\\n" ""', ["+\n", "+a b\n"], ["+a"]),
    "only with early ends": ('start: /.+/ "END"', ["a END"], ["END"]),
    "comments": (
        'start: "a" "b"\n%import common (SH_COMMENT, WS)\n%ignore WS\n%ignore SH_COMMENT',
        [" a # b\n b #"],
        ["a # c"],
    ),
    "an inline schema": (
        'start: "x" %json {"type": "integer",\n"multipleOf": 3} "."\n%ignore " "',
        ["x9.", "x 9 ."],
        ["x10."],
    ),
    "llguidance's operators": ('start: A\nA: /[a-c]+/ & ~"abc"', ["ab"], ["abc"]),
    "llguidance's attributes": (
        'start: head %json {"type": "integer"}\nhead[lazy]: /.*=/',
        ["a=1"],
        ["a=b=1"],
    ),
}


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [*GBNF.values(), *IN_LARK.values()],
    ids=[*(f"gbnf: {name}" for name in GBNF), *(f"lark: {name}" for name in IN_LARK)],
)
def test_grammars(build, grammar, good, bad):
    compiled = build(grammar=grammar)
    for text in good:
        assert compiled.accepts(text) and compiled.is_valid(text), text
    for text in bad:
        assert not compiled.accepts(text) and not compiled.is_valid(text), text


def in_a_tag(grammar):
    content = {"type": "grammar", "grammar": grammar}
    return {"format": {"type": "tag", "begin": "<x>", "content": content, "end": "</x>"}}


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        *(GBNF[name] for name in ("from windows", "two hex digits", "any character", "a macro")),
        *(IN_LARK[name] for name in ("plain", "a string", "lazy")),
        ('start: %json {"enum": [1, 2]}', ["1"], ["3"]),
    ],
)
def test_a_grammar_in_a_tag_is_read_alike_on_each_engine(grammar, good, bad):
    each = list(Built.each(structural_tag=in_a_tag(grammar)))
    assert len(each) == (1 if "Regex" in grammar else 2)
    for built in each:
        assert [text for text in good + bad if built.accepts(f"<x>{text}</x>")] == good


@pytest.mark.parametrize("is_in_a_tag", [False, True])
def test_a_large_grammar_that_ignores_blanks_is_quick_enough_to_be_taken(build, is_in_a_tag):
    sql = SAMPLES["sql.lark"]
    compiled = build(structural_tag=in_a_tag(sql)) if is_in_a_tag else build(grammar=sql)
    shape = "<x>{}</x>" if is_in_a_tag else "{}"
    good = "select a.b, COUNT(*) n -- all\nFROM orders a WHERE x<=-1.5 AND y IS NOT NULL LIMIT 3 "
    assert compiled.accepts(shape.format(good)) and compiled.is_valid(shape.format(good))
    assert not compiled.accepts(shape.format("SELECT a FROM t WHERE b ="))


@pytest.mark.parametrize("head", ['start: "x"', "head[lazy]: /x/\nstart: head"])
def test_an_inline_schema_is_read_as_any_other(build, head):
    schema = {
        "type": "object",
        "properties": {"a": {"type": "array", "items": {"type": "string"}, "uniqueItems": True}},
        "x-guidance": {"lenient": True, "key_separator": "=", "item_separator": ";"},
    }
    compiled = build(grammar=f"{head} %json {json.dumps(schema)}")
    assert compiled.accepts('x{"a": ["p", "q"]}') and compiled.is_valid('x{"a": ["p", "q"]}')
    assert not compiled.accepts('x{"a"=[]}') and not compiled.accepts('x{"b": 1}')
    assert compiled.checked_after == [("/%json/0/properties/a", "uniqueItems")]
    assert not compiled.is_valid('x{"a": ["p", "p"]}')


@pytest.mark.parametrize("spelling", ["<|im_start|>", "<[1]>", "<[0-1,7]>"])
def test_gbnf_token_rules_take_whole_tokens(build, vocabulary, spelling):
    named = vocabulary.tokens.index(b"<|im_start|>")
    compiled = build(grammar=f'root ::= {spelling} !{spelling}* {spelling} "."')
    matcher = compiled.matcher()
    assert named in compiled.allowed(matcher) <= {0, named, 7}
    assert all(map(matcher.accept, [named, *compiled.engines.encode("any text"), named]))
    assert compiled.allowed(matcher) == {vocabulary.tokens.index(b".")}


@pytest.mark.parametrize(
    "spelling", ['"<|im_start|>"', "<|im_start|>", '<|im_start|> %json {"const": 1}?']
)
def test_lark_can_produce_the_special_token_it_names_and_no_other(build, vocabulary, spelling):
    compiled = build(grammar=f"start: {spelling.removesuffix('?')} /[^a]*/")
    named = vocabulary.tokens.index(b"<|im_start|>")
    matcher = compiled.matcher()
    assert named in compiled.allowed(matcher) and matcher.accept(named)
    assert compiled.allowed(matcher) & set(vocabulary.special_tokens) <= {
        named,
        *vocabulary.stop_tokens,
    }


@pytest.mark.parametrize(
    ("grammar", "reason"),
    [
        ('root ::= "a"\nnext ::= ("b"', "line 2, column 10: .*read as GBNF.*never closed"),
        ("root ::= missing", "`missing` is not defined"),
        ('other ::= "a"', "no rule named `root`"),
        (r'root ::= "\q"', "not an escape"),
        ("root ::= [z-a]", "out of order"),
        ('root ::= "a"{3,2}', "out of order"),
        ("root ::= <no-such-token>", "not one of this model's tokens"),
        ("root ::= <[999999]>", "within this model's"),
        ('root ::= "a" root', "recurses without end"),
        ('root ::= "a"\n"\0"', "line 2, column 2: .* NUL"),
        ('start: "a"\nnext: ("b"', "line 2.* read as Lark"),
        ('start: %json {\n}\nnext: ("b"', "line 3.* read as Lark"),
        ("start: %json {", "not JSON"),
        ('start: %json {"type": "text"}', "column 23: .text. is not a type"),
        ('other: "a"', "no rule named `start`"),
        ('start: A\nA: "a" A', "`A` uses itself"),
        ("start: /(/", "not a regex"),
        (r"start: /(a)\1/", "backreference"),
        ("start: A\n%declare A", "only declared"),
        ('start: "a" start', "recurses without end"),
    ],
)
def test_a_bad_grammar_is_refused_with_its_place(build, grammar, reason):
    with pytest.raises(InvalidConstraint, match=reason) as refusal:
        build(grammar=grammar)
    assert ".cc:" not in str(refusal.value)


@pytest.mark.parametrize("path", ["secret", ".secret", "common.secret", ".common"])
def test_an_import_reads_no_file(build, tmp_path, monkeypatch, path):
    for name in ("secret.lark", "common.lark", "common/secret.lark"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('WORD: "hidden"')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("__main__.__file__", str(tmp_path / "main.py"), raising=False)
    with pytest.raises(InvalidConstraint, match="reads no file"):
        build(grammar=f"start: WORD\n%import {path}.WORD")


@pytest.mark.parametrize(
    ("grammar", "limit"),
    [
        ("root ::= " + " ".join(f'"{n}"?' for n in range(200)), 150),
        ('start: grow{"a"}\ngrow{x}: x | grow{both{x}}\nboth{x}: x x', 150),
        ('root ::= "a"{1000001}', model.MAX_COUNT),
        (
            'start: A40\nA0: "a"\n' + "".join(f"A{n + 1}: A{n} A{n}\n" for n in range(40)),
            lark.MAX_TERMINAL_COPIES,
        ),
    ],
    ids=["groups", "templates", "count", "terminals"],
)
def test_a_grammar_past_a_limit_is_refused_with_it(build, monkeypatch, grammar, limit):
    monkeypatch.setattr(model, "MAX_PRODUCTIONS", 150)
    with pytest.raises(ConstraintTooComplex, match=re.escape(str(limit))):
        build(grammar=grammar)


def test_a_long_counted_run_is_not_left_to_xgrammar(build):
    quoted = build(grammar='root ::= "<" [^>]{0,1000} ">" root?')
    assert quoted.artifact.engine == "llguidance"
    assert quoted.accepts(f"<{'é' * 1000}>") and not quoted.accepts(f"<{'é' * 1001}>")


def test_a_grammar_that_both_engines_mask_slowly_is_refused(build):
    with pytest.raises(ConstraintTooComplex):
        build(grammar="root ::= root root | root root root | [a-z ]")


def test_a_lazy_terminal_too_deep_to_spell_has_every_text_of_its_pattern(build):
    compiled = build(grammar='start: A "z"\nA: /.{0,400}?x/')
    assert compiled.accepts("abxz") and not compiled.accepts("abz")
