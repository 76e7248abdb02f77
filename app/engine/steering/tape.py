"""One sequence's tokens and text, of which the unsent end can be replaced."""

import codecs
from bisect import bisect_right
from typing import Any

from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput

from grammar_cache.vocabulary import Vocabulary


class Tape:
    def __init__(self, index: int, vocabulary: Vocabulary, *, has_logprobs: bool) -> None:
        self.text = ""
        """It lags behind the tokens while vLLM looks for a stop string."""
        self.tokens: list[int] = []
        self.ends: list[int] = []
        """Of each token, in characters. One that ends inside a character counts it."""
        self.sent = 0
        """How many of the tokens."""
        self._index = index
        self._vocabulary = vocabulary
        self._logprobs: list[Any] | None = [] if has_logprobs else None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._decoded = 0

    def add(self, output: CompletionOutput) -> None:
        self.text += output.text
        self._add_tokens(output.token_ids)
        if self._logprobs is not None:
            self._logprobs += output.logprobs or ()

    def tokens_within(self, characters: int) -> int:
        return bisect_right(self.ends, min(characters, len(self.text)))

    def end_of(self, count: int) -> int:
        return self.ends[count - 1] if count else 0

    def replace_after(self, count: int, tokens: list[int]) -> None:
        """The new tokens are the only ones that were allowed, so their logprobs are zero."""
        texts = [self._vocabulary.tokens[token] for token in tokens]
        self._decoded = self.end_of(count)
        self._decoder.reset()
        self.text = self.text[: self._decoded] + b"".join(texts).decode()
        del self.tokens[count:], self.ends[count:]
        self._add_tokens(tokens)
        if self._logprobs is not None:
            self._logprobs[count:] = (
                {token: Logprob(0.0, 1, text.decode(errors="replace"))}
                for token, text in zip(tokens, texts, strict=True)
            )

    def send(self, count: int) -> CompletionOutput:
        """The tokens up to `count` that have not been sent."""
        first, self.sent = self.sent, count
        text = self.text[self.end_of(first) : self.end_of(count)]
        logprobs = None if self._logprobs is None else self._logprobs[first:count]
        total = None
        if self._logprobs is not None:
            chosen = zip(self.tokens[:count], self._logprobs, strict=False)
            total = sum(each[token].logprob for token, each in chosen)
        return CompletionOutput(self._index, text, self.tokens[first:count], total, logprobs)

    def _add_tokens(self, tokens: list[int]) -> None:
        for token in tokens:
            if token not in self._vocabulary.stop_tokens:
                self._decoded += len(self._decoder.decode(self._vocabulary.tokens[token]))
            self.tokens.append(token)
            self.ends.append(self._decoded + bool(self._decoder.getstate()[0]))
