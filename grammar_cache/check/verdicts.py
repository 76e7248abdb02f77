"""What the checks say about a text."""

from typing import Protocol

import msgspec


class Violation(msgspec.Struct, frozen=True):
    pointer: str
    """The pointer locates the fault in the answer's JSON. It is empty for the whole answer."""
    message: str


class SampleVerdict(msgspec.Struct, frozen=True):
    accepted: bool
    """The compiled grammar accepts the sample's tokens, and then a stop token."""
    valid: bool
    """The final check passes the sample."""


class Validator(Protocol):
    def violation(self, text: str) -> Violation | None:
        """Return the first way in which a finished answer breaks its constraint, if any."""
