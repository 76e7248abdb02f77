"""Submitting one request to vLLM when its caller has a slot, and reading the core's report."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import msgspec
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import SamplingParams

from app.attempt import Recorder
from app.callers.slots import Slots
from app.engine.client.sampling import explain_dead_end, restore_stop_string
from app.handoff import Handle, Report
from app.metrics import ReplicaMetrics
from grammar_cache.errors import ConstraintTooComplex, OutputInvalid
from grammar_cache.service.client import GrammarClient


@dataclass(frozen=True)
class Submitter:
    generate: Callable[..., AsyncGenerator[RequestOutput, None]]
    """This is vLLM's own."""
    params_for: Callable[[SamplingParams, Handle | None], SamplingParams]
    slots: Slots
    """Requests wait here, since vLLM's own queue is first come, first served."""
    grammars: GrammarClient
    metrics: ReplicaMetrics

    async def submit(
        self,
        recorder: Recorder,
        prompt: Any,
        params: SamplingParams,
        request_id: str,
        handle: Handle | None,
        **options: Any,
    ) -> AsyncGenerator[RequestOutput, None]:
        if handle and not recorder.attempt.demands.has_parsers:
            # Nothing on this route would take reasoning out of the text.
            options["reasoning_ended"] = True
        outputs = self.generate(prompt, self.params_for(params, handle), request_id, **options)
        asked_at, is_first = time.monotonic(), True
        async with self.slots.hold(recorder.attempt.demands.caller, params.n), aclosing(outputs):
            async for output in outputs:
                if is_first:
                    recorder.stats.record_first_output(output.metrics, asked_at)
                    is_first = False
                for sequence in output.outputs:
                    if handle and sequence.finish_reason:
                        self._take_report(recorder, sequence, params, handle.key)
                        restore_stop_string(sequence, params)
                    if sequence.finish_reason == "error":
                        raise explain_dead_end(params)
                yield output

    def _take_report(
        self, recorder: Recorder, sequence: CompletionOutput, params: SamplingParams, key: str
    ) -> None:
        # A stop string is the client's text, whatever it looks like.
        if not isinstance(sequence.stop_reason, str) or sequence.stop_reason in (params.stop or ()):
            return
        report = msgspec.json.decode(sequence.stop_reason, type=Report)
        sequence.stop_reason = report.stop_reason
        self.metrics.count_sequence(report)
        recorder.stats.record_report(report)
        demands = recorder.attempt.demands
        if report.fault is not None:
            error = report.fault.error()
            # A request's own text can make its masks slow, which is not the grammar's fault.
            if isinstance(error, ConstraintTooComplex) and not demands.quotable:
                self.grammars.quarantine(key, error)
            raise error
        must_match = demands.format is not None or demands.must_call
        if sequence.finish_reason == "stop" and must_match and not report.grammar_ended:
            raise OutputInvalid("The model stopped during its reasoning, before the answer began.")
