"""Checking a text by feeding it to a grammar, for constraints that have no other judge."""

import re

from grammar_cache.artifact import Artifact
from grammar_cache.check.verdicts import Violation
from grammar_cache.engines import Engines


class GrammarValidator:
    def __init__(self, artifact: Artifact, engines: Engines) -> None:
        self._engines = engines
        self._grammar = engines.load(artifact)
        tokens = engines.vocabulary.tokens
        self._named = {
            tokens[token].decode(errors="replace"): token for token in artifact.named_tokens
        }
        names = sorted(filter(None, self._named), key=len, reverse=True)
        self._splitter = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

    def violation(self, text: str) -> Violation | None:
        vocabulary = self._engines.vocabulary
        matcher = self._grammar.matcher(vocabulary.stop_tokens)
        taken = bytearray()
        for piece in self._splitter.split(text):
            if piece in self._named and matcher.accept(self._named[piece]):
                taken += piece.encode()
                continue
            expected = len(taken) + len(piece.encode(errors="surrogatepass"))
            for token in self._engines.encode(piece):
                if not matcher.accept(token):
                    break
                taken += vocabulary.tokens[token]
            if len(taken) != expected:
                at = len(taken.decode(errors="ignore"))
                return Violation(
                    "",
                    f"the constraint does not allow {text[at : at + 20]!r} at character {at + 1}",
                )
        if not matcher.accept(vocabulary.stop_tokens[0]):
            return Violation("", "the text ends before the constraint is satisfied")
        return None
