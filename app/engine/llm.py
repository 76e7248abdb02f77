"""vLLM's engine client, taught to fetch a grammar first. Every route that generates passes here."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

import msgspec
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM

from app.attempt import Attempt, Recorder, current_recorder
from app.callers.admission import Admission
from app.callers.caller import Caller
from app.callers.slots import Slots
from app.demands import Demands
from app.engine.failures import ENGINE_STOPPED, errors_recorded
from app.engine.handoff import Handle, Quotable, Report, shared
from app.engine.markup import Markup
from app.engine.prefill import EarlyPrefills
from app.engine.sampling import (
    explain_dead_end,
    for_engine,
    params_class,
    refuse_ignore_eos,
    restore_stop_string,
)
from app.engine.scoring import Job, Scorer
from app.engine.steering.choices import needs_steering, steered
from app.engine.steering.context import Context
from app.engine.steering.runs import Generate, OverrulingInbox, Runs
from app.errors import EngineUnavailable
from app.metrics import ReplicaMetrics
from grammar_cache.artifact import Artifact
from grammar_cache.constraint import Constraint
from grammar_cache.engines.encoder import Encoder
from grammar_cache.errors import ConstraintTooComplex, OutputInvalid
from grammar_cache.service.checker import Checker
from grammar_cache.service.client import GrammarClient, Resolved
from grammar_cache.service.shared_work import SharedWork

_STRING_BOUNDS = ('"maxLength":', '"pattern":')


class ConstrainedLLM(AsyncLLM):
    def attach(
        self,
        grammars: GrammarClient,
        metrics: ReplicaMetrics,
        markup: Markup,
        checker: Checker,
        admission: Admission,
        *,
        has_our_drafts: bool,
    ) -> None:
        self.markup = markup
        self.grammars = grammars
        self.has_our_drafts = has_our_drafts
        self._metrics = metrics
        self._lookups: SharedWork[Resolved] = SharedWork()
        self._params_class = params_class(self.vllm_config, has_our_drafts=has_our_drafts)
        self._admission = admission
        # Requests wait here, and not in vLLM's queue, which is first come, first served.
        self.slots = Slots(self.vllm_config.scheduler_config.max_num_seqs)
        self.scorer = Scorer(partial(AsyncLLM.generate, self), self.vllm_config, self.slots)
        self._checker = checker
        self._encoder = Encoder.by_longest(grammars.vocabulary)
        self._inbox = OverrulingInbox(self.output_processor)
        self._early_prefills = EarlyPrefills(self.vllm_config)

    def require_running(self) -> None:
        """vLLM's routes would answer 500, which tells a client not to retry."""
        if self.errored:
            raise EngineUnavailable(ENGINE_STOPPED)

    async def generate(
        self, prompt: Any, sampling_params: SamplingParams, request_id: str, **options: Any
    ) -> AsyncGenerator[RequestOutput, None]:
        recorder = current_recorder.get()
        outputs = recorder.record_outputs(
            self._generate(recorder, prompt, sampling_params, request_id, options),
            sampling_params.stop or [],
            are_deltas=sampling_params.output_kind == RequestOutputKind.DELTA,
        )
        with errors_recorded(recorder):
            async with aclosing(outputs):
                async for output in outputs:
                    yield output

    async def _generate(
        self,
        recorder: Recorder,
        prompt: Any,
        params: SamplingParams,
        request_id: str,
        options: dict[str, Any],
    ) -> AsyncGenerator[RequestOutput, None]:
        plan = self.markup.plan(recorder.attempt.demands, prompt, params)
        recorder.record_turn(plan.turn)
        options["reasoning_ended"] = plan.reasoning_ended
        run: Generate = partial(self.run, recorder, **options)
        if (constraint := plan.grammar.constraint) is None:
            async with aclosing(run(prompt, params, request_id, None)) as outputs:
                async for output in outputs:
                    yield output
            return
        refuse_ignore_eos(params.ignore_eos)
        prefill = partial(super().generate, prompt, request_id=f"{request_id}-prefill", **options)
        with (
            plan.grammar.in_callers_terms(),
            self._early_prefills.unless_quick(prompt, params, prefill) as early,
        ):
            async with self.handed_over(recorder, constraint) as handle:
                early.call_off()
                if needs_steering(recorder.attempt.demands, plan.turn, prompt):
                    context = self._context(recorder.attempt, constraint, params, handle)
                    job = Job(recorder.attempt.demands.caller, options.get("lora_request"))
                    score = partial(self._score, job)
                    runs = Runs(run, score, self._inbox, prompt, params, request_id, handle)
                    outputs = steered(context, runs, recorder)
                else:
                    outputs = run(prompt, params, request_id, handle)
                async with aclosing(outputs):
                    async for output in outputs:
                        early.correct_usage(output)
                        yield output

    async def _score(self, job: Job, prompt: Any, tokens: list[int]) -> list[float]:
        return (await self.scorer.score(job, prompt, tokens[:-1], tokens[-1:])).logprobs

    def _context(
        self, attempt: Attempt, constraint: Constraint, params: SamplingParams, handle: Handle
    ) -> Context:
        assert attempt.grammar is not None
        return Context(
            attempt.demands,
            attempt.turn,
            constraint,
            Artifact.decode(attempt.grammar.artifact).checked_after,
            budget=len(handle.prefix) + params.max_tokens,
            is_stream=params.output_kind == RequestOutputKind.DELTA,
            has_logprobs=params.num_logprobs is not None,
            vocabulary=self.grammars.vocabulary,
            encoder=self._encoder,
            checker=self._checker,
        )

    @asynccontextmanager
    async def handed_over(
        self, recorder: Recorder, constraint: Constraint
    ) -> AsyncIterator[Handle]:
        """Gets the artifact, and keeps it where the engine core can read it."""
        asked_at = time.perf_counter()
        grammar = recorder.attempt.grammar
        if grammar is None or grammar.constraint != constraint:
            # Each prompt of a batch comes here, and together they are one request.
            request = f"{id(recorder)} {hash(constraint)}"
            look_up = partial(self._look_up, constraint, recorder.attempt.demands.caller)
            grammar = await self._lookups.join(request, lambda _: look_up())
        artifact = Artifact.decode(grammar.artifact)
        slow_to_load = artifact.engine == "xgrammar" and artifact.form == "source"
        with shared(grammar.artifact) as path:
            recorder.record_grammar(grammar, asked_at)
            demands = recorder.attempt.demands
            yield Handle(
                grammar.key,
                path,
                slow_to_load,
                demands.wants_token_ids,
                prefix=self._encoder.encode(demands.prefill),
                has_bounded_strings=any(map(constraint.text.__contains__, _STRING_BOUNDS)),
                quotable=self._quotable(demands),
            )

    def _quotable(self, demands: Demands) -> Quotable | None:
        if demands.quotable is None:
            return None
        family = self.markup.family
        quotes = family.arguments.inside.string if family and demands.tools else None
        return Quotable(tuple(demands.quotable.values()), quotes[1] if quotes else None)

    async def _look_up(self, constraint: Constraint, caller: Caller) -> Resolved:
        turn = partial(self._admission.compiler_turn, caller)
        grammar = await self.grammars.resolve(constraint, turn)
        self._metrics.lookups.inc(tags={"tier": grammar.tier})
        return grammar

    async def run(
        self,
        recorder: Recorder,
        prompt: Any,
        params: SamplingParams,
        request_id: str,
        handle: Handle | None,
        **options: Any,
    ) -> AsyncGenerator[RequestOutput, None]:
        """vLLM's own `generate`, under the grammar that `handle` names."""
        if handle and not recorder.attempt.demands.has_parsers:
            # Nothing on this route would take reasoning out of the text.
            options["reasoning_ended"] = True
        engine_params = for_engine(params, handle, self._params_class, self.markup.tokenizer)
        outputs = super().generate(prompt, engine_params, request_id, **options)
        asked_at, is_first = time.monotonic(), True
        async with self.slots.hold(recorder.attempt.demands.caller, params.n), aclosing(outputs):
            async for output in outputs:
                if is_first:
                    recorder.record_first_output(output.metrics, asked_at)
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
        self._metrics.count_sequence(report)
        recorder.record_report(report)
        if report.fault is not None:
            error = report.fault.error()
            # A request's own text can make its masks slow, which is not the grammar's fault.
            if isinstance(error, ConstraintTooComplex) and not recorder.attempt.demands.quotable:
                self.grammars.quarantine(key, error)
            raise error
        demands = recorder.attempt.demands
        must_match = demands.format is not None or demands.must_call
        if sequence.finish_reason == "stop" and must_match and not report.grammar_ended:
            raise OutputInvalid("The model stopped during its reasoning, before the answer began.")
