"""Submitting one request to vLLM, and reading the core's report."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import msgspec
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import SamplingParams

from app.attempt import Recorder
from app.engine.client.choices import merged_choices, params_of_choice
from app.engine.client.sampling import explain_dead_end, restore_stop_string
from app.engine.client.turns import TurnTaker
from app.handoff import Handle, Report
from app.metrics import ReplicaMetrics
from grammar_cache.errors import ConstraintTooComplex, OutputInvalid
from grammar_cache.service.client import GrammarClient


@dataclass(frozen=True)
class Submitter:
    turns: TurnTaker
    params_for: Callable[[SamplingParams, Handle | None], SamplingParams]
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
        caller, sent = recorder.attempt.demands.caller, self.params_for(params, handle)

        def generate(own: SamplingParams, name: str) -> AsyncGenerator[RequestOutput, None]:
            return self.turns.generate(caller, recorder.stats, prompt, own, name, **options)

        if params.n == 1:
            outputs = generate(sent, request_id)
        else:
            choices = (
                generate(params_of_choice(sent, at), f"{request_id}-{at}") for at in range(params.n)
            )
            outputs = merged_choices(choices, params, request_id)
        async with aclosing(outputs):
            async for output in outputs:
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
