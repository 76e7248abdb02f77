"""The errors a client can see, and the record that carries one between processes."""

import traceback
from typing import ClassVar

import msgspec


class RailbedError(Exception):
    """An error with a public status and code. Its message is shown to the client."""

    status: ClassVar[int] = 500
    code: ClassVar[str] = "internal_error"
    retry_after_s: ClassVar[int | None] = None

    def details(self) -> dict[str, object]:
        """Return the fields that a client gets beside the message."""
        return {}


class InternalError(RailbedError):
    """A bug of ours, on its way to the log. It is never held against a constraint."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace

    @classmethod
    def of(cls, error: BaseException) -> "InternalError":
        """Its kind and its frames. Its message may quote a client's text, which is not logged."""
        return cls(type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


class InvalidConstraint(RailbedError):
    """Malformed, unsatisfiable, or in conflict with another field."""

    status = 400
    code = "invalid_constraint"


class ConstraintTooComplex(RailbedError):
    """Past the compile deadline, the memory cap, the mask budget, or a limit of size or depth."""

    status = 400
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
    """An error as it crosses a process boundary."""

    code: str
    message: str
    trace: str = ""

    @classmethod
    def of(cls, error: RailbedError) -> "Failure":
        return cls(error.code, str(error), error.trace if isinstance(error, InternalError) else "")

    def error(self) -> RailbedError:
        if self.code == InternalError.code:
            return InternalError(self.message, self.trace)
        kinds = {kind.code: kind for kind in RailbedError.__subclasses__()}
        return kinds.get(self.code, RailbedError)(self.message)
