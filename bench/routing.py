"""Prefix cache hits on two replicas, beside one with both their caches: `python -m bench.routing`.

It counts tokens, so it needs no quiet machine.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import Any
from uuid import uuid4

import httpx
import typer

from bench.servers import default_config, free_port, start_railbed
from railbed.bench.records import COLOURS, PRODUCTS

_BLOCKS_IN_ALL = 256  # The default config has 32 tokens in each.
_CLIENTS = 4
Counts = list[tuple[int, int]]
"""Each request's cached tokens stand beside its prompt's tokens."""


class Traffic:
    """Each method is one client's errand. The same seed gives the same text."""

    def __init__(self, client: httpx.Client, run: str = "", scatters: bool = False) -> None:
        self._client, self._run, self._scatters = client, run or uuid4().hex, scatters

    def converse(self, seed: int, turns: int = 4) -> Counts:
        messages, counts = [{"role": "system", "content": self._text(-1, 20)}], []
        for turn in range(turns):
            messages.append({"role": "user", "content": self._text(seed * turns + turn, 40)})
            counts.append(self._ask(messages=messages))
            messages.append({"role": "assistant", "content": "Noted."})
        return counts

    def follow_up(self, seed: int, turns: int = 3) -> Counts:
        counts, earlier = [], None
        for turn in range(turns):
            asked = {"input": self._text(seed * 100 + turn, 40), "previous_response_id": earlier}
            reply = self._post("/v1/responses", asked | {"max_output_tokens": 1})
            earlier, usage = reply["id"], reply["usage"]
            counts.append((usage["input_tokens_details"]["cached_tokens"], usage["input_tokens"]))
        return counts

    def extract(self, seed: int, schemas: int = 8) -> Counts:
        field = {"type": "boolean", "description": self._text(-2 - seed % schemas, 120)}
        schema = {"type": "object", "properties": {"a": field}, "required": ["a"]}
        return [self._ask(messages=self._document(seed), structured_outputs={"json": schema})]

    def call(self, seed: int, tool_sets: int = 4) -> Counts:
        function = {"name": "f", "description": self._text(-100 - seed % tool_sets, 120)}
        tools = [{"type": "function", "function": function}]
        return [self._ask(messages=self._document(seed), tools=tools)]

    def _document(self, seed: int) -> list[dict[str, str]]:
        return [{"role": "user", "content": self._text(seed, 15)}]

    def _text(self, seed: int, words: int) -> str:
        return " ".join(Random(f"{self._run} {seed}").choices([*COLOURS, *PRODUCTS], k=words))

    def _ask(self, **body: Any) -> tuple[int, int]:
        usage = self._post("/v1/chat/completions", body | {"max_tokens": 1})["usage"]
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return cached, usage["prompt_tokens"]

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        headers = {"x-session-id": uuid4().hex} if self._scatters else {}
        return self._client.post(path, json=body, headers=headers).raise_for_status().json()


def hit_rates(traffic: Traffic, errands: int) -> str:
    random = Random(0)
    kinds: list[Callable[[int], Counts]] = random.choices(
        [traffic.converse, traffic.follow_up, traffic.extract, traffic.call],
        [1, 1, 6, 3],
        k=errands,
    )
    cached, read = Counter[str](), Counter[str]()
    seeds = random.sample(range(10**6), errands)
    with ThreadPoolExecutor(_CLIENTS) as pool:
        for kind, counts in zip(kinds, pool.map(lambda k, s: k(s), kinds, seeds), strict=True):
            for name in ("all", kind.__name__):
                cached[name] += sum(hit for hit, _ in counts)
                read[name] += sum(tokens for _, tokens in counts)
    return ", ".join(f"{name} {cached[name] / read[name]:.1%}" for name in sorted(read))


@contextmanager
def _serving(replicas: int) -> Iterator[tuple[httpx.Client, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        config = default_config(
            replicas=replicas,
            compiler={"cache_dir": f"{folder}/cache", "num_cpus": 0},
            engine={"max_model_len": 2048, "num_gpu_blocks_override": _BLOCKS_IN_ALL // replicas},
            env={"VLLM_CPU_KVCACHE_SPACE": 1},
        )
        server = start_railbed(config, Path(folder), free_port())
        try:
            server.wait_until_ready()
            with httpx.Client(base_url=server.url, timeout=600) as client:
                yield client, server.log
        finally:
            server.stop()


def main(errands: int = 200) -> None:
    with _serving(1) as (client, _):
        print("one replica:", hit_rates(Traffic(client, "mixed"), errands), flush=True)
    with _serving(2) as (client, log):
        print("two, by prefix:", hit_rates(Traffic(client, "mixed"), errands), flush=True)
        print("two, at random:", hit_rates(Traffic(client, "other", True), errands), flush=True)
        before = len(log.read_text())
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(partial(Traffic(client).extract, schemas=1), range(errands)))
        lines = [line for line in log.read_text()[before:].splitlines() if '"request_id"' in line]
        served = Counter(line.partition(")")[0] for line in lines)
        print("one schema, 32 at a time, by replica:", sorted(served.values()))


if __name__ == "__main__":
    typer.run(main)
