"""The errors a client can see, and the record that carries one between processes."""

import traceback
from typing import ClassVar, Self

import msgspec


class RailbedError(Exception):
    """This error has a public status and code, and its message is shown to the client."""

    status: ClassVar[int] = 500
    code: ClassVar[str] = "internal_error"
    retry_after_s: ClassVar[int | None] = None

    def details(self) -> dict[str, object]:
        """Return the fields that a client gets beside the message."""
        return {}


class InternalError(RailbedError):
    """A bug of ours is logged, and never remembered as the constraint's fault."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace

    @classmethod
    def of(cls, error: BaseException) -> "InternalError":
        """Keep the error's type and frames. Drop its message, which may quote a client's text."""
        return cls(type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """A place locates a fault. With a pointer, the line and column count in the string there."""

    pointer: str | None = None
    line: int | None = None
    column: int | None = None

    @classmethod
    def in_text(cls, text: str, offset: int | None, pointer: str | None = None) -> Self:
        if offset is None:
            return cls(pointer)
        return cls(pointer, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))

    def describe(self, reason: str) -> str:
        parts = [self.pointer, f"line {self.line}, column {self.column}" if self.line else None]
        where = ", ".join(filter(None, parts))
        return f"{where}: {reason}" if where else reason


class ConstraintError(RailbedError):
    """A constraint is refused. The reason leaves out the place, so that the place can be
    changed."""

    status = 400

    def __init__(self, reason: str, place: Place | str | None = None) -> None:
        """A `place` that is a string is a JSON pointer."""
        self.reason = reason
        self.place = place if isinstance(place, Place) else Place(place)
        super().__init__(self.place.describe(reason))

    def details(self) -> dict[str, object]:
        return dict(msgspec.to_builtins(self.place))


class InvalidConstraint(ConstraintError):
    """The constraint is malformed or unsatisfiable, or conflicts with another field."""

    code = "invalid_constraint"


class ConstraintTooComplex(ConstraintError):
    """The constraint passes a limit on time, memory, size or depth."""

    code = "constraint_too_complex"


class RequestTooLarge(RailbedError):
    status = 413
    code = "request_too_large"


class OutputInvalid(RailbedError):
    """A finished answer failed the final check."""

    status = 422
    code = "output_invalid"

    def __init__(self, message: str, text: str = "", pointer: str | None = None) -> None:
        super().__init__(message)
        self.text = text
        self.pointer = pointer

    def details(self) -> dict[str, object]:
        return {"text": self.text, "pointer": self.pointer}


class Overloaded(RailbedError):
    status = 429
    code = "overloaded"
    retry_after_s = 1


class CompilerUnavailable(RailbedError):
    status = 503
    code = "compiler_unavailable"
    retry_after_s = 5


class Failure(msgspec.Struct, frozen=True, tag=True):
    """A failure carries an error across a process boundary."""

    code: str
    message: str
    trace: str = ""
    place: Place | None = None

    @classmethod
    def of(cls, error: RailbedError) -> "Failure":
        if isinstance(error, ConstraintError):
            return cls(error.code, error.reason, place=error.place)
        return cls(error.code, str(error), error.trace if isinstance(error, InternalError) else "")

    def error(self) -> RailbedError:
        if self.code == InternalError.code:
            return InternalError(self.message, self.trace)
        for refusal in (InvalidConstraint, ConstraintTooComplex):
            if self.code == refusal.code:
                return refusal(self.message, self.place)
        kinds = {kind.code: kind for kind in RailbedError.__subclasses__()}
        return kinds.get(self.code, RailbedError)(self.message)
