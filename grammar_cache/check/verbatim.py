"""`x-verbatim`: a string has to be a piece of one of the request's messages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_messages: ContextVar[Sequence[str] | None] = ContextVar("messages", default=None)


@contextmanager
def quoting(messages: Sequence[str] | None) -> Iterator[None]:
    """Validators are kept between requests, so none holds them. With None, any string passes."""
    token = _messages.set(messages)
    try:
        yield
    finally:
        _messages.reset(token)


def verbatim_test(is_on: object) -> Callable[[str], str | None]:
    def fault(text: str) -> str | None:
        messages = _messages.get()
        if is_on is not True or messages is None or any(text in each for each in ("", *messages)):
            return None
        return "is not in the input"

    return fault
