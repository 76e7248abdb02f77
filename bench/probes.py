"""What a grammar costs its own request and others: `python -m bench.probes URL`.

Each figure is a ratio of two measurements taken alternately, on a Railbed that you have started.
"""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from statistics import median
from uuid import uuid4

import httpx

from bench.hard_constraints import (
    SLOW_TO_MASK,
    slow_to_compile,
    stuck_in_compiler,
    three_hundred_strings,
)
from railbed.bench.load import Target, send, summarize
from railbed.bench.workloads import Body, chat, requests_for

_TURNS = 3
_LONG_PROMPT_WORDS = 300
_SLOW_RUNS = 150


async def measure(target: Target) -> dict[str, float]:
    async with target.client() as client:
        figures = await _own_costs(client)
        figures[
            "warm constrained request beside two stuck compiles, over alone"
        ] = await _beside_stuck(client)
        figures["p99 between tokens while hard schemas arrive, over quiet"] = await _gaps(client)
        figures["share of the shorter wait hidden by an early prefill"] = await _hidden(client)
        for name, constraint in SLOW_TO_MASK.items():
            figures |= await _beside_slow_masks(client, name, constraint)
    return figures


async def _own_costs(client: httpx.AsyncClient) -> dict[str, float]:
    ratios, own_ms = [], []
    for request in requests_for("new-schemas", 9, seed=0):
        new, cached = [await send(client, request) for _ in range(2)]
        ratios.append(new.chunk_times[0] / cached.chunk_times[0])
        timing = (await client.post("/v1/chat/completions", json=request)).headers["server-timing"]
        own_ms.append(sum(map(float, re.findall(r"dur=([\d.]+)", timing))))
    return {
        "first token on a new schema, over a cached one": median(ratios),
        "ms of our own on a cache hit (read, key, handoff, check)": median(own_ms),
    }


async def _hidden(client: httpx.AsyncClient) -> float:
    """Time a long prompt and a slow grammar, first separately and then in one request."""

    async def first_token_s(constraint: Body, words: int) -> float:
        request = chat(f"{uuid4()} {'word ' * words}", max_tokens=1)
        sample = await send(client, request | {"structured_outputs": constraint})
        if sample.error:
            raise RuntimeError(sample.error)
        return sample.seconds

    shares = []
    for _ in range(_TURNS):
        constraint = slow_to_compile(_SLOW_RUNS)
        # A grammar's wait is its compile and its load in the engine core.
        grammar_s = await first_token_s(constraint, 0) - await first_token_s(constraint, 0)
        prompt_s = await first_token_s(constraint, _LONG_PROMPT_WORDS)
        both_s = await first_token_s(slow_to_compile(_SLOW_RUNS), _LONG_PROMPT_WORDS)
        shares.append((grammar_s + prompt_s - both_s) / min(grammar_s, prompt_s))
    return median(shares)


async def _beside_stuck(client: httpx.AsyncClient) -> float:
    (request,) = requests_for("extraction", 1, seed=0)

    async def latency() -> float:
        return median([(await send(client, request)).seconds for _ in range(3)])

    await latency()
    ratios = []
    for _ in range(_TURNS):
        alone = await latency()
        stuck = asyncio.gather(
            *(client.post("/v1/grammars", json=stuck_in_compiler()) for _ in range(2))
        )
        await asyncio.sleep(0.5)
        ratios.append(await latency() / alone)
        if stuck.done():
            raise RuntimeError("The compiles ended before the measurement did.")
        await stuck
    return median(ratios)


async def _gaps(client: httpx.AsyncClient) -> float:
    async def p99() -> float:
        samples = [await send(client, request) for request in requests_for("plain", 3, seed=0)]
        return summarize(samples, 1).between_tokens_ms_p99 or float("nan")

    ratios = []
    for _ in range(_TURNS):
        quiet = await p99()
        async with (
            _repeating(lambda: client.post("/v1/grammars", json=three_hundred_strings())),
            _repeating(lambda: client.post("/v1/grammars", json=stuck_in_compiler())),
        ):
            ratios.append(await p99() / quiet)
    return median(ratios)


async def _beside_slow_masks(
    client: httpx.AsyncClient, name: str, constraint: Body
) -> dict[str, float]:
    plain = chat("Describe a day in Rome.", max_tokens=24)
    neighbour = chat("Tell me a long story.", max_tokens=24)

    async def beside(other: Body) -> float:
        return (await asyncio.gather(send(client, plain), send(client, other)))[0].seconds

    await client.post("/v1/grammars", json=constraint)
    over_alone, over_plain = [], []
    for _ in range(_TURNS):
        hostile = await beside({**neighbour, "structured_outputs": constraint})
        over_alone.append(hostile / (await send(client, plain)).seconds)
        over_plain.append(hostile / await beside(neighbour))
    return {
        f"plain request beside {name}, over alone": median(over_alone),
        f"plain request beside {name}, over beside a plain one": median(over_plain),
    }


@asynccontextmanager
async def _repeating(call: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    is_wanted = True

    async def repeat() -> None:
        for _ in range(100):
            if is_wanted:
                await asyncio.gather(call(), asyncio.sleep(0.5))

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        is_wanted = False
        await task  # The next baseline must run with no compile beside it.


if __name__ == "__main__":
    for label, value in asyncio.run(measure(Target(sys.argv[1]))).items():
        print(f"{value:8.2f}  {label}")
