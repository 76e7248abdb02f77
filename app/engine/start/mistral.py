"""Mistral's own tokenizers, which vLLM takes by default and xgrammar cannot read."""

import re
from collections.abc import Iterable
from typing import Any

from grammar_cache.vocabulary import Vocabulary


def mistral_vocabulary(tokenizer: Any, size: int, stop_tokens: Iterable[int]) -> Vocabulary:
    pieces, special = tokenizer.tokenizer, set(tokenizer.all_special_ids)
    numbers = range(min(size, len(tokenizer)))
    if tokenizer.is_tekken:
        tokens = [
            pieces.id_to_piece(number).encode()
            if number in special
            else pieces.id_to_byte_piece(number)
            for number in numbers
        ]
    else:
        tokens = [_bytes_of(pieces.id_to_piece(number)) for number in numbers]
    unused = [b""] * (size - len(tokens))
    return Vocabulary.from_tokens(tokens + unused, special, stop_tokens)


def _bytes_of(piece: str) -> bytes:
    """SentencePiece has a mark for the space, and a name for each single byte."""
    byte = re.fullmatch("<0x(..)>", piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", " ").encode()
