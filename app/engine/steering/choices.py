"""A request's choices as steered sequences, each with engine requests of its own."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.utils.async_utils import merge_async_iterators

from app.attempt import Recorder
from app.engine.handoff import Handle
from app.engine.markup import Plan
from app.engine.steering.sequence import Course, SteeredSequence
from app.engine.steering.watch import Fault
from app.errors import InvalidRequest
from grammar_cache.steering.closing import Closing
from grammar_cache.workers.messages import Close

Generate = Callable[[Any, SamplingParams, str, Handle | None], AsyncGenerator[RequestOutput, None]]


def needs_steering(recorder: Recorder, plan: Plan, prompt: Any, handle: Handle) -> bool:
    demands = recorder.attempt.demands
    obstacle = None
    if demands.has_parsers and (plan.turn is None or plan.turn.vllm_reads_thinking):
        obstacle = "an answer that this server's tool or reasoning parser leaves to vLLM"
    elif prompt["type"] not in ("token", "multimodal"):
        obstacle = "a prompt of embeddings"
    if obstacle and (asked := demands.options.own_steps):
        raise InvalidRequest(f"{asked} cannot be had with {obstacle}.")
    may_repair = demands.options.repairs > 0 and handle.has_unheld
    return not obstacle and bool(demands.options.own_steps or may_repair)


async def steered(
    course: Course,
    generate: Generate,
    recorder: Recorder,
    request: tuple[Any, SamplingParams, str, Handle],
) -> AsyncGenerator[RequestOutput, None]:
    if course.demands.options.on_limit == "close":
        await _require_room(course)
    _, params, request_id, _ = request
    sequences = (
        SteeredSequence(course, index, partial(_run, generate, request, index)).outputs()
        for index in range(params.n)
    )
    finished: list[CompletionOutput] = []
    async with aclosing(merge_async_iterators(*sequences)) as outputs:
        async for index, (output, steering) in outputs:
            if steering is not None:
                recorder.record_steering(request_id, index, steering)
                finished += output.outputs
            output.request_id, output.finished = request_id, len(finished) == params.n
            if not course.is_stream:
                output.outputs = sorted(finished, key=lambda choice: choice.index)
            if course.is_stream or output.finished:
                yield output


async def _require_room(course: Course) -> None:
    job = Close(course.constraint, "", "", [], course.budget, 0)
    closing = await course.checker.run(job, Closing)
    if closing.tokens_kept is None:
        raise InvalidRequest(
            f"The shortest valid answer needs {closing.tokens_needed or 'far more'} tokens, and "
            f"the request leaves it {course.budget}."
        )


def _run(
    generate: Generate,
    request: tuple[Any, SamplingParams, str, Handle],
    index: int,
    begun: list[int],
    fault: Fault | None,
) -> AsyncGenerator[RequestOutput, None]:
    prompt, params, request_id, handle = request
    params = params.clone()
    params.n, params.output_kind = 1, RequestOutputKind.DELTA
    params.seed = None if params.seed is None else params.seed + index  # as vLLM's own choices
    if fault is not None:
        prompt = prompt | {"prompt_token_ids": [*prompt["prompt_token_ids"], *begun]}
        params.max_tokens -= len(begun)
        params.min_tokens = max(params.min_tokens - len(begun), 0)
        params.prompt_logprobs = None
        handle = msgspec.structs.replace(
            handle, prefix=begun, avoid=fault.avoid, avoids_repeats=fault.in_set
        )
    return generate(prompt, params, f"{request_id}-{index}", handle)
