"""One sequence's tokens and text, of which the unsent end can be replaced."""

import codecs
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput

from grammar_cache.vocabulary import Vocabulary


class TokenBuffer:
    """It begins with the tokens of the caller's prefill, which count as sent."""

    def __init__(
        self, index: int, vocabulary: Vocabulary, prefill: Sequence[int], *, has_logprobs: bool
    ) -> None:
        self.text = b"".join(vocabulary.tokens[token] for token in prefill).decode()
        """It lags behind the tokens while vLLM looks for a stop string."""
        self.tokens: list[int] = []
        self.ends: list[int] = []
        """Each token ends at this character. One that ends inside a character counts it."""
        self.first = self.sent = len(prefill)
        self.inserted: list[int] = []
        """The tokens at these positions were not sampled."""
        self._index = index
        self._vocabulary = vocabulary
        self._logprobs: list[Any] | None = [None] * len(prefill) if has_logprobs else None
        self._sent_logprob = 0.0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._decoded = 0
        self._can_cut: list[bool] = []
        self._add_tokens(prefill)

    def add(self, output: CompletionOutput) -> None:
        self.text += output.text
        self._add_tokens(output.token_ids)
        if self._logprobs is not None:
            self._logprobs += output.logprobs or ()

    def tokens_within(self, characters: int) -> int:
        """Count the tokens that spell whole characters among the first so many."""
        count = bisect_right(self.ends, min(characters, len(self.text)))
        while count and not self._can_cut[count - 1]:
            count -= 1
        return count

    def end_of(self, count: int) -> int:
        return self.ends[count - 1] if count else 0

    def replace_after(self, count: int, tokens: list[int], logprobs: Sequence[float]) -> None:
        texts = [self._vocabulary.tokens[token] for token in tokens]
        self._decoded = self.end_of(count)
        self._decoder.reset()
        self.text = self.text[: self._decoded] + b"".join(texts).decode(errors="ignore")
        del self.tokens[count:], self.ends[count:], self._can_cut[count:]
        self._add_tokens(tokens)
        self.inserted = [at for at in self.inserted if at < count]
        self.inserted += range(count, len(self.tokens))
        if self._logprobs is not None:
            self._logprobs[count:] = (
                {token: Logprob(logprob, None, text.decode(errors="replace"))}
                for token, logprob, text in zip(tokens, logprobs, texts, strict=True)
            )

    def send(self, count: int) -> CompletionOutput:
        """Return the tokens up to `count` that have not been sent."""
        first, self.sent = self.sent, count
        text, tokens = self.text[self.end_of(first) : self.end_of(count)], self.tokens[first:count]
        if self._logprobs is None:
            return CompletionOutput(self._index, text, tokens, None, None)
        logprobs = self._logprobs[first:count]
        chosen = zip(tokens, logprobs, strict=False)
        self._sent_logprob += sum(each[token].logprob for token, each in chosen)
        return CompletionOutput(self._index, text, tokens, self._sent_logprob, logprobs)

    def _add_tokens(self, tokens: Sequence[int]) -> None:
        for token in tokens:
            if not (is_stop := token in self._vocabulary.stop_tokens):
                self._decoded += len(self._decoder.decode(self._vocabulary.tokens[token]))
            is_split = bool(self._decoder.getstate()[0])
            self.tokens.append(token)
            self.ends.append(self._decoded + is_split)
            self._can_cut.append(not (is_split or is_stop))
