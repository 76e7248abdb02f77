"""What the checks say about a text."""

from typing import Protocol

import msgspec


class Violation(msgspec.Struct, frozen=True):
    pointer: str
    """Where in the answer's JSON the fault lies; empty for the whole answer."""
    message: str


class SampleVerdict(msgspec.Struct, frozen=True):
    accepted: bool
    """The artifact takes the sample's tokens, and then a stop token."""
    valid: bool
    """The check on finished answers passes it."""


class Validator(Protocol):
    def violation(self, text: str) -> Violation | None:
        """The first way in which a finished answer breaks its constraint, if there is one."""
