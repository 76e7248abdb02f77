import itertools
import random

import pytest
import xgrammar

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import is_empty, matches
from grammar_cache.compiler.regular.patterns import found_anywhere, whole_match
from grammar_cache.compiler.rules.ebnf import rule_name, to_ebnf
from grammar_cache.compiler.rules.xgrammar_regex import is_built_faithfully
from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache.support import dumps

TEXTS = ["".join(text) for size in range(5) for text in itertools.product("ab1", repeat=size)]


def random_regex(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return rng.choice(["a", "b", "ab", ".", r"\d", "[ab]", "[^a]", "^", "$", "a?", "b*"])
    one, other = random_regex(rng, depth - 1), random_regex(rng, depth - 1)
    count = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
    look = rng.choice(["(?=", "(?!"])
    return rng.choice(
        [one + other, one + other, f"({one}|{other})", f"(?:{one}){count}", f"{look}{one}){other}"]
    )


def test_xgrammar_matches_each_expression_exactly_though_its_own_regexes_may_not(engines):
    rng, unfaithful = random.Random(1), 0
    sources = ["b(?:(?:(?:ab){2,3}){0,2}){2,}", "(?:[ab]|[ab]{1,3})?", "(?:(?:a{2,}){0,2})*"]
    for source in [*sources, *(random_regex(rng) for _ in range(80))]:
        expression = whole_match(source).expression
        if rx.is_plain(expression) and expression != rx.NOTHING:
            unfaithful += not is_built_faithfully(expression)
            parsed = xgrammar.Grammar.from_ebnf(
                to_ebnf({0: [(expression,)]}), root_rule_name=rule_name(0)
            )
            matcher = xgrammar.GrammarMatcher(engines.xgrammar.compile(parsed))
            for text in TEXTS:
                matcher.reset()
                taken = matcher.accept_string(text) and matcher.is_completed()
                assert taken == matches(expression, text), (source, text)
    assert unfaithful


def test_an_intersection_with_no_member_is_seen_to_be_empty():
    starts_with_a, starts_with_b = (found_anywhere(p).expression for p in ("^a", "^b"))
    assert is_empty(rx.both(starts_with_a, starts_with_b))
    assert not is_empty(rx.both(starts_with_a, rx.complement(starts_with_b)))


@pytest.mark.parametrize(
    ("regex", "good", "bad"),
    [
        (r"((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}\d{1,3}", ["10.0.0.1"], ["256.1.1.1", "1.1.1"]),
        (r"\d+(\s*,\s*\d+)*\s*", ["1, 2 ,3 "], ["1,", ""]),
        (r"^(?i)yes|no$", ["YES", "No"], ["yes!"]),
        (r"\p{Greek}+", ["λόγος"], ["logos"]),
        (r"(?!0)\d{3}", ["100"], ["099"]),
        (r"a*", ["", "aaa"], ["b"]),
        (r"", [""], ["a"]),
        (r"[[:upper:]]\x41\u00e9\ud83d\ude00/\"", ['BAé😀/"'], ['bAé😀/"']),
        (r"\d{1,300}", ["1" * 300], ["1" * 301]),
        (r"(\w+\s?){1,450}", ["many words here"], ["two  blanks"]),
        (r"\0\012\101[\1-\7]\0123", ["\0\nA\3\n3"], ["\0\nA3\n3"]),
        ("(?xi) a \\  b [ ]  # a comment\r\n c {2}", ["A b cC"], ["abcc"]),
        (r"(?m)(?:^\d+$\n?)+", ["1\n22\n", "3"], ["1\n\n2"]),
        (r"(?u)\w+", ["né"], ["n e"]),
        (r"(?i)café", ["CAFÉ"], ["cafe"]),
        (r"[^][]+[]]", ["a]"], ["[]"]),
        (r"\b[\w.]{1,64}@[a-z]{2,63}\b", ["a.b@cd"], [".b@cd"]),
        (r".*\bcat\b.*\bdog\b.*", ["a cat, a dog."], ["cats dog", "catdog"]),
        (r"(?:(?!-)[a-z-]{1,63}(?<!-)\.)+[a-z]{2,6}", ["a-b.c.org"], ["a-.org", "a.-b.org"]),
        (r"[\w.]+(?<!\.exe)", ["a.txt", "exe"], ["a.exe"]),
        (r"(?s)<a>(?:(?!</a>).)*</a>\d{1,300}", ["<a></\n</a</a>1"], ["<a></a></a>1"]),
        (r"(?:(?!END).){2,200}END", ["ENEND", "x" * 200 + "END"], ["x" * 201 + "END", "xxENDEND"]),
        (r"(?i)(?:(?!\b(?:foo|bar|bazaar)\b).)*", ["food bars"], ["a Foo.", "bazaar"]),
        (r"(?:(?!bad|evil|worse|awful|nasty|grim).){1,99}", ["a ba d"], ["so grim", "x" * 100]),
        (r"(?:<a>(?:(?!</a>).){1,99}</a>\n?){2}", ["<a><</a><a>b</a>"], ["<a></a></a><a>b</a>"]),
        (r"\d++[\dx]", ["12x"], ["12"]),
    ],
)
def test_regexes(build, regex, good, bad):
    compiled = build(regex=regex)
    assert [text for text in good if not (compiled.accepts(text) and compiled.is_valid(text))] == []
    assert [text for text in bad if compiled.accepts(text) or compiled.is_valid(text)] == []


@pytest.mark.parametrize(
    ("regex", "reason"),
    [
        ("ab(c", r"column 3: .*`\(` is never closed"),
        ("[z-a]", "column 2: .*out of order"),
        ("*a", "column 1: .*nothing to repeat"),
        (r"a\q", "column 2: .*not an escape"),
        (r"(a)\1", "a backreference"),
        (r"(?:a|b\b)c(?<!\Abc)", "a lookbehind"),
        (r"(?:(?!END).){1,500}\d*", "past the limit of size"),
        (r"(?:.?\b.?)" * 40, "past the limit of size"),
        (r"\477", "column 1: .*octal escape is past 377"),
        ("a{99999999999}", "column 2: .*counts past 1000000"),
        ("a$b", "matches no text"),
    ],
)
def test_a_bad_regex_is_refused_with_its_reason(build, regex, reason):
    with pytest.raises(InvalidConstraint, match=reason):
        build(regex=regex)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-.]+$", "a-b.c", "a b"),
        ("^a{$", "a{", "a"),
        (r'^"\\\n$', '"\\\n', '"\\n'),
        (r"^\d{,2}$", "12", "123"),
        (r"\A[[:alpha:]]\pL\x{41}\z", "aéA", "1éA"),
        (r"(?i)^(?P<word>yes)$", "YES", "no"),
        (r"\bcat\b", "a cat.", "cats"),
        (r"^((?!\.\.).)*$", "a.b.", "a..b"),
    ],
)
def test_the_grammar_and_the_check_both_read_a_lenient_pattern(build, pattern, good, bad):
    compiled = build(json={"type": "string", "pattern": pattern})
    assert compiled.accepts(dumps(good)) and compiled.is_valid(dumps(good))
    assert not compiled.accepts(dumps(bad)) and not compiled.is_valid(dumps(bad))
