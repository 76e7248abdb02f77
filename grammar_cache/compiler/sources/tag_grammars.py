"""The grammars inside a structural tag, read as those in `grammar` are."""

from collections.abc import Container

from grammar_cache.compiler.grammars.fusing import fused
from grammar_cache.compiler.grammars.lexemes import safe_for_llguidance
from grammar_cache.compiler.grammars.model import (
    NO_TEXT,
    ROOT,
    Part,
    Productions,
    Schema,
    Unreadable,
    followed_by,
    names_tokens,
    shortest_lengths,
)
from grammar_cache.compiler.grammars.reading import (
    SPACED_HANDICAP_MS,
    ParsedGrammar,
    add_productions,
    language_of,
    read,
)
from grammar_cache.compiler.grammars.scannerless import scannerless
from grammar_cache.compiler.regular.expressions import EMPTY, Regular
from grammar_cache.compiler.rules.ebnf import with_exact_escapes
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.model import Many, Ref, Tokens
from grammar_cache.compiler.rules.strings import escaped
from grammar_cache.compiler.sources import from_dialect
from grammar_cache.compiler.tags.formats import Format
from grammar_cache.compiler.tags.frame import NeedsXgrammar
from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary


class TagGrammars:
    def __init__(self, vocabulary: Vocabulary, in_strings: Container[str]) -> None:
        self.in_strings = in_strings
        """The text of the formats at these pointers lies inside a JSON string."""
        self._vocabulary = vocabulary
        self._readings: dict[str, ParsedGrammar] = {}
        self.handicap_ms = 0.0
        """This becomes the handicap of llguidance's source."""

    def for_xgrammar(self, form: Format, pointer: str, values: JsonRules) -> int | None:
        """Return the grammar's rule, or None if the format is left for xgrammar to read."""
        text = form["grammar"].removeprefix("\ufeff").replace("\r\n", "\n")
        try:
            reading = read(text, f"{pointer}/grammar", self._vocabulary)
        except Unreadable as error:
            with from_dialect.instead(error, text, f"{pointer}/grammar"):
                if language_of(text) != "GBNF" or pointer in self.in_strings:
                    raise
                from_dialect.of_ebnf(text)
            form["grammar"] = with_exact_escapes(text)
            return None
        if pointer in self.in_strings:
            reading = ParsedGrammar(_escaped(reading.productions, pointer))
        self._readings[pointer] = reading
        if ROOT not in shortest_lengths(reading.productions):
            raise InvalidConstraint(NO_TEXT, f"{pointer}/grammar")
        return add_productions(fused(reading.productions, max_copied=0), values).rule

    def for_llguidance(self, pointer: str, end: Regular, values: JsonRules) -> Ref:
        """Match the grammar and then `end`, which the lexer must tell from the grammar's text.

        If `end` is empty, the answer ends with the grammar.
        """
        reading = self._readings.get(pointer)
        if not reading or names_tokens(reading.productions):
            raise NeedsXgrammar
        whole = fused(followed_by(reading.productions, end))
        exact = safe_for_llguidance(whole, is_last=end == EMPTY)
        if not (exact.spells_out_words and reading.spaced):
            return add_productions(exact.productions, values)
        self.handicap_ms = SPACED_HANDICAP_MS
        greedy = scannerless(reading.spaced, may_end_early=True)
        return add_productions(followed_by(greedy, end), values)


def _escaped(productions: Productions, pointer: str) -> Productions:
    def spelled(part: Part) -> Part:
        if isinstance(part, Schema | Tokens):
            raise InvalidConstraint(
                "the grammar has `%json` or a token, which a JSON string cannot contain",
                f"{pointer}/grammar",
            )
        return part if isinstance(part, Ref | Many) else escaped(part)

    return {
        number: [tuple(map(spelled, parts)) for parts in alternatives]
        for number, alternatives in productions.items()
    }
