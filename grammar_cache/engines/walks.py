"""Timed random walks through a grammar, to learn what its masks will cost before a request does."""

import random
import time
from typing import NamedTuple

import numpy as np

from grammar_cache.engines.matcher import Grammar, Row, empty_row, row_of
from grammar_cache.vocabulary import Vocabulary

_MAX_SECONDS = 1.0
# After this long, a walk goes on only while its steps are getting slower.
_ENOUGH_SECONDS = 0.1
_WINDOW = 16


class Timing(NamedTuple):
    sustained_ms: float
    """This is the mean step time in the slowest window. Ambiguity slows a long text."""
    worst_ms: float
    dead_end: bytes | None
    """The grammar allowed this text, which can neither continue nor stop."""


def _is_steady(times: list[float]) -> bool:
    middle = len(times) // 2
    return middle >= _WINDOW and sum(times[-_WINDOW:]) < 1.2 * sum(times[middle - _WINDOW : middle])


class Walker:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        tokens = vocabulary.tokens
        marks = [
            at for at, text in enumerate(tokens) if len(text) == 1 and text in b'",:[]{}()<>\n'
        ]
        self._marks = row_of(marks, vocabulary)

    def choose(self, row: Row, rng: random.Random, haste: float) -> int | None:
        """Pick an allowed token. With probability `haste`, pick punctuation to end free text."""
        if rng.random() < haste and np.count_nonzero(marks := row & self._marks[: len(row)]):
            row = marks
        (words,) = row.nonzero()
        if not len(words):
            return None
        word = int(words[rng.randrange(len(words))])
        bits = int(row[word])
        return 32 * word + rng.choice([bit for bit in range(32) if bits >> bit & 1])

    def time(self, grammar: Grammar, steps: int) -> Timing:
        """Time seeded walks in thread CPU time, since a worker may wait long for a core."""
        rng, row = random.Random(0), empty_row(self._vocabulary)
        deadline = time.thread_time() + _MAX_SECONDS
        times: list[float] = []
        walks: list[list[int]] = []
        dead_end = None
        while len(times) < steps and time.thread_time() < deadline and len(walks) < 8:
            # Every other walk lingers in free text. No walk stops while it can continue.
            matcher, haste = grammar.matcher(()), (0.4, 0.0)[len(walks) % 2]
            walks.append([])
            while len(walks[-1]) < steps // 2 and (started := time.thread_time()) < deadline:
                matcher.fill_mask(row)
                times.append(time.thread_time() - started)
                token = self.choose(row, rng, haste)
                started = time.thread_time()
                if token is None or not matcher.accept(token):
                    if not matcher.can_stop():
                        dead_end = b"".join(self._vocabulary.tokens[t] for t in walks[-1])
                    break
                times[-1] += time.thread_time() - started
                walks[-1].append(token)
                if started > deadline - _MAX_SECONDS + _ENOUGH_SECONDS and _is_steady(times):
                    break
        window = min(_WINDOW, len(times))
        sustained = np.convolve(times, np.ones(window) / window, mode="valid").max()
        return Timing(1000 * float(sustained), 1000 * max(times), dead_end)
