"""The final check on grammars, against the `lark` package and the engines."""

import itertools
import random

import lark
import pytest

from grammar_cache.errors import InvalidConstraint

TEXTS = ["".join(text) for size in range(5) for text in itertools.product("ab ", repeat=size)]


def random_rules(rng, atoms):
    """Recursive on either side, ambiguous and nullable, in syntax that GBNF and Lark share."""

    def expression(depth):
        if not depth or rng.random() < 0.25:
            return rng.choice([*atoms, *atoms, "x", "y"])
        one, other = expression(depth - 1), expression(depth - 1)
        return rng.choice([f"{one} {other}", f"({one} | {other})", f"({one}){rng.choice('*+?')}"])

    return {name: f"{expression(2)} | {expression(1)}" for name in "xy"}


def parsed_by_lark(grammar):
    parser = lark.Lark(grammar, lexer="dynamic_complete", ambiguity="forest")

    def parses(text):
        try:
            return parser.parse(text) is not None
        except lark.LarkError:
            return False

    return list(filter(parses, TEXTS))


def as_lark(rules):
    return "start: x\n" + "".join(f"{name}: {body}\n" for name, body in rules.items())


def test_gbnf_agrees_with_larks_earley_parser(passing):
    rng = random.Random(0)
    for rules in (random_rules(rng, ['"a"', '"b"', '"ab"']) for _ in range(15)):
        gbnf = "root ::= x\n" + "".join(f"{name} ::= {body}\n" for name, body in rules.items())
        assert passing(TEXTS, grammar=gbnf) == parsed_by_lark(as_lark(rules)), gbnf


def test_lark_agrees_with_the_lark_package(passing):
    rng = random.Random(1)
    atoms = ['"a"', '"B"i', "/a+/", "/a.*?b/", "/b(?!a)/", "T", '"a".."b"', '("b" ~ 1..2)']
    for _ in range(15):
        grammar = as_lark(random_rules(rng, atoms)) + 'T: "b" /.+?/ ["b"]\n'
        grammar += rng.choice(["", '%ignore " "'])
        assert passing(TEXTS, grammar=grammar) == parsed_by_lark(grammar), grammar


OWNERS = {
    "escapes": (r'root ::= "d\xE9cor\[\u00e9\n" [\]\x41-C^-]', ["décor[é\n-"], ["décor[é\nD"]),
    "idioms": (
        '# ::=\nroot ::= true.+ gap # c\ntrue ::= "y"{2,}\ngap ::= | [^a-z]\n  | "(" [\\d]{ 2 }',
        ["yyé", "yy\n(12"],
        ["y.", "yy"],
    ),
    "token rules": (
        "root ::= <|im_start|> !<|im_start|>* <[1]>",
        ["<|im_start|>é a<b<|im_start|>"],
        ["<|im_start|>a<|im_start|><|im_start|>", "a"],
    ),
    "a stop token": ('root ::= "a" <|im_end|>', ["a"], ["ab"]),
    "common terminals": (
        "start: ESCAPED_STRING+ INT\n%import common (ESCAPED_STRING, INT, C_COMMENT)\n"
        "%ignore C_COMMENT",
        ['"a\\"b"/* c */""1'],
        ['"a\nb"1', '"a"b"1', '""/* */ */1'],
    ),
    "templates and priorities": (
        'start: list{W, ","} -> all\nlist{x, gap}: x (gap x)*\nW.2: /\\w+/\n%extend W: "?"',
        ["é,?"],
        ["a,"],
    ),
    "a lazy terminal that can be empty": ('start: "<" /.*?/ ">"', ["<>", "<ab>"], ["<a"]),
    "what Lark() cannot build": (
        'start: "" /(.*)/ "!" ' + " ".join(f'"{n}"?' for n in range(30)),
        ["!", "a!029"],
        ["!00"],
    ),
}
# The compiler's answers to these are checked too.
EXTENSIONS = {
    "macros": (
        'root ::= Regex("[a-c]{2}") Substring("x", "yz") a.b (= "!")\na.b ::= "1"',
        ["abxyz1", "ab1"],
        ["aby1"],
    ),
    "dispatch": (
        'root ::= TagDispatch(("<f>", n), loop_after_dispatch=false, excludes=("no"))\nn ::= [0-9]',
        ["a<f>1", "a"],
        ["<f>a", "no", "<f>1a"],
    ),
    "token macros": (
        "root ::= Token(260) ExcludeToken(260)",
        [" the cat"],
        [" the", " the the", " the cat sat"],
    ),
    "a lazy rule": ('root ::= a "!"\na[lazy] ::= [a-b]* "b"', ["aab!"], ["abb!"]),
    "inline schemas": (
        'start: "x" %json {"type": "integer", "multipleOf": 3} "0" %json {"const": [1]}',
        ["x90[1]"],
        ["x100[1]", "x90[2]"],
    ),
    "counts and names": (
        '%llguidance {}\nstart: a-b{2,} C-D{,1} # e\na-b: "a"\nC-D: /\\p{Greek}/{2}',
        ["aaa", "aaλλ"],
        ["a", "aaλ"],
    ),
    "and, not": (
        'start: A\nA: /[a-c]{1,4}/ & ~"abc" & ~/.*cc.*/ | "d"',
        ["ab", "d"],
        ["abc", "acc"],
    ),
    "a class less another": ("start: A\nA: /[a-e&&[^bc]]/ & /./", ["a", "d"], ["b"]),
    "classes": (
        "%llguidance {}\nstart: /\\w{3}\\W/",
        ["हिं!", "abcé"],
        ["ab!!", "abcd"],
    ),
    "lazy": ('start: h "1"\nh[lazy]: /[ab]*/ "b"', ["ab1"], ["abb1"]),
    "suffix": ('start: h "1"\nh[capture, suffix=END]: /[a;]*/\nEND: ";"', ["a;1"], ["a;;1", "a1"]),
    "stop": ('start: h ";" "1"\nh[stop=";"]: /[ab]*/', ["a;1"], ["a1"]),
    "substrings": (
        'start: "<" S ">"\nS: %regex {"substring_words": "to be, or"}',
        ["<be, or>", "<>"],
        ["<e>", "<to or>"],
    ),
    "a nested grammar": ('start: "a" %lark {\nstart: "}"{2}\n} "b"', ["a}}b"], ["a}b"]),
    "tokens": ("start: <|im_start|> <[3]>", ["<|im_start|><repo_name>"], ["<|im_start|>a"]),
    "parameters": (
        'start: p::0x0 "."\np::_: "" %if is_ones([0:2])\n'
        '  | "a" p::set_bit(0) %if bit_clear(0)\n'
        '  | "b" p::incr([1:3]) %if and(not(bit_set(1)), bit_count_lt(_, 2))',
        ["ab.", "ba."],
        ["a.", "aab."],
    ),
}
CASES = OWNERS | EXTENSIONS


