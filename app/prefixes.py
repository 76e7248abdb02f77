"""What token sequences have in common at their start."""

from collections.abc import Sequence
from typing import NamedTuple


class Branch(NamedTuple):
    tokens: tuple[int, ...]
    fork: int
    """An earlier branch has this many of the leading tokens."""
    parent: int | None
    """This is the index of the first branch that has them, if there are any."""


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def as_tree(sequences: Sequence[Sequence[int]]) -> list[Branch]:
    """Return the distinct sequences in an order in which each follows its parent."""
    tree: list[Branch] = []
    for tokens in sorted(set(map(tuple, sequences))):
        fork = shared_length(tokens, tree[-1].tokens) if tree else 0
        parents = (at for at in reversed(range(len(tree))) if tree[at].fork < fork)
        tree.append(Branch(tokens, fork, next(parents, None)))
    return tree
