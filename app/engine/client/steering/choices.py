"""A request's choices as steered sequences, each with engine requests of its own."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from vllm.outputs import RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams

from app.attempt import Attempt, Recorder
from app.engine.client.choices import merged_choices
from app.engine.client.scoring import Job, Scorer
from app.engine.client.steering.closing import require_room
from app.engine.client.steering.context import Context
from app.engine.client.steering.runs import OverrulingInbox, Runs, Submit
from app.engine.client.steering.sequence import SteeredSequence
from app.errors import InvalidRequest
from app.handoff import Handle
from grammar_cache.artifact import Artifact
from grammar_cache.engines.encoder import Encoder
from grammar_cache.service.checker import Checker
from grammar_cache.vocabulary import Vocabulary


@dataclass(frozen=True)
class Steerer:
    vocabulary: Vocabulary
    encoder: Encoder
    checker: Checker
    scorer: Scorer
    inbox: OverrulingInbox

    def generate(
        self,
        recorder: Recorder,
        submit: Submit,
        request: tuple[Any, SamplingParams, str, Handle],
        options: dict[str, Any],
    ) -> AsyncGenerator[RequestOutput, None]:
        """Submit the request as it is where there is nothing to steer."""
        attempt, (prompt, params, _, handle) = recorder.attempt, request
        if not _needs_steering(attempt, prompt):
            return submit(*request)
        assert attempt.grammar is not None
        context = Context(
            attempt.demands,
            attempt.output_markup,
            attempt.grammar.constraint,
            Artifact.decode(attempt.grammar.artifact).checked_after,
            budget=len(handle.prefix) + params.max_tokens,
            is_stream=params.output_kind == RequestOutputKind.DELTA,
            has_logprobs=params.num_logprobs is not None,
            vocabulary=self.vocabulary,
            encoder=self.encoder,
            checker=self.checker,
        )
        job = Job(attempt.demands.caller, options.get("lora_request"), recorder.stats)
        runs = Runs(submit, partial(self._score, job), self.inbox, *request)
        return _merged(context, runs, recorder)

    async def _score(self, job: Job, prompt: Any, tokens: list[int]) -> list[float]:
        return (await self.scorer.score(job, prompt, tokens[:-1], tokens[-1:])).logprobs


def _needs_steering(attempt: Attempt, prompt: Any) -> bool:
    demands, markup, obstacle = attempt.demands, attempt.output_markup, None
    if demands.has_parsers and (markup is None or markup.vllm_reads_thinking):
        obstacle = "an answer that this server's tool or reasoning parser leaves to vLLM"
    elif prompt["type"] not in ("token", "multimodal"):
        obstacle = "a prompt of embeddings"
    if obstacle and (asked := demands.options.needing_steering):
        raise InvalidRequest(f"{asked} cannot be had with {obstacle}.")
    has_values = demands.tools or (demands.format and demands.format.kind in ("json", "choice"))
    return not obstacle and bool(has_values or demands.options.needing_steering)


async def _merged(
    context: Context, runs: Runs, recorder: Recorder
) -> AsyncGenerator[RequestOutput, None]:
    if context.demands.options.on_limit == "close":
        await require_room(context, len(runs.handle.prefix))

    async def choice(index: int) -> AsyncGenerator[RequestOutput, None]:
        sequence = SteeredSequence(context, replace(runs, index=index))
        async with aclosing(sequence.outputs()) as outputs:
            async for output, steering in outputs:
                if steering is not None:
                    recorder.record_steering(runs.request_id, index, steering)
                yield output

    choices = map(choice, range(runs.params.n))
    async with aclosing(merged_choices(choices, runs.params, runs.request_id)) as outputs:
        async for output in outputs:
            yield output
