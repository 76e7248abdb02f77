"""The interface that generation uses, whichever engine enforces the grammar."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Matcher(Protocol):
    """A matcher is the parsing state of one sequence.

    Any method raises `ConstraintTooComplex` once the engine has hit one of its limits.
    """

    def accept(self, token: int) -> bool:
        """Advance by one token, or return False and leave the state as it was."""

    def rollback(self, count: int) -> None:
        """Undo the last `count` accepted tokens, a stop token included."""

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        """Set the bit of each allowed token, and clear the others.

        After the end, the stop tokens stay allowed, so that a row is never empty. Raise
        `InvalidConstraint` if the only continuation is text that is also a stop token.
        """

    def can_stop(self) -> bool:
        """Return whether the text so far is a complete answer."""

    def is_terminated(self) -> bool:
        """Return whether a stop token was accepted."""

    def forced_bytes(self) -> bytes:
        """Return the text that must come next, or a prefix of it. It may end inside a character."""


class Grammar(Protocol):
    """A grammar is a loaded artifact. It is immutable, and all its sequences share it."""

    @property
    def size_bytes(self) -> int:
        """Return an estimate of the memory in use."""

    def matcher(self, stop_tokens: Collection[int]) -> Matcher:
        """Return a new matcher, which allows the stop tokens only after a complete answer."""
