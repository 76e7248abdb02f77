"""Seeded random regexes, read by us and by their owners: `regress` for JavaScript, and `re`."""

import itertools
import os
import random
import re
import warnings
from array import array
from collections import Counter

import pytest
import regress

from grammar_cache.compiler.regular import elimination
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after, boundaries, is_empty, matches
from grammar_cache.compiler.regular.patterns import found_anywhere, whole_match
from grammar_cache.compiler.regular.syntax import RegexError

REGEXES = int(os.environ.get("RAILBED_TEST_REGEXES", 120))
SHORT = ["".join(text) for size in range(5) for text in itertools.product("ab \n", repeat=size)]

ASSERTING = r"a b ab . \w \W [^a] \s \n a? b* .* ^ $ \b \B (?<=a) (?<!\s) (?<!ab) (?!b)"
SHARED = r"""
    a b k K é É ✅ 🙂 1 7 8 - / < # _ . ] { } {2} {1,2} {2,} {,} * + ? *? | ( ) (?: (?= (?!
    [ [^ ] ] ] a-z 0-9 \w- \d \D \w \W \s \S \b \n \r \t \v \f \< \> \- \/ \. \\ \] \✅ \é
    \0 \07 \033 \101 \18 \400 \8 \x41 \x4 \u00e9 \u00 \q \e ^ $
"""
ONLY_JAVASCRIPT = r"[] [^] \c \cJ \c1 \k \1 \2 \p (?<n> (?<= (?<!"
ONLY_PYTHON = r"\a \A \Z , {,2} (?#c) (?P<n> (?i: (?-i: (?s: (?x: ++ ?+ \N{BULLET} \U0001f642"
JAVASCRIPT = [*SHARED.split(), *ONLY_JAVASCRIPT.split(), " "]
PYTHON = [*SHARED.split(), *ONLY_PYTHON.split(), " ", "\n"]
STRANGERS = "abkKéÉ✅🙂178-,/<#_]{} \n\r\t\0\x1b\x1c\\A\xa0\u2028\ufeff\u212a\u0663"


def structured(rng, depth=3):
    if not depth or rng.random() < 0.15:
        return rng.choice(ASSERTING.split())
    one, other = structured(rng, depth - 1), structured(rng, depth - 1)
    count = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}", "*?", "{0,5}"])
    look = rng.choice(["(?=", "(?!"])
    # regress can loop for ever where a repeat holds another and a round can be empty.
    body = one + rng.choice([".", "a", r"\s"]) if re.search(r"[*+}]|\w\?|\)\?", one) else one
    return rng.choice(
        [one + other, one + other, f"({one}|{other})", f"(?:{body}){count}", f"{look}{one}){other}"]
    )


def soup(rng, pieces):
    """Pieces in any order, so that each meets the others inside and outside a class."""
    some = "".join(rng.choices(pieces, k=rng.randint(1, 4)))
    return rng.choice([some, some, f"[{some}]", f"[^{some}]{rng.choice(pieces)}"])


def sample(rng, expression):
    """A text that we expect to match, if the walk is lucky."""
    text = ""
    while len(text) < 12 and not (rx.is_nullable(expression) and rng.random() < 0.5):
        points = {point - back for point in boundaries(expression) for back in (0, 1)}
        points = rng.sample(sorted(points), min(len(points), 40))
        points = [p for p in points if p in rx.ANY_CHAR and after(expression, p) != rx.NOTHING]
        if not points:
            break
        text += chr(points[0])
        expression = after(expression, points[0])
    return text


def texts_for(rng, source, expression):
    """Ours, so that we take nothing more than the owner, and others, so that we take no less."""
    ours = [sample(rng, expression) for _ in range(6)]
    changed = [
        text[:at] + rng.choice(STRANGERS) + text[at + rng.randint(0, 1) :]
        for text in ours
        for at in range(len(text) + 1)
    ]
    bare = source.replace("\\", "")
    return {*ours, *changed, *STRANGERS, *map(str.swapcase, ours), source, bare, ""}


def by_javascript(source):
    compiled = regress.Regex(source)
    return lambda text: compiled.find(text) is not None


def by_python(source):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        compiled = re.compile(source)
    return lambda text: compiled.fullmatch(text) is not None


def compare(source, language, owner, texts, seen):
    for text in texts:
        ours, theirs = matches(language.expression, text), owner(text)
        assert ours == theirs or (ours and language.left_out), (source, text)
        assert not (ours and is_empty(language.expression)), (source, text)
        seen[theirs] += 1
    seen["left out" if language.left_out else "exact"] += 1


