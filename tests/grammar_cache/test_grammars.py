"""Grammars that the caller wrote."""

import math

import pytest

from grammar_cache.compile import FAST_MASK_MS
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint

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


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (SQL, "SELECT id FROM users", "SELECT * FROM users"),
        ("\ufeff" + SQL.replace("\n", "\r\n"), "SELECT name FROM t", "SELECT name FROM "),
        ('root ::= "Zürich" | "Zöblitz"', "Zöblitz", "Zöb"),
        (LARK, "1 ::= 2.5", "1 ::="),
        ('start: "x" %json {"type": "integer", "multipleOf": 3}', "x9", "x10"),
        ('start: A\nA: /[a-c]+/ & ~"abc"', "ab", "abc"),
    ],
    ids=[
        "ebnf",
        "ebnf from windows",
        "not ascii",
        "lark",
        "inline schema",
        "only llguidance reads it",
    ],
)
def test_grammars(build, grammar, good, bad):
    compiled = build(grammar=grammar)
    assert compiled.accepts(good) and compiled.is_valid(good)
    assert not compiled.accepts(bad) and not compiled.is_valid(bad)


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
        ('root ::= "a"\nnext ::= ("b"', "read as EBNF.* line 2, column"),
        ("root ::= missing", "missing"),
        ('other ::= "a"', "root"),
        ('start: "a"\nnext: ("b"', "read as Lark.* line 2"),
        ('root ::= "a" root', "recurses without end"),
        ('root ::= "a"\n"\0"', "NUL character on line 2"),
    ],
)
def test_a_bad_grammar_is_refused_with_its_place(build, grammar, reason):
    with pytest.raises(InvalidConstraint, match=reason) as refusal:
        build(grammar=grammar)
    assert ".cc:" not in str(refusal.value)


def test_a_long_counted_run_goes_to_llguidance_only_where_that_reads_it_alike(build, monkeypatch):
    monkeypatch.setitem(FAST_MASK_MS, "llguidance", math.inf)  # whatever this machine's speed
    quoted = build(grammar='root ::= "<" [^>]{0,1000} ">"')
    assert quoted.artifact.engine == "llguidance"
    assert quoted.accepts(f"<{'é' * 1000}>") and not quoted.accepts(f"<{'é' * 1001}>")
    # A greedy lexer would take the closing letter into the word.
    greedy = build(grammar='root ::= word "z" root?\nword ::= [a-z]{1,24}')
    assert greedy.artifact.engine == "xgrammar" and greedy.accepts("abz")


def test_a_grammar_that_both_engines_mask_slowly_is_refused(build):
    with pytest.raises(ConstraintTooComplex):
        build(grammar="root ::= root root | root root root | [a-z ]")