@pytest.mark.parametrize(("grammar", "good", "bad"), CASES.values(), ids=CASES)
def test_the_syntax_of_each_dialect(passing, grammar, good, bad):
    assert passing(good + bad, grammar=grammar) == good


@pytest.mark.parametrize("name", EXTENSIONS)
def test_what_an_engine_writes_for_its_own_syntax_passes(build, name):
    compiled, rng = build(grammar=EXTENSIONS[name][0]), random.Random(0)
    answers = [text for _ in range(5) if (text := compiled.walk(rng, 40)) is not None]
    assert answers and [text for text in answers if not compiled.is_valid(text)] == []


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= [^"] root | ""',
        "root ::= root [a-z ] | [a-z]",
        'root ::= part*\npart ::= run+ " "?\nrun ::= [a-z ]+',
        'start: (WORD | item)+\nitem: WORD+\n%import common.WORD\n%ignore " "',
    ],
    ids=["right recursion", "left recursion", "ambiguous runs", "ambiguous terminals"],
)
def test_a_long_answer_gets_a_verdict_where_earley_is_quadratic(passing, grammar):
    text = "some words " * 5000
    assert passing([text, text + '"'], grammar=grammar) == [text]


@pytest.mark.parametrize("head", ["root ::= w+\nw ::= ", "start: W+\nW: "])
def test_a_long_list_of_words(passing, head):
    grammar = head + " | ".join(f'"{n} "' for n in range(2000)) + ' | "a" "b" | "c"'
    texts = ["0 17 1999 abc", "2000 ", "17", "a"]
    assert passing(texts, grammar=grammar) == texts[:1]


def test_a_violation_says_where(validator):
    check = validator(grammar='start: "ab" %json {"items": {"minimum": 1}} "c"')
    assert "'x' at character 2" in check.violation("ax").message
    assert "ends before" in check.violation("ab[1]").message
    assert check.violation("ab[1, 0]c").pointer == "/1"


@pytest.mark.parametrize(
    ("grammar", "reason"),
    [
        ("root ::= other", "'other' is not defined"),
        ('root ::= "a"\nb ::= ("a"', "line 2"),
        ('root ::= Regex("a", odd=true)', "arguments of Regex"),
        ("start: other", "'other' used but not defined"),
        ("start: A\n%import .secrets.A", "not one of Lark's own"),
        ('start: A\nA: %regex {"new": 1}', "`regex` is not understood"),
    ],
)
def test_a_grammar_that_cannot_be_read_is_refused(validator, grammar, reason):
    with pytest.raises(InvalidConstraint, match=reason):
        validator(grammar=grammar)
