"""Text to tokens, as the model would write it in the middle of an answer."""

from msgspec.structs import replace
from tokenizers import Tokenizer

from grammar_cache.vocabulary import Vocabulary


class Encoder:
    def __init__(self, vocabulary: Vocabulary, not_text: frozenset[int]) -> None:
        self._tokens = vocabulary.tokens
        self._not_text = not_text
        self._ids = {
            text: index for index, text in enumerate(self._tokens) if index not in not_text
        }
        self._longest = max(map(len, self._ids))
        self._tokenizer = None
        if vocabulary.tokenizer_json:
            self._tokenizer = Tokenizer.from_str(vocabulary.tokenizer_json)
            self._tokenizer.encode_special_tokens = True

    @classmethod
    def by_longest(cls, vocabulary: Vocabulary) -> "Encoder":
        """Return an encoder that takes the longest token, even markup, and loads no tokenizer."""
        return cls(replace(vocabulary, tokenizer_json=""), frozenset(vocabulary.stop_tokens))

    def encode(self, text: str) -> list[int]:
        """Return tokens that spell exactly `text`, unless the vocabulary lacks one of its bytes."""
        data = text.encode(errors="ignore")
        if self._tokenizer is not None:
            ids: list[int] = self._tokenizer.encode(data.decode(), add_special_tokens=False).ids
            # A tokenizer may normalize the text, or give up on a character.
            if self._not_text.isdisjoint(ids) and self.decode(ids) == data:
                return ids
        return self._longest_first(data)

    def decode(self, ids: list[int]) -> bytes:
        return b"".join(self._tokens[index] for index in ids if index < len(self._tokens))

    def _longest_first(self, data: bytes) -> list[int]:
        ids, start = [], 0
        while start < len(data):
            ends = range(min(len(data), start + self._longest), start, -1)
            end = next((end for end in ends if data[start:end] in self._ids), None)
            if end is None:
                break
            ids.append(self._ids[data[start:end]])
            start = end
        return ids
