"""Finding tokens by their text."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from grammar_cache.vocabulary import Vocabulary

Numbers = NDArray[np.intp]

MAX_BYTES = 32
"""The trie leaves out longer tokens."""


class TokenIndex:
    """The trie is kept in arrays, so that thousands of positions can walk it at once."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        texts = vocabulary.tokens
        self._order = sorted(range(len(texts)), key=texts.__getitem__)
        self._sorted = [texts[token] for token in self._order]
        lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        table = np.array(texts, dtype=f"S{MAX_BYTES}").view(np.uint8).reshape(-1, MAX_BYTES)
        nodes = np.zeros(len(texts), np.intp)
        edges: list[Numbers] = []
        self.size = 1
        for depth in range(MAX_BYTES):
            (longer,) = np.nonzero(lengths > depth)
            level, taken = np.unique(
                nodes[longer] * 256 + table[longer, depth], return_inverse=True
            )
            nodes[longer] = self.size + taken
            edges.append(level)
            self.size += len(level)
        self._edges = np.concatenate([*edges, [np.iinfo(np.intp).max]])
        """The edges are sorted, and the edge at index i leads to node i + 1."""
        self.nodes: Numbers = np.where(lengths > MAX_BYTES, 0, nodes)
        """This maps each token to its node, or to the root if the token is too long."""

    def step(self, nodes: Numbers, data: NDArray[np.uint8]) -> Numbers:
        """Return the node that each node reaches with its byte, or 0 if no token continues so."""
        wanted = nodes * 256 + data
        found = np.searchsorted(self._edges, wanted)
        return np.where(self._edges[found] == wanted, found + 1, 0)

    def node_of(self, text: bytes) -> int | None:
        node = np.zeros(1, np.intp)
        for byte in np.frombuffer(text, np.uint8):
            if not (node := self.step(node, byte))[0]:
                return None
        return int(node[0])

    def starting_with(self, text: bytes) -> Iterator[int]:
        for at in range(bisect_left(self._sorted, text), len(self._sorted)):
            if not self._sorted[at].startswith(text):
                return
            yield self._order[at]

    def starting(self, text: bytes) -> Iterator[int]:
        """Yield the tokens that are prefixes of `text`."""
        for end in range(1, min(len(text), MAX_BYTES) + 1):
            for at in range(bisect_left(self._sorted, text[:end]), len(self._sorted)):
                if self._sorted[at] != text[:end]:
                    break
                yield self._order[at]
