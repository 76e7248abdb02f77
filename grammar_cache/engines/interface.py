"""What generation sees of a grammar, whichever engine holds it."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Matcher(Protocol):
    """The parsing state of one sequence.

    Any method raises `ConstraintTooComplex` once the engine has hit one of its limits.
    """

    def accept(self, token: int) -> bool:
        """Advance by one token. False leaves the state as it was."""

    def rollback(self, count: int) -> None:
        """Undo the last `count` accepted tokens, a stop token included."""

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        """Set the bit of each allowed token, and clear the others.

        After the end, the stop tokens stay allowed, so that a row is never empty. Raises
        `InvalidConstraint` if the only way on is through text that is also a stop token.
        """

    def can_stop(self) -> bool:
        """Whether the text so far is a whole answer."""

    def is_terminated(self) -> bool:
        """Whether a stop token was accepted."""

    def forced_bytes(self) -> bytes:
        """Text that must come next, or a prefix of it. It may end inside a character."""


class Grammar(Protocol):
    """A loaded artifact: immutable, and shared by every sequence that uses it."""

    @property
    def size_bytes(self) -> int:
        """An estimate of the memory it holds."""

    def matcher(self, stop_tokens: Collection[int]) -> Matcher:
        """A fresh matcher. The stop tokens are allowed where an answer is whole, never as text."""
