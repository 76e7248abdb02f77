"""Whether llguidance reads a caller's grammar as xgrammar does.

It cuts text into the longest terminals and never backs up, so it can lose texts that the grammar
has. Walking both over a vocabulary of single bytes shows that, at a cost of milliseconds.
"""

import random
from functools import cache

import numpy as np
import xgrammar

from grammar_cache.engines.engines import Engines
from grammar_cache.engines.matcher import empty_row
from grammar_cache.errors import ConstraintTooComplex
from grammar_cache.vocabulary import Vocabulary

_WALKS = 24
_STEPS = 48
# The engines differ on broken UTF-8, which is no part of any grammar.
_ASCII_WORDS = 128 // 32


@cache
def _byte_engines() -> Engines:
    tokens = [*(bytes([byte]) for byte in range(256)), b"<end>"]
    return Engines(Vocabulary.from_tokens(tokens, [256], [256]))


def read_alike(grammar: xgrammar.Grammar, lark: str) -> bool:
    engines, rng = _byte_engines(), random.Random(0)
    ours, theirs = empty_row(engines.vocabulary), empty_row(engines.vocabulary)
    try:
        start_ours, _ = engines.xgrammar.parsers(engines.xgrammar.compile(grammar))
        start_theirs, _ = engines.llguidance.parsers(lark)
        for _ in range(_WALKS):
            one, other = start_ours(), start_theirs()
            for _ in range(_STEPS):
                one.fill_mask(ours)
                other.fill_mask(theirs)
                is_same = np.array_equal(ours[:_ASCII_WORDS], theirs[:_ASCII_WORDS])
                if not is_same or one.is_complete() != other.is_complete():
                    return False
                byte = engines.walker.choose(ours[:_ASCII_WORDS], rng, haste=0.2)
                if byte is None:
                    break
                one.accept(byte)
                other.accept(byte)
    except (RuntimeError, ConstraintTooComplex):
        return False
    return True
