"""The final check on regexes and patterns, against `re` and `regress`."""

import itertools
import random
import re

import pytest
import regress

from grammar_cache.check.by_regex import Pattern
from tests.grammar_cache.support import dumps

TEXTS = ["".join(text) for size in range(4) for text in itertools.product("aB1é\n", repeat=size)]
ATOMS = [
    r"a",
    r"B",
    r"aB",
    r".",
    r"\d",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"[aB]",
    r"[^a]",
    r"[\d\n]",
    r"[^\W1]",
    r"[A-a]",
    r"\x61",
    r"\141",
    r"\u00e9",
    r"^",
    r"$",
    r"\b",
]


def random_regex(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return rng.choice(ATOMS)
    one, other = random_regex(rng, depth - 1), random_regex(rng, depth - 1)
    count = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
    opening = rng.choice(["(?=", "(?!", "(?s:", "(?i:"])
    return rng.choice(
        [one + other, f"({one}|{other})", f"(?:{one}){count}", f"{opening}{one}){other}"]
    )


def test_a_regex_means_what_it_does_to_python_alone_and_in_a_tag(passing):
    rng = random.Random(0)
    for source in (random_regex(rng) for _ in range(80)):
        expected = [text for text in TEXTS if re.fullmatch(source, text, re.ASCII)]
        assert passing(TEXTS, regex=source) == expected, source
        content = {"type": "regex", "pattern": source}
        tag = {"format": {"type": "tag", "begin": "a", "content": content, "end": "1"}}
        framed = passing([f"a{text}1" for text in TEXTS], structural_tag=tag)
        assert [text[1:-1] for text in framed] == expected, source


def test_a_pattern_that_could_stall_means_what_it_does_to_regress():
    rng = random.Random(1)
    for source in (f"(?:{random_regex(rng)}){{1}}" for _ in range(80)):
        ours, reference = Pattern(source), regress.Regex(source)
        assert [t for t in TEXTS if ours.is_found_in(t) != bool(reference.find(t))] == [], source


@pytest.mark.parametrize(
    ("regex", "good", "bad"),
    [
        (r"\033\[\<\0", ["\x1b[<\0"], ["\x0033[<\0"]),
        ("(?x) [0-9 ]{2} : \\#  # a (comment", ["1 :#"], ["12 : #"]),
        (r"^(?i)yes|é$", ["YES", "É"], ["no"]),
        (r"(?u)\w(?a:\w)", ["éa"], ["aé"]),
        (r"(?:(?!END).)*END", ["aEND"], ["ENDEND"]),
        (r"\p{Greek}\PL[[:upper:]\pN]", ["λ1A", "λ-٣"], ["l1A", "λaA", "λ1É"]),
        (r"\x{41}\u{42}\ud83d\ude00\cJ(?<n>a)\z", ["AB😀\na"], ["AB😀\na\n"]),
        (r"[\w-.]{,2}[]a][^]", ["-.]\n"], ["a b"]),
        (r"(a+)+b|a+c", ["a" * 5000 + "c"], ["a" * 5000]),
    ],
)
def test_the_spellings_of_a_regex(passing, regex, good, bad):
    assert passing(good + bad, regex=regex) == good


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\<a\q{]", ["<aq{]"], ["aq"]),
        (r"^(?!-)[\w-.]+$", ["a-b.c"], ["-a", "é", "a\n"]),
        (r"^[^]\✅$", ["\n✅", "🙂✅"], ["✅"]),
        (r"^(?:a|[\ud800-\udbff][\udc00-\udfff])+$", ["a🙂"], ["b"]),
        (r"^[\ud800-\udfff]+\ud83d\ude42$", ["😀🙂"], ["a🙂", "😀😀"]),
        (r"^\p{L}[\w-.]$", ["é-"], ["p{L}-"]),
        (r"^\p{Greek}$", ["λ"], ["l"]),
        (r"\A[[:alpha:]]\Z", ["a"], ["Aa]Z", "1"]),
        (r"^\\A$", ["\\A"], ["\\"]),
        (r"(?i)^(?P<n>a)(?P=n)$", ["AA"], ["ab"]),
        (r"(?<=a+)(b)\1", ["aabb"], ["bb", "ab"]),
        (r"^\s.$", ["\xa0a"], [" \r", "\x1ca"]),
    ],
)
def test_the_spellings_of_a_pattern(passing, pattern, good, bad):
    assert passing(map(dumps, good + bad), json={"pattern": pattern}) == list(map(dumps, good))