@pytest.mark.parametrize(
    ("read", "owner", "flags"),
    [
        (found_anywhere, by_javascript, ""),
        (whole_match, by_python, ""),
        (whole_match, by_python, "(?ms)"),
    ],
)
def test_assertions_mean_what_they_do_to_the_owner(read, owner, flags):
    rng, seen = random.Random(flags), Counter()
    for _ in range(REGEXES):
        source = flags + structured(rng)
        # Before 3.14, Python alone finds no `\B` in the empty text.
        texts = SHORT[1:] if r"\B" in source else SHORT
        compare(source, read(source), owner(source), texts, seen)
    assert seen["exact"] > 0.7 * REGEXES and min(seen[True], seen[False]) > 10 * REGEXES


@pytest.mark.parametrize("max_states", [600, 0], ids=["by automaton", "by exclusion"])
def test_a_repeat_stops_short_of_what_its_lookahead_forbids(max_states, monkeypatch):
    monkeypatch.setattr(elimination, "_MAX_STATES", max_states)
    rng, seen = random.Random(0), Counter()
    texts = ["".join(text) for size in range(9) for text in itertools.product("ab", repeat=size)]
    for _ in range(REGEXES // 10):
        words = ["".join(rng.choices("ab", k=rng.randint(2, 4))) for _ in range(rng.randint(1, 3))]
        count = rng.choice(["*", "+", "{1,3}", "{2,5}", "{5,}"])
        tail = rng.choice(["", "a", "[ab]b", words[0], f"{max(words, key=len)}a*"])
        source = f"b?(?:(?!{'|'.join(words)}).){count}{tail}"
        compare(source, whole_match.__wrapped__(source), by_python(source), texts, seen)
    assert not seen["left out"] and min(seen[True], seen[False]) > REGEXES


def test_whatever_javascript_takes_is_read_as_it_reads_it():
    rng, seen = random.Random(0), Counter()
    for _ in range(3 * REGEXES):
        source = rng.choice(["^{}$", "^{}$", "{}"]).format(soup(rng, JAVASCRIPT))
        try:
            owner = by_javascript(source)
        except regress.RegressError:
            continue
        language = found_anywhere(source)
        compare(source, language, owner, texts_for(rng, source, language.expression), seen)
    assert seen["exact"] > REGEXES and min(seen[True], seen[False]) > 10 * REGEXES


@pytest.mark.parametrize("flags", ["a", "ai", "ax", "ams", "u", "iu"])
def test_whatever_python_takes_is_read_as_it_reads_it(flags):
    rng, seen = random.Random(flags), Counter()
    for _ in range(REGEXES):
        source = f"(?{flags}){soup(rng, PYTHON)}"
        try:
            owner = by_python(source)
        except re.error:
            continue
        language = whole_match(source)
        compare(source, language, owner, texts_for(rng, source, language.expression), seen)
    assert seen["exact"] > REGEXES / 3 and min(seen[True], seen[False]) > REGEXES


def by_halves(source):
    """JavaScript without `u` sees UTF-16. `regress` cannot, so `re` is given the halves."""
    return lambda text: bool(
        re.search(source, "".join(map(chr, array("H", text.encode("utf-16"))[1:])))
    )


def test_pairs_of_surrogates_are_the_characters_that_they_spell():
    rng, seen = random.Random(0), Counter()
    highs = [r"\ud83d", r"\uD83C", r"[\ud800-\udbff]", r"[\ud83c\ud83e]", r"[a\ud83d]"]
    lows = [r"[\udc00-\udfff]", r"[\ude00-\ude4f]", r"(?:\ude42|\udf55b?)", r"(?:\ude42)"]
    letters = "ab🙂🍕🤖🚀𐀀"
    texts = ["".join(text) for size in range(3) for text in itertools.product(letters, repeat=size)]
    for _ in range(REGEXES // 3):
        one, other = (rng.choice(highs) + rng.choice(lows) for _ in range(2))
        source = rng.choice(
            [f"^(?:{one}|a)+$", f"^{one}{other}$", f"^(?!{one})(?:{other}|b)*$", f"a{one}"]
        )
        compare(source, found_anywhere(source), by_halves(source), texts, seen)
    assert not seen["left out"] and min(seen[True], seen[False]) > REGEXES / 3


@pytest.mark.parametrize("source", ["a**", "(a", "a)", "[a", "[b-a]", "a{2,1}", "(?", "+", "a\\"])
def test_what_both_owners_refuse_is_refused(source):
    for owner, error in ((by_javascript, regress.RegressError), (by_python, re.error)):
        with pytest.raises(error):
            owner(source)
    for read in (found_anywhere, whole_match):
        with pytest.raises(RegexError):
            read(source)
