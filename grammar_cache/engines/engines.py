"""The two grammar engines, set up for one vocabulary."""

from collections.abc import Callable, Collection
from functools import cached_property

import zstandard

from grammar_cache.artifact import Artifact, DamagedArtifact
from grammar_cache.engines.encoder import Encoder
from grammar_cache.engines.matcher import EngineParser, ForcedTextProbe, Grammar
from grammar_cache.engines.token_index import TokenIndex
from grammar_cache.engines.walks import Walker
from grammar_cache.vocabulary import Vocabulary


class Engines:
    """A process builds this once. It starts no thread, so the process can fork afterwards."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        # xgrammar loads torch, which those who only name this class must not pay for.
        from grammar_cache.engines.llguidance_engine import LlguidanceEngine
        from grammar_cache.engines.xgrammar_engine import XgrammarEngine

        self.vocabulary = vocabulary
        unused = (index for index, text in enumerate(vocabulary.tokens) if not text)
        self._not_text = frozenset([*unused, *vocabulary.special_tokens, *vocabulary.stop_tokens])
        self._probe = ForcedTextProbe(vocabulary)
        self.walker = Walker(vocabulary)
        self.encoder = Encoder(vocabulary, self._not_text)
        self.xgrammar = XgrammarEngine(vocabulary)
        self.llguidance = LlguidanceEngine(vocabulary, self.encoder)

    @cached_property
    def index(self) -> TokenIndex:
        return TokenIndex(self.vocabulary)

    def encode(self, text: str) -> list[int]:
        """Tokenize as the model does, but add no special token and no leading space."""
        return self.encoder.encode(text)

    def load(self, artifact: Artifact) -> Grammar:
        try:
            text = zstandard.decompress(artifact.payload).decode()
            if artifact.engine == "llguidance":
                start, size = self.llguidance.parsers(text)
            else:
                read = self.xgrammar.read if artifact.form == "compiled" else self.xgrammar.build
                start, size = self.xgrammar.parsers(read(text))
        except (zstandard.ZstdError, UnicodeDecodeError, RuntimeError) as error:
            raise DamagedArtifact(f"{artifact.engine} cannot load the artifact") from error
        return self.grammar(start, size, artifact.named_tokens, artifact.short_forced_text)

    def grammar(
        self,
        start: Callable[[], EngineParser],
        size_bytes: int,
        named_tokens: Collection[int],
        short_forced_text: bool,
    ) -> Grammar:
        """Wrap an engine's parsers as a grammar, which may produce the special tokens it names."""
        not_text = self._not_text.difference(named_tokens).union(self.vocabulary.stop_tokens)
        probe = None if short_forced_text else self._probe
        return Grammar(start, size_bytes, self.vocabulary, not_text, probe)
