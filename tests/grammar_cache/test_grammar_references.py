"""Grammars against their owners' readings, both ways. RAILBED_GRAMMAR_SEEDS makes a longer run."""

import os
import random
import re

import lark
import pytest

from grammar_cache.check import build_validator
from grammar_cache.compiler.grammars.terminals import Terminal
from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.constraint import read_constraint
from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache import random_grammars as made
from tests.grammar_cache.random_grammars import SAMPLES, Built

SEEDS = range(int(os.environ.get("RAILBED_GRAMMAR_SEEDS", "5")))


def passes_check(grammar):
    validator = build_validator(
        read_constraint({"grammar": grammar}), made.byte_engines().vocabulary
    )
    return lambda text: validator.violation(text) is None


def sources_of(grammar):
    try:
        return list(Built.each(grammar=grammar))
    except InvalidConstraint as refusal:
        assert "matches no text" in str(refusal)
        return []


def near(built, rng, walks, steps):
    texts = sorted({built.walk(rng, steps) for _ in range(walks)} - {None})
    return texts + [made.mistyped(text, rng) for text in texts]


@pytest.mark.parametrize("seed", SEEDS)
def test_gbnf_has_the_texts_that_its_guide_gives_it(seed):
    grammar, expected = made.random_gbnf(random.Random(seed), longest=4)
    each = sources_of(grammar)
    assert each or not expected, grammar
    for built in each:
        assert set(filter(built.accepts, made.all_texts(made.GBNF_ALPHABET, 4))) == expected, (
            grammar
        )
        assert all(map(passes_check(grammar), sorted(expected)[:30])), grammar


@pytest.mark.parametrize("seed", SEEDS)
def test_lark_has_what_its_default_lexer_takes_and_no_more_than_its_complete_one(seed):
    rng = random.Random(seed)
    while True:
        grammar = made.random_lark(rng)
        try:
            default = made.lark_judge(grammar, "dynamic")
            break
        except lark.GrammarError as error:
            assert "defined twice" in str(error)
    complete, each = made.lark_judge(grammar, "dynamic_complete"), sources_of(grammar)
    texts = rng.sample(made.all_texts(made.LARK_ALPHABET, 4), 40)
    for text in texts + (near(each[0], rng, 15, 10) if each else []):
        (is_taken,) = {built.accepts(text) for built in each} or {False}
        if default(text):
            assert is_taken and passes_check(grammar)(text), (grammar, text)
        else:
            assert not is_taken or complete(text), (grammar, text)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_terminal_has_the_texts_at_which_re_stops(seed):
    rng = random.Random(seed)
    for _ in range(10):
        pattern = "[ab]" + made.random_pattern(rng)
        terminal = Terminal.of_pattern(pattern)
        for text in made.all_texts("ab ", 5):
            if found := re.match(pattern, text):
                following = ord(text[found.end()]) if text != found[0] else -1
                ways = frozenset(ending for ending in terminal.endings if following not in ending)
                assert matches(terminal.texts(ways), found[0]), (pattern, text)
            if not re.search(r"\(\?!|\\b|\$", pattern):
                is_whole = bool(found) and found[0] == text
                assert matches(terminal.texts(terminal.endings), text) == is_whole, (pattern, text)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("json.lark", [' {"a": [1, -2.5e3, "x\\"y"], "b": {}} ', "[1 2]", '["a\nb"]']),
        (
            "patch.lark",
            ["*** Start\n*** Change: a b\n@@ f\n-x\n+\n*** Stop", "*** Start\n*** Stop"],
        ),
        ("table.lark", ["@fruit|count\npear|3each\n", "@a\nb"]),
        ("script.lark", ["let naïve = f(1) /* a */; // b\nreturn1;", "if (x) {} // {\n}", "a b;"]),
        (
            "sql.lark",
            ["SELECT a FROM t", "SELECTa FROMt", "select 1 from t a b", "SELECT aFROM t u"],
        ),
    ],
)
def test_everyday_lark_is_read_as_the_package_reads_it(name, texts):
    rng, default = random.Random(name), made.lark_judge(SAMPLES[name], "dynamic")
    built, is_valid = next(Built.each(grammar=SAMPLES[name])), passes_check(SAMPLES[name])
    for text in texts + near(built, rng, len(SEEDS), 24):
        assert built.accepts(text) == default(text), text
        assert is_valid(text) or not default(text), text


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".gbnf")])
def test_everyday_gbnf_is_read_as_the_final_check_reads_it(name):
    rng, is_valid = random.Random(name), passes_check(SAMPLES[name])
    built = next(Built.each(grammar=SAMPLES[name]))
    texts = near(built, rng, 3 * len(SEEDS), 120)
    assert texts and list(map(built.accepts, texts)) == list(map(is_valid, texts))
