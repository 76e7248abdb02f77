"""Seeded grammars in GBNF and Lark, texts near their languages, and references to judge them by."""

import re
from functools import cache
from itertools import product, takewhile
from pathlib import Path

import lark

from grammar_cache.compiler import compile as compiling
from grammar_cache.constraint import read_constraint
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.matcher import empty_row, tokens_of
from grammar_cache.vocabulary import Vocabulary

END = 256
SAMPLES = {
    path.name: path.read_text() for path in sorted(Path(__file__).parent.glob("data/grammars/*"))
}


@cache
def byte_engines():
    tokens = [*(bytes([byte]) for byte in range(256)), b"<end>"]
    return Engines(Vocabulary.from_tokens(tokens, [END], [END]))


class Built:
    """One of the sources of a grammar, whether or not it would be chosen, over single bytes."""

    def __init__(self, source):
        self.source = source
        self.grammar = compiling._build(source, byte_engines())[1]

    @classmethod
    def each(cls, **structured_outputs):
        """Those that claim to have every text."""
        sources = compiling.sources(read_constraint(structured_outputs), byte_engines())
        return map(cls, takewhile(lambda source: not source.handicap_ms, sources))

    def accepts(self, text):
        matcher = self.grammar.matcher([END])
        return all(map(matcher.accept, text.encode())) and matcher.can_stop()

    def walk(self, rng, steps=40):
        """An answer that follows the masks, or None if it has not ended in time."""
        matcher, row, text = self.grammar.matcher([END]), empty_row(byte_engines().vocabulary), b""
        for _ in range(steps):
            if matcher.can_stop() and rng.random() < 0.2:
                return text.decode()
            matcher.fill_mask(row)
            allowed = tokens_of(row).tolist()
            assert allowed, f"nothing is allowed after {text}"
            marks = [byte for byte in allowed if byte < 128 and not chr(byte).isalnum()]
            byte = rng.choice(marks if marks and rng.random() < 0.5 else allowed)
            if byte == END:
                return text.decode()
            assert matcher.accept(byte)
            text += bytes([byte])
        return None


def all_texts(alphabet, longest):
    return ["".join(text) for size in range(longest + 1) for text in product(alphabet, repeat=size)]


def mistyped(text, rng):
    at = rng.randrange(len(text) + 1)
    return (
        text[:at] + rng.choice(["", "", " ", *text[:8], "1", "\n"]) + text[at + rng.randrange(2) :]
    )


GBNF_ALPHABET = "a[é\n"
# How llama.cpp's guide spells each set of texts.
_GBNF_ATOMS = [
    ('""', {""}),
    ('"a"', {"a"}),
    ('"aa"', {"aa"}),
    (r'"\xE9a"', {"éa"}),
    (r'"\u00e9"', {"é"}),
    (r'"\U00000061\n"', {"a\n"}),
    (r'"a\["', {"a["}),
    (r"[\[a]", {"[", "a"}),
    (r"[[-a]", {"[", "a"}),
    (r"[\x61-\xE9]", {"a", "é"}),
    (r"[^\n]", {"a", "[", "é"}),
    ("[^a-z]", {"[", "é", "\n"}),
    (".", set(GBNF_ALPHABET)),
]
_GBNF_REPEATS = [
    ("*", 0, 9),
    ("+", 1, 9),
    ("?", 0, 1),
    ("{2}", 2, 2),
    ("{2,}", 2, 9),
    ("{ 0, 2 }", 0, 2),
    ("{0}", 0, 0),
]
_GBNF_NAMES = ["root", "true", "2nd-rule"]


