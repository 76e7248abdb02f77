"""xgrammar: masks are mostly computed when it compiles, and travel in the artifact."""

from collections.abc import Callable

import numpy as np
import xgrammar

from grammar_cache.engines.matcher import Parser, Row, empty_row
from grammar_cache.vocabulary import Vocabulary

# Holds the masks of rules that grammars share, such as the one for a JSON string.
_RULE_CACHE_BYTES = 96 * 1024 * 1024
_PROBED_BYTES = 32


class XgrammarEngine:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.info = xgrammar.TokenizerInfo(
            list(vocabulary.tokens),
            vocab_size=len(vocabulary.tokens),
            stop_token_ids=list(vocabulary.stop_tokens),
        )
        self._compiler = xgrammar.GrammarCompiler(
            self.info, max_threads=1, cache_limit_bytes=_RULE_CACHE_BYTES
        )
        self._probe = _ByteProbe(vocabulary)

    def compile(self, grammar: xgrammar.Grammar) -> xgrammar.CompiledGrammar:
        return self._compiler.compile_grammar(grammar)

    def build(self, source: str) -> xgrammar.CompiledGrammar:
        """From the `source` form: a parsed grammar, serialized."""
        return self.compile(xgrammar.Grammar.deserialize_json(source))

    def read(self, serialized: str) -> xgrammar.CompiledGrammar:
        """From the `compiled` form."""
        return xgrammar.CompiledGrammar.deserialize_json(serialized, self.info)

    def parsers(
        self, compiled: xgrammar.CompiledGrammar, short_forced_text: bool
    ) -> tuple[Callable[[], Parser], int]:
        probe = None if short_forced_text else self._probe
        return lambda: _Parser(compiled, probe), compiled.memory_size_bytes


class _ByteProbe:
    """Finds forced text a byte at a time, for grammars where xgrammar's search may not end soon."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        singles = {text: index for index, text in enumerate(vocabulary.tokens) if len(text) == 1}
        self._texts = list(singles)
        ids = np.array(list(singles.values()), dtype=np.int32)
        self._words, self._bits = ids >> 5, ids & 31
        # A byte with no token of its own could hide a branch.
        self._unseen = [bytes([byte]) for byte in range(0xF5) if bytes([byte]) not in singles]

    def forced_bytes(self, matcher: xgrammar.GrammarMatcher) -> bytes:
        row = empty_row(self._vocabulary)
        forced: list[bytes] = []
        while len(forced) < _PROBED_BYTES and not matcher.is_completed():
            matcher.fill_next_token_bitmask(row)
            allowed = np.flatnonzero((row[self._words] >> self._bits) & 1)
            if len(allowed) != 1 or self._allows_unseen(matcher):
                break
            if not matcher.accept_string(self._texts[allowed[0]]):
                break
            forced.append(self._texts[allowed[0]])
        matcher.rollback(len(forced))
        return b"".join(forced)

    def _allows_unseen(self, matcher: xgrammar.GrammarMatcher) -> bool:
        for byte in self._unseen:
            if matcher.accept_string(byte):
                matcher.rollback(1)
                return True
        return False


class _Parser:
    def __init__(self, compiled: xgrammar.CompiledGrammar, probe: _ByteProbe | None) -> None:
        self._matcher = xgrammar.GrammarMatcher(compiled)
        self._probe = probe

    def accept(self, token: int) -> bool:
        return self._matcher.accept_token(token)

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)

    def fill_mask(self, row: Row) -> None:
        self._matcher.fill_next_token_bitmask(row)

    def is_complete(self) -> bool:
        return self._matcher.is_completed()

    def forced_bytes(self) -> bytes:
        if self._probe:
            return self._probe.forced_bytes(self._matcher)
        try:
            return self._matcher.find_jump_forward_string().encode()
        except UnicodeDecodeError as error:
            # The text starts or ends inside a character, and the binding insists on a string.
            return bytes(error.object)
