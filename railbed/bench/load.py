"""Driving an OpenAI-compatible server with streamed chat completions, and timing them."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

import httpx
import numpy as np

from railbed.bench.validity import is_valid
from railbed.bench.workloads import Body


@dataclass
class Sample:
    """One request. Times are in seconds from when it was sent."""

    chunk_times: list[float] = field(default_factory=list)
    seconds: float = 0
    tokens: int = 0
    uncached_prompt_tokens: int = 0
    content: str = ""
    calls: dict[int, list[str]] = field(default_factory=dict)
    finish_reason: str | None = None
    error: str | None = None
    valid: bool | None = None

    @property
    def answer(self) -> str:
        """Return the arguments of the first tool call, or else the content."""
        return self.calls[0][1] if self.calls else self.content


@dataclass(frozen=True)
class Summary:
    requests: int
    errors: int
    answers_per_s: float
    tokens_per_s: float
    new_tokens_per_request: float
    """These are the prompt's tokens that were not cached, and the answer's."""
    first_token_ms_p50: float | None
    first_token_ms_p99: float | None
    between_tokens_ms_p50: float | None
    between_tokens_ms_p99: float | None
    valid_share: float | None
    """The share of constrained requests with a valid answer. A failed or cut one is invalid."""
    first_error: str | None


@dataclass(frozen=True)
class Target:
    url: str
    model: str | None = None
    api_key: str | None = None

    def client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=self.url.rstrip("/").removesuffix("/v1"),
            headers={"Authorization": f"Bearer {self.api_key}"} if self.api_key else {},
            timeout=600,
            limits=httpx.Limits(max_connections=None),
        )


async def run(
    target: Target,
    requests: Sequence[Body],
    concurrency: int,
    on_done: Callable[[], object] = lambda: None,
) -> tuple[Summary, list[Sample]]:
    slots = asyncio.Semaphore(concurrency)
    async with target.client() as client:
        model = (
            target.model
            or (await client.get("/v1/models")).raise_for_status().json()["data"][0]["id"]
        )

        async def one(request: Body) -> Sample:
            async with slots:
                sample = await send(client, {**request, "model": model})
            on_done()
            return sample

        began = time.perf_counter()
        samples = await asyncio.gather(*map(one, requests))
        seconds = time.perf_counter() - began
    for request, sample in zip(requests, samples, strict=True):
        calls = [(name, arguments) for name, arguments in sample.calls.values()]
        sample.valid = is_valid(request, sample.content, calls)
        if sample.valid and (sample.error or sample.finish_reason == "length"):
            sample.valid = False
    return summarize(samples, seconds), samples


async def send(client: httpx.AsyncClient, request: Body) -> Sample:
    body = {**request, "stream": True, "stream_options": {"include_usage": True}}
    sample, began = Sample(), time.perf_counter()
    try:
        async with client.stream("POST", "/v1/chat/completions", json=body) as response:
            if not response.is_success:
                sample.error = f"{response.status_code} {(await response.aread()).decode()[:300]}"
            else:
                async for line in response.aiter_lines():
                    if line.startswith("data: {"):
                        _read_chunk(json.loads(line[6:]), sample, time.perf_counter() - began)
    except httpx.HTTPError as error:
        sample.error = repr(error)
    if sample.error is None and sample.finish_reason is None:
        sample.error = "the stream ended with no finish reason"
    sample.seconds = time.perf_counter() - began
    return sample


def _read_chunk(chunk: dict[str, Any], sample: Sample, at: float) -> None:
    if "error" in chunk:
        sample.error = json.dumps(chunk["error"])[:300]
    if usage := chunk.get("usage"):
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        sample.uncached_prompt_tokens = usage.get("prompt_tokens", 0) - cached
        sample.tokens = usage.get("completion_tokens", 0)
    for choice in chunk.get("choices", ()):
        if choice["index"] != 0:
            continue
        delta = choice["delta"]
        if any(delta.get(part) for part in ("content", "reasoning", "tool_calls")):
            sample.chunk_times.append(at)
        sample.content += delta.get("content") or ""
        for piece in delta.get("tool_calls") or ():
            call = sample.calls.setdefault(piece["index"], ["", ""])
            call[0] += piece["function"].get("name") or ""
            call[1] += piece["function"].get("arguments") or ""
        sample.finish_reason = choice.get("finish_reason") or sample.finish_reason


def summarize(samples: Sequence[Sample], seconds: float) -> Summary:
    errors = [sample.error for sample in samples if sample.error]
    firsts = [sample.chunk_times[0] for sample in samples if sample.chunk_times]
    # A chunk may hold several tokens. The wait between chunks is what a reader feels.
    gaps = [b - a for sample in samples for a, b in pairwise(sample.chunk_times)]
    judged = [sample.valid for sample in samples if sample.valid is not None]
    return Summary(
        requests=len(samples),
        errors=len(errors),
        answers_per_s=(len(samples) - len(errors)) / seconds,
        tokens_per_s=sum(sample.tokens for sample in samples) / seconds,
        new_tokens_per_request=fmean(s.uncached_prompt_tokens + s.tokens for s in samples),
        first_token_ms_p50=_percentile_ms(firsts, 50),
        first_token_ms_p99=_percentile_ms(firsts, 99),
        between_tokens_ms_p50=_percentile_ms(gaps, 50),
        between_tokens_ms_p99=_percentile_ms(gaps, 99),
        valid_share=sum(judged) / len(judged) if judged else None,
        first_error=next(iter(errors), None),
    )


def _percentile_ms(seconds: list[float], rank: float) -> float | None:
    return float(np.percentile(seconds, rank)) * 1e3 if seconds else None
