"""Translating vLLM's errors into ours, and carrying ours through vLLM."""

from collections.abc import Iterator
from contextlib import contextmanager

from vllm.entrypoints.serve.exception_handling.error_response import create_error_response
from vllm.exceptions import GenerationError, GracefulHTTPError, VLLMClientError
from vllm.v1.engine.exceptions import EngineDeadError, EngineGenerateError

from app.attempt import Recorder
from app.errors import EngineUnavailable, InvalidRequest, own_faults
from grammar_cache.errors import Overloaded, RailbedError

ENGINE_STOPPED = "The engine has stopped, and is being replaced."


@contextmanager
def errors_recorded(recorder: Recorder) -> Iterator[None]:
    """Leave the error with the HTTP layer. vLLM gets a bare one, since it logs what it catches."""
    try:
        with own_faults(recorder.attempt.demands.request_id):
            yield
    except Exception as error:
        if (ours := _translate(error)) is None:
            raise
        recorder.record_error(ours)
        raise GenerationError(ours.code) from None


@contextmanager
def errors_translated(request_id: str) -> Iterator[None]:
    """Raise vLLM's errors as ours, in a route of ours that calls vLLM."""
    try:
        with own_faults(request_id):
            yield
    except Exception as error:
        raise _translate(error) or error from None


def _translate(error: BaseException | None) -> RailbedError | None:
    match error:
        case RailbedError():
            return error
        case EngineDeadError():
            return EngineUnavailable(ENGINE_STOPPED)
        case GracefulHTTPError():
            return Overloaded(error.message)
        case VLLMClientError() | ValueError() | OverflowError():  # vLLM refuses input with these.
            return InvalidRequest(create_error_response(error).error.message)
        case EngineGenerateError():
            return _translate(error.__cause__)
    return None
