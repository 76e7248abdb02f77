"""The way of a prompt through the engine. Every route that generates passes here."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

from vllm.outputs import RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams

from app.attempt import Recorder, current_recorder
from app.demands import Demands
from app.engine.client.failures import errors_recorded
from app.engine.client.handover import Handover
from app.engine.client.markup import Markup
from app.engine.client.prefill import EarlyPrefills
from app.engine.client.sampling import refuse_ignore_eos
from app.engine.client.steering.choices import Steerer
from app.engine.client.steering.runs import Submit
from app.engine.client.submitter import Submitter


@dataclass(frozen=True)
class Generator:
    markup: Markup
    early_prefills: EarlyPrefills
    handover: Handover
    steerer: Steerer
    submitter: Submitter

    async def generate(
        self, prompt: Any, sampling_params: SamplingParams, request_id: str, **options: Any
    ) -> AsyncGenerator[RequestOutput, None]:
        """Take the place of `AsyncLLM.generate`."""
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
        demands = recorder.attempt.demands
        plan = self.markup.plan(demands, prompt, params)
        recorder.record_markup(plan.output_markup)
        options = options | {"reasoning_ended": plan.reasoning_ended}
        submit: Submit = partial(self.submitter.submit, recorder, **options)
        if (constraint := plan.grammar.constraint) is None:
            async with aclosing(submit(prompt, params, request_id, None)) as outputs:
                async for output in outputs:
                    yield output
            return
        refuse_ignore_eos(params.ignore_eos)
        prompt = self._with_gap(prompt, demands)
        ahead = self.early_prefills.unless_quick(
            demands.caller, prompt, params, request_id, options
        )
        with plan.grammar.in_callers_terms(), ahead as early:
            async with self.handover.handle_for(recorder, constraint) as handle:
                early.call_off()
                request = (prompt, params, request_id, handle)
                outputs = self.steerer.generate(recorder, submit, request, options)
                async with aclosing(outputs):
                    async for output in outputs:
                        early.correct_usage(output)
                        yield output

    def _with_gap(self, prompt: Any, demands: Demands) -> Any:
        """Write the space after "Assistant:" where a mask would forbid it and nothing is mended.

        A model that wants only that space ranks the other tokens badly, and writes 10 for 47.
        """
        tokens = prompt.get("prompt_token_ids")
        is_text = demands.format is not None and demands.format.kind in ("regex", "grammar")
        begins = is_text and demands.has_parsers and not (demands.prefill or demands.tools)
        if not (begins and tokens and self.markup.tokenizer.decode(tokens[-1:]).endswith(":")):
            return prompt
        return prompt | {"prompt_token_ids": [*tokens, *self.steerer.encoder.encode(" ")]}
