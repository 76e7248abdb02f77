"""Beam search under a constraint. vLLM's own drops the constraint, so it serves plain requests.

Each step of each beam is one request, whose matcher replays that beam's tokens. No grammar state
is shared or kept, so the order of beams cannot matter.
"""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

import msgspec
from vllm.entrypoints.generate.beam_search.utils import BeamSearchSequence as Beam
from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import BeamSearchParams, SamplingParams

from app.engine.handoff import Handle
from app.engine.llm import ConstrainedLLM, errors_recorded
from app.engine.sampling import refuse_ignore_eos
from app.errors import EngineUnavailable
from app.exchange import Ending, Exchange, current_exchange
from grammar_cache.errors import InvalidConstraint


async def beam_search(
    engine: ConstrainedLLM,
    unconstrained: Callable[..., AsyncGenerator[RequestOutput, None]],
    *,
    prompt: Any,
    request_id: str,
    params: BeamSearchParams,
    **options: Any,
) -> AsyncGenerator[RequestOutput, None]:
    exchange = current_exchange.get()
    if exchange.format is None and not exchange.tools:
        async for output in unconstrained(prompt, request_id, params, **options):
            yield output
        return
    with errors_recorded(exchange):
        _refuse_conflicts(engine, exchange, prompt, params)
        assert exchange.format is not None
        async with AsyncExitStack() as stack:
            handle = await engine.hand_over(exchange.format, stack, time.perf_counter())
            outputs = await _Search(engine, handle, prompt, request_id, params, options).run()
    exchange.started = True
    exchange.endings += [
        Ending(beam.index, beam.text, beam.finish_reason == "length", False) for beam in outputs
    ]
    yield RequestOutput(
        request_id, prompt.get("prompt"), prompt["prompt_token_ids"], None, outputs, finished=True
    )


def _refuse_conflicts(
    engine: ConstrainedLLM, exchange: Exchange, prompt: Any, params: BeamSearchParams
) -> None:
    refuse_ignore_eos(params.ignore_eos)
    if exchange.tools:
        raise InvalidConstraint("`use_beam_search` conflicts with `tools`.")
    if exchange.has_parsers and engine.vllm_config.structured_outputs_config.reasoning_parser:
        raise InvalidConstraint(
            "`use_beam_search` with a constraint conflicts with this server's reasoning parser. "
            "Use /v1/completions."
        )
    if "prompt_token_ids" not in prompt or prompt["type"] == "embeds":
        raise InvalidConstraint("`use_beam_search` with a constraint needs a prompt of tokens.")


class _Search:
    def __init__(
        self,
        engine: ConstrainedLLM,
        handle: Handle,
        prompt: Any,
        request_id: str,
        params: BeamSearchParams,
        options: dict[str, Any],
    ) -> None:
        self._engine = engine
        self._handle = handle
        self._request_id = request_id
        self._params = params
        self._options = options
        self._vocabulary = engine.grammars.vocabulary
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
        handle = msgspec.structs.replace(self._handle, prefix=self._generated(beam))
        outputs = self._engine.run(
            beam.get_prompt(), params, self._request_id, handle, **self._options
        )
        async with aclosing(outputs):
            logprobs = [output async for output in outputs][-1].outputs[0].logprobs
        if not logprobs:
            raise EngineUnavailable("The engine aborted the search.")
        # The mask comes before the softmax, so forbidden tokens are at minus infinity.
        return {token: each for token, each in logprobs[0].items() if math.isfinite(each.logprob)}

    def _ranked(self, beams: Iterable[Beam]) -> list[Beam]:
        """One beam per text: a narrow grammar would otherwise fill the set with its spellings."""
        by_text: dict[bytes, Beam] = {}
        for beam in sorted(beams, key=self._score, reverse=True):
            by_text.setdefault(self._text(beam), beam)
        return list(by_text.values())

    def _diverse(self, ranked: list[Beam]) -> list[Beam]:
        """A beam whose text only lags behind another's, or runs ahead, gets a place left over."""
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
