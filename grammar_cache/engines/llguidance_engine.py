"""llguidance: little is computed ahead, so its artifact is the grammar's source."""

from collections.abc import Callable
from functools import partial

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from grammar_cache.engines.encoder import Encoder
from grammar_cache.engines.matcher import EngineParser, Row
from grammar_cache.engines.stack import on_deep_stack
from grammar_cache.errors import ConstraintTooComplex
from grammar_cache.vocabulary import Vocabulary

# The limits are raised, since a worker has timed the build and the server times each step.
# Verbose errors would quote the text so far.
_LIMITS = LLParserLimits(
    initial_lexer_fuel=20_000_000,
    step_lexer_fuel=1_000_000,
    max_grammar_size=2_000_000,
    max_items_in_row=10_000,
    step_max_items=400_000,
    verbose_errors=False,
)
# Otherwise a mask allows only one tokenization of forced text, where xgrammar's allows all.
_OPTIONS = '\n%llguidance {"no_forcing": true}\n'
# llguidance does not report its memory.
_BASE_BYTES = 256 * 1024
_BYTES_PER_SOURCE_BYTE = 40
_FEW_RULES = 100


class LlguidanceError(RuntimeError):
    """llguidance could not build the grammar."""


class LlguidanceEngine:
    def __init__(self, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self._tokenizer = LLTokenizer(TokenizerWrapper(_Tokens(vocabulary, encoder)))

    def parsers(self, source: str) -> tuple[Callable[[], EngineParser], int]:
        first = self._build(source)
        if first.is_error():
            raise LlguidanceError(first.get_error())
        size = _BASE_BYTES + _BYTES_PER_SOURCE_BYTE * len(source)
        return lambda: _Parser(first.deep_copy()), size

    def can_build(self, source: str) -> bool:
        return not self._build(source).is_error()

    def _build(self, source: str) -> LLMatcher:
        grammar = LLMatcher.grammar_from_lark(source + _OPTIONS)
        build = partial(LLMatcher, self._tokenizer, grammar, log_level=0, limits=_LIMITS)
        return on_deep_stack(build) if source.count("\n") > _FEW_RULES else build()


class _Tokens:
    """`TokenizerWrapper` reads the vocabulary through these attributes."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self.tokens = list(vocabulary.tokens)
        self.eos_token_id = vocabulary.stop_tokens[0]
        self.special_token_ids = list(vocabulary.stop_tokens)
        self._encoder = encoder

    def __call__(self, text: bytes) -> list[int]:
        return self._encoder.encode(text.decode())


class _Parser:
    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def accept(self, token: int) -> bool:
        # `consume_token` would leave the matcher broken for good after a wrong token.
        accepted = self._matcher.try_consume_tokens([token]) == 1
        self._raise_if_broken()
        return accepted

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)
        self._raise_if_broken()

    def fill_mask(self, row: Row) -> None:
        self._matcher.unsafe_compute_mask_ptr(row.ctypes.data, row.nbytes)
        self._raise_if_broken()

    def is_complete(self) -> bool:
        complete = self._matcher.is_accepting()
        self._raise_if_broken()
        return complete

    def forced_bytes(self) -> bytes:
        forced = self._matcher.compute_ff_bytes()
        self._raise_if_broken()
        return forced

    def _raise_if_broken(self) -> None:
        # A broken matcher allows only the stop token, which would pass for a normal end.
        if self._matcher.is_error():
            reason = self._matcher.get_error().partition("\n")[0]
            raise ConstraintTooComplex(f"the grammar passed a limit of its engine: {reason}")
