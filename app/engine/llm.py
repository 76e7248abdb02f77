"""vLLM's engine client, taught to fetch a grammar first. Every route that generates passes here."""

import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from typing import Any

import msgspec
from vllm.entrypoints.serve.exception_handling.error_response import create_error_response
from vllm.exceptions import GenerationError, GracefulHTTPError, VLLMClientError
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError, EngineGenerateError

from app.engine.handoff import Handle, Report, shared
from app.engine.sampling import (
    constraint_of,
    explain_dead_end,
    for_engine,
    refuse_ignore_eos,
    restore_stop_string,
)
from app.errors import EngineUnavailable, InvalidRequest
from app.exchange import Ending, Exchange, current_exchange
from app.metrics import ReplicaMetrics
from grammar_cache.artifact import Artifact
from grammar_cache.constraint import Constraint
from grammar_cache.errors import ConstraintTooComplex, OutputInvalid, Overloaded, RailbedError
from grammar_cache.service.client import GrammarClient

_ENGINE_STOPPED = "The engine has stopped, and is being replaced."


class ConstrainedLLM(AsyncLLM):
    def attach(
        self, grammars: GrammarClient, metrics: ReplicaMetrics, *, has_our_drafts: bool
    ) -> None:
        self.grammars = grammars
        self.has_our_drafts = has_our_drafts
        self._metrics = metrics

    def require_running(self) -> None:
        """vLLM's routes would answer 500, which tells a client not to retry."""
        if self.errored:
            raise EngineUnavailable(_ENGINE_STOPPED)

    async def generate(
        self, prompt: Any, sampling_params: SamplingParams, request_id: str, **options: Any
    ) -> AsyncGenerator[RequestOutput, None]:
        exchange = current_exchange.get()
        with errors_recorded(exchange):
            began = time.perf_counter()
            constraint = constraint_of(sampling_params, exchange)
            handle = None
            async with AsyncExitStack() as stack:
                if constraint is not None:
                    refuse_ignore_eos(sampling_params.ignore_eos)
                    handle = await self.hand_over(constraint, stack, began)
                outputs = self.run(prompt, sampling_params, request_id, handle, **options)
                exchange.generations.append(outputs)
                texts: dict[int, str] = defaultdict(str)
                async for output in await stack.enter_async_context(aclosing(outputs)):
                    if exchange.error:
                        raise exchange.error
                    exchange.started = True
                    _record_endings(output, sampling_params, texts, exchange)
                    yield output

    async def hand_over(
        self, constraint: Constraint, stack: AsyncExitStack, began: float
    ) -> Handle:
        """Get the artifact and put it where the engine core can read it until `stack` closes."""
        exchange = current_exchange.get()
        grammar = await self.grammars.resolve(constraint)
        self._metrics.lookups.inc(tags={"tier": grammar.tier})
        artifact = Artifact.decode(grammar.artifact)
        path = stack.enter_context(shared(grammar.artifact))
        exchange.grammar = grammar
        exchange.timings_ms["grammar"] = (time.perf_counter() - began) * 1e3
        slow_to_load = artifact.engine == "xgrammar" and artifact.form == "source"
        return Handle(grammar.key, path, slow_to_load, exchange.wants_token_ids)

    async def run(
        self,
        prompt: Any,
        params: SamplingParams,
        request_id: str,
        handle: Handle | None,
        **options: Any,
    ) -> AsyncGenerator[RequestOutput, None]:
        """vLLM's own `generate`, under the grammar that `handle` names."""
        exchange = current_exchange.get()
        if handle and not exchange.has_parsers:
            # Nothing on this route would take reasoning out of the text.
            options["reasoning_ended"] = True
        engine_params = for_engine(params, handle, has_our_drafts=self.has_our_drafts)
        outputs = super().generate(prompt, engine_params, request_id, **options)
        async with aclosing(outputs):
            async for output in outputs:
                for sequence in output.outputs:
                    if handle and sequence.finish_reason:
                        self._take_report(sequence, params, handle.key, exchange)
                        restore_stop_string(sequence, params)
                    if sequence.finish_reason == "error":
                        raise explain_dead_end(params)
                yield output

    def _take_report(
        self, sequence: CompletionOutput, params: SamplingParams, key: str, exchange: Exchange
    ) -> None:
        # A stop string is the client's text, whatever it looks like.
        if not isinstance(sequence.stop_reason, str) or sequence.stop_reason in (params.stop or ()):
            return
        report = msgspec.json.decode(sequence.stop_reason, type=Report)
        sequence.stop_reason = report.stop_reason
        self._metrics.count_sequence(report)
        if report.fault is not None:
            error = report.fault.error()
            if isinstance(error, ConstraintTooComplex):
                self.grammars.quarantine(key, error)
            raise error
        must_match = exchange.format is not None or exchange.must_call
        if sequence.finish_reason == "stop" and must_match and not report.grammar_ended:
            raise OutputInvalid("The model stopped during its reasoning, before the answer began.")


def _record_endings(
    output: RequestOutput, params: SamplingParams, texts: dict[int, str], exchange: Exchange
) -> None:
    for sequence in output.outputs:
        before = texts[sequence.index] if params.output_kind == RequestOutputKind.DELTA else ""
        text = texts[sequence.index] = before + sequence.text
        if sequence.finish_reason:
            by_stop_string = sequence.stop_reason in (params.stop or ())
            ran_out = sequence.finish_reason == "length"
            exchange.endings.append(Ending(sequence.index, text, ran_out, by_stop_string))


@contextmanager
def errors_recorded(exchange: Exchange) -> Iterator[None]:
    """Leave the error with the HTTP layer. vLLM gets a bare one, since it logs what it catches."""
    try:
        yield
    except Exception as error:
        if (ours := _translate(error)) is None:
            raise
        exchange.error = exchange.error or ours
        raise GenerationError(ours.code) from None


def _translate(error: BaseException | None) -> RailbedError | None:
    match error:
        case RailbedError():
            return error
        case EngineDeadError():
            return EngineUnavailable(_ENGINE_STOPPED)
        case GracefulHTTPError():
            return Overloaded(error.message)
        case VLLMClientError() | ValueError():
            return InvalidRequest(create_error_response(error).error.message)
        case EngineGenerateError():
            return _translate(error.__cause__)
    return None
