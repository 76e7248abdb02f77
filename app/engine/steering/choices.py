"""A request's choices as steered sequences, each with engine requests of its own."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from vllm.outputs import CompletionOutput, RequestOutput
from vllm.utils.async_utils import merge_async_iterators

from app.attempt import Recorder
from app.demands import Demands
from app.engine.steering.closing import require_room
from app.engine.steering.context import Context
from app.engine.steering.runs import Runs
from app.engine.steering.sequence import SteeredSequence
from app.errors import InvalidRequest
from app.families.markup import Turn


def needs_steering(demands: Demands, turn: Turn | None, prompt: Any) -> bool:
    obstacle = None
    if demands.has_parsers and (turn is None or turn.vllm_reads_thinking):
        obstacle = "an answer that this server's tool or reasoning parser leaves to vLLM"
    elif prompt["type"] not in ("token", "multimodal"):
        obstacle = "a prompt of embeddings"
    if obstacle and (asked := demands.options.own_steps):
        raise InvalidRequest(f"{asked} cannot be had with {obstacle}.")
    has_values = demands.tools or (demands.format and demands.format.kind in ("json", "choice"))
    return not obstacle and bool(has_values or demands.options.own_steps)


async def steered(
    context: Context, runs: Runs, recorder: Recorder
) -> AsyncGenerator[RequestOutput, None]:
    if context.demands.options.on_limit == "close":
        await require_room(context, len(runs.handle.prefix))
    n = runs.params.n
    sequences = (SteeredSequence(context, replace(runs, index=at)).outputs() for at in range(n))
    finished: list[CompletionOutput] = []
    async with aclosing(merge_async_iterators(*sequences)) as outputs:
        async for index, (output, steering) in outputs:
            if steering is not None:
                recorder.record_steering(runs.request_id, index, steering)
                finished += output.outputs
            output.request_id, output.finished = runs.request_id, len(finished) == n
            if not context.is_stream:
                output.outputs = sorted(finished, key=lambda choice: choice.index)
            if context.is_stream or output.finished:
                yield output
