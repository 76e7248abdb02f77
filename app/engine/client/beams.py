"""Beam search under a constraint. vLLM's own drops the constraint, so it serves plain requests.

Each step of each beam is one request, whose matcher replays that beam's tokens. No grammar state
is shared or kept, so the order of beams cannot matter.
"""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from vllm.entrypoints.generate.beam_search.utils import BeamSearchSequence as Beam
from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import BeamSearchParams, SamplingParams

from app.attempt import current_recorder
from app.demands import Demands
from app.engine.client.failures import errors_recorded
from app.engine.client.generator import Generator
from app.engine.client.sampling import refuse_ignore_eos
from app.errors import EngineUnavailable
from app.handoff import Handle
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary


async def beam_search(
    generator: Generator,
    unconstrained: Callable[..., AsyncGenerator[RequestOutput, None]],
    *,
    prompt: Any,
    request_id: str,
    params: BeamSearchParams,
    **options: Any,
) -> AsyncGenerator[RequestOutput, None]:
    recorder = current_recorder.get()
    if not recorder.attempt.demands.is_constrained:
        async for output in unconstrained(prompt, request_id, params, **options):
            yield output
        return

    async def search() -> AsyncGenerator[RequestOutput, None]:
        constraint = _sole_constraint(generator, recorder.attempt.demands, prompt, params)
        async with generator.handover.handle_for(recorder, constraint) as handle:
            step = partial(generator.submitter.submit, recorder, request_id=request_id, **options)
            beams = await _Search(step, generator.steerer.vocabulary, handle, prompt, params).run()
        tokens = prompt["prompt_token_ids"]
        yield RequestOutput(request_id, prompt.get("prompt"), tokens, None, beams, finished=True)

    with errors_recorded(recorder):
        async for output in recorder.record_outputs(search(), stop=[], are_deltas=False):
            yield output


def _sole_constraint(
    generator: Generator, demands: Demands, prompt: Any, params: BeamSearchParams
) -> Constraint:
    refuse_ignore_eos(params.ignore_eos)
    if demands.tools or demands.format is None:
        raise InvalidConstraint("`use_beam_search` conflicts with `tools`.")
    if demands.has_parsers and generator.markup.reasoning_parser:
        raise InvalidConstraint(
            "`use_beam_search` with a constraint conflicts with this server's reasoning parser. "
            "Use /v1/completions."
        )
    if "prompt_token_ids" not in prompt or prompt["type"] == "embeds":
        raise InvalidConstraint("`use_beam_search` with a constraint needs a prompt of tokens.")
    return demands.format


class _Search:
    def __init__(
        self,
        step: Callable[..., AsyncGenerator[RequestOutput, None]],
        vocabulary: Vocabulary,
        handle: Handle,
        prompt: Any,
        params: BeamSearchParams,
    ) -> None:
        self._step = step
        self._vocabulary = vocabulary
        self._handle = handle
        self._params = params
        self._root = Beam(prompt, list(prompt["prompt_token_ids"]), logprobs=[])

    async def run(self) -> list[CompletionOutput]:
        width = self._params.beam_width
        live: list[Beam] = [self._root]
        finished: list[Beam] = []
        for _ in range(self._params.max_tokens):
            grown = await self._grow(live)
            ended = [beam for beam in grown if beam.finish_reason]
            finished = self._ranked([*finished, *ended])[:width]
            live = self._diverse(self._ranked(beam for beam in grown if not beam.finish_reason))
            # The usual early stop: no live beam scores above the worst of a full set.
            if not live or (
                len(finished) == width and self._score(live[0]) <= self._score(finished[-1])
            ):
                break
        return [self._output(index, beam) for index, beam in enumerate((finished + live)[:width])]

    async def _grow(self, beams: list[Beam]) -> list[Beam]:
        steps = [asyncio.ensure_future(self._next_logprobs(beam)) for beam in beams]
        try:
            choices = await asyncio.gather(*steps)
        finally:
            for step in steps:
                step.cancel()
        return [
            replace(
                beam,
                tokens=[*beam.tokens, token],
                logprobs=[*beam.logprobs, allowed],
                cum_logprob=beam.cum_logprob + choice.logprob,
                finish_reason="stop" if token in self._vocabulary.stop_tokens else None,
            )
            for beam, allowed in zip(beams, choices, strict=True)
            for token, choice in allowed.items()
        ]

    async def _next_logprobs(self, beam: Beam) -> dict[int, Logprob]:
        params = SamplingParams(
            logprobs=2 * self._params.beam_width,
            max_tokens=1,
            temperature=self._params.temperature,
            detokenize=False,
            watermarking=False,
        )
        prefix = [*self._handle.prefix, *self._generated(beam)]
        handle = msgspec.structs.replace(self._handle, prefix=prefix)
        outputs = self._step(beam.get_prompt(), params, handle=handle)
        async with aclosing(outputs):
            logprobs = [output async for output in outputs][-1].outputs[0].logprobs
        if not logprobs:
            raise EngineUnavailable("The engine aborted the search.")
        # The mask comes before the softmax, so forbidden tokens are at minus infinity.
        return {token: each for token, each in logprobs[0].items() if math.isfinite(each.logprob)}

    def _ranked(self, beams: Iterable[Beam]) -> list[Beam]:
        """Keep one beam for each text, or a narrow grammar would fill the set with its
        spellings."""
        by_text: dict[bytes, Beam] = {}
        for beam in sorted(beams, key=self._score, reverse=True):
            by_text.setdefault(self._text(beam), beam)
        return list(by_text.values())

    def _diverse(self, ranked: list[Beam]) -> list[Beam]:
        """A beam whose text is a prefix or an extension of another's gets only a spare place."""
        distinct: dict[bytes, Beam] = {}
        spare = []
        for beam in ranked:
            text = self._text(beam)
            if any(text.startswith(other) or other.startswith(text) for other in distinct):
                spare.append(beam)
            else:
                distinct[text] = beam
        return [*distinct.values(), *spare][: self._params.beam_width]

    def _score(self, beam: Beam) -> float:
        # As in vLLM, the length counts the prompt and not the end token.
        length = len(beam.tokens) - bool(beam.finish_reason)
        return float(beam.cum_logprob / max(length, 1) ** self._params.length_penalty)

    def _generated(self, beam: Beam) -> list[int]:
        return list(beam.tokens[len(self._root.tokens) :])

    def _text(self, beam: Beam) -> bytes:
        tokens = self._generated(beam)[: -1 if beam.finish_reason else None]
        return b"".join(self._vocabulary.tokens[token] for token in tokens)

    def _output(self, index: int, beam: Beam) -> CompletionOutput:
        return CompletionOutput(
            index=index,
            text=self._text(beam).decode(errors="replace"),
            token_ids=self._generated(beam),
            cumulative_logprob=beam.cum_logprob,
            logprobs=beam.logprobs,
            finish_reason=beam.finish_reason or "length",
        )
