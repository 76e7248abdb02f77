"""xgrammar: masks are mostly computed when it compiles, and travel in the artifact."""

from collections.abc import Callable

import xgrammar

from grammar_cache.engines.matcher import EngineParser, Row
from grammar_cache.engines.stack import on_deep_stack
from grammar_cache.vocabulary import Vocabulary


class XgrammarEngine:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.info = xgrammar.TokenizerInfo(
            list(vocabulary.tokens),
            vocab_size=len(vocabulary.tokens),
            stop_token_ids=list(vocabulary.stop_tokens),
        )
        # Its cache stays off. With it on, a grammar is printed and parsed again, which turns "öb"
        # into U+0F6B, and masks reused from another grammar can lack tokens.
        self._compiler = xgrammar.GrammarCompiler(self.info, max_threads=1, cache_enabled=False)

    def compile(self, grammar: xgrammar.Grammar) -> xgrammar.CompiledGrammar:
        return self._compiler.compile_grammar(grammar)

    def build(self, source: str) -> xgrammar.CompiledGrammar:
        """Compile an artifact's `source` form, which is a parsed grammar, serialized."""
        return on_deep_stack(lambda: self.compile(xgrammar.Grammar.deserialize_json(source)))

    def read(self, serialized: str) -> xgrammar.CompiledGrammar:
        """Load an artifact's `compiled` form."""
        return xgrammar.CompiledGrammar.deserialize_json(serialized, self.info)

    def parsers(self, compiled: xgrammar.CompiledGrammar) -> tuple[Callable[[], EngineParser], int]:
        return lambda: _Parser(compiled), compiled.memory_size_bytes


class _Parser:
    def __init__(self, compiled: xgrammar.CompiledGrammar) -> None:
        self._matcher = xgrammar.GrammarMatcher(compiled)

    def accept(self, token: int) -> bool:
        return self._matcher.accept_token(token)

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)

    def fill_mask(self, row: Row) -> None:
        self._matcher.fill_next_token_bitmask(row)

    def is_complete(self) -> bool:
        return self._matcher.is_completed()

    def forced_bytes(self) -> bytes:
        try:
            return self._matcher.find_jump_forward_string().encode()
        except UnicodeDecodeError as error:
            # The text starts or ends inside a character, and the binding insists on a string.
            return bytes(error.object)