def random_gbnf(rng, longest):
    """A grammar and its texts up to a length, which are worked out from sets and not by parsing."""
    known = {name: set() for name in _GBNF_NAMES}

    def joined(firsts, seconds):
        return {a + b for a in firsts for b in seconds if len(a) + len(b) <= longest}

    def repeated(texts, low, high):
        found, power = set(), {""}
        for count in range(high + 1):
            found |= power if count >= low else set()
            power = joined(power, texts)
        return found

    def item(depth):
        kind = rng.random()
        if kind < 0.25:
            name = rng.choice(_GBNF_NAMES)
            return name, lambda: known[name]
        if kind < 0.4 and depth:
            written, texts = alternatives(depth - 1)
            return f"( # a comment )\n {written}\n)", texts
        if kind < 0.6 and depth:
            (written, texts), (sign, *bounds) = item(depth - 1), rng.choice(_GBNF_REPEATS)
            return written + sign, lambda: repeated(texts(), *bounds)
        written, texts = rng.choice(_GBNF_ATOMS)
        return written, lambda: texts

    def sequence(depth, least):
        items = [item(depth) for _ in range(rng.randint(least, 3))]

        def texts():
            found = {""}
            for _, inner in items:
                found = joined(found, inner())
            return found

        return " ".join(written for written, _ in items), texts

    def alternatives(depth):
        # A line break after `|` goes on with the rule, so the last alternative is not empty.
        options = [sequence(depth, 0) for _ in range(rng.randint(0, 2))] + [sequence(depth, 1)]
        written = rng.choice([" | ", " |\n  "]).join(written for written, _ in options)
        return written, lambda: set().union(*(texts() for _, texts in options))

    rules = {name: alternatives(2) for name in _GBNF_NAMES}
    while (grown := {name: texts() for name, (_, texts) in rules.items()}) != known:
        known.update(grown)
    return "\n".join(f"{name} ::= {written}" for name, (written, _) in rules.items()), known["root"]


LARK_ALPHABET = "ab1é. "
_LARK_TERMINALS = [
    '"a"',
    '"ab"',
    '"."',
    '"A"i',
    '"a".."b"',
    "INT",
    "WORD",
    "DECIMAL",
    "PAIR",
    "/[a-zé0-9]+/",
    "/a|ab/",
    "/[ab]{1,2}/",
    r"/\..*?\./",
    "/a+?b?/",
    "/(?!ab)[ab]+/",
    r"/(?a:a\b)/",
    "/1(?!a)/",
    "/[ab]+(?<!a)1/",
    "/É/i",
]
_LARK_PRELUDE = """
PAIR.2: "b" | "b" "1"~1..2
two{x}: x x -> twice
%import common (INT, WORD, DECIMAL, WS)
"""
_LARK_IGNORES = ["", "", "%ignore WS", '%ignore " "', "%ignore WS\n%ignore /\\.[^ ]*/"]


def random_lark(rng):
    def item(depth):
        kind = rng.random()
        if kind < 0.15:
            return rng.choice(["start", "inner"])
        if kind < 0.45 and depth:
            shape = rng.choice(["({})", "[{}]", "({})*", "({})+", "({})~1..2"])
            return shape.format(alternatives(depth - 1))
        if kind < 0.5:
            return f"two{{{rng.choice(['INT', 'WORD', 'inner'])}}}"
        return rng.choice(_LARK_TERMINALS)

    def alternatives(depth):
        counts = [rng.randint(1, 3) for _ in range(rng.randint(1, 2))]
        return " | ".join(" ".join(item(depth) for _ in range(count)) for count in counts)

    rules = (
        f"start: {alternatives(1)}\n?inner: {alternatives(1)}\n  | {rng.choice(_LARK_TERMINALS)}"
    )
    return rules + _LARK_PRELUDE + rng.choice(_LARK_IGNORES)


def lark_judge(grammar, lexer):
    parser = lark.Lark(grammar, lexer=lexer, ambiguity="forest")

    def accepts(text):
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    return accepts


def random_pattern(rng, depth=3):
    kind = rng.random()
    if not depth or kind < 0.25:
        return rng.choice(
            ["a", "b", ".", "[ab]", "ab", r"\b", "(?<!a)", "(?!b)", "$"][: 5 + 2 * depth]
        )
    one, other = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    if kind < 0.55:
        return one + other
    if kind < 0.7:
        return f"(?:{one}|{other})"
    if re.match(f"(?:{one})", "") or re.search(r"\\b|\(\?[<!]|\$", one):
        return f"(?!{one}){other}"
    return f"(?:{one}){rng.choice(['*', '+', '?', '{1,2}'])}{rng.choice(['', '?'])}"
