"""Whole tokens in a grammar, such as `<think>` or `<[7,10-12]>`."""

import re
from functools import lru_cache

from grammar_cache.compiler.grammars.model import Unreadable
from grammar_cache.compiler.regular.expressions import merge_ranges
from grammar_cache.compiler.rules.model import Tokens
from grammar_cache.vocabulary import Vocabulary

_NUMBERED = re.compile(r"<\[(\^?)(\d{1,9}(?:-\d{1,9})?(?:, *\d{1,9}(?:-\d{1,9})?)*)\]>")


def read_tokens(written: str, vocabulary: Vocabulary) -> Tokens:
    if written == "<[*]>":
        # A stop token is never text, so leaving one out changes nothing.
        return Tokens(((vocabulary.stop_tokens[0],) * 2,), negated=True)
    if not (numbered := _NUMBERED.fullmatch(written)):
        number = _numbers(vocabulary).get(written.encode())
        if number is None:
            raise Unreadable(f"{written:.80} is not one of this model's tokens")
        return Tokens(((number, number),))
    spans = _spans(numbered[2])
    if not all(low <= high < len(vocabulary.tokens) for low, high in spans):
        raise Unreadable(
            f"{written:.80} must rise within this model's {len(vocabulary.tokens)} tokens"
        )
    return Tokens(merge_ranges(spans), negated=bool(numbered[1]))


def tokens_named_in(texts: list[str], vocabulary: Vocabulary) -> tuple[int, ...]:
    """Return the special tokens that the texts name, and any token that they list singly by id."""
    joined = "\0".join(texts)
    lists = (numbers for negated, numbers in _NUMBERED.findall(joined) if not negated)
    spans = {span for numbers in lists for span in _spans(numbers)}
    named = {low for low, high in spans if low == high < len(vocabulary.tokens)}
    wide, encoded = [range(low, high + 1) for low, high in spans if low < high], joined.encode()
    for token in vocabulary.special_tokens:
        name = vocabulary.tokens[token]
        if (name and name in encoded) or any(token in span for span in wide):
            named.add(token)
    return tuple(sorted(named))


def _spans(numbers: str) -> list[tuple[int, int]]:
    ends = (span.split("-") for span in numbers.split(","))
    return sorted((int(span[0]), int(span[-1])) for span in ends)


@lru_cache(maxsize=1)
def _numbers(vocabulary: Vocabulary) -> dict[bytes, int]:
    return {text: at for at, text in enumerate(vocabulary.tokens) if text.startswith(b"<")}
