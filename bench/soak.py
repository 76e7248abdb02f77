"""`python -m bench.soak`: distinct schemas, mixed generation and kills, on a server of its own.

The caches are small, so that they fill early and memory has to level off.
"""

import asyncio
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

import httpx
import psutil
import typer
from rich.progress import Progress

from bench.processes import engine_cores, titled
from bench.servers import ServerProcess, default_config, free_port, start_railbed
from railbed.bench.load import Target, send
from railbed.bench.records import Schema, closed
from railbed.bench.validity import is_valid
from railbed.bench.workloads import chat

_CACHE = "2MiB"
_AT_ONCE = 6


def main(schemas: int = 5000, generate_every: int = 50, seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as name:
        caches = {"memory_cache": _CACHE, "disk_cache": _CACHE, "cache_dir": f"{name}/cache"}
        config = default_config(replica_cache=_CACHE, compiler=caches)
        server = start_railbed(config, Path(name), free_port())
        try:
            server.wait_until_ready()
            began, soak = time.monotonic(), _Soak(server, Path(name) / "cache", Random(seed))
            asyncio.run(soak.run(schemas, generate_every))
        finally:
            server.stop()
    print(f"{time.monotonic() - began:.0f} s", dict(soak.outcomes))
    if soak.outcomes.keys() & {"invalid answer", "no reply", "unexpected"}:
        raise typer.Exit(1)


class _Soak:
    def __init__(self, server: ServerProcess, cache: Path, random: Random) -> None:
        self.outcomes: Counter[str] = Counter()
        self._server = server
        self._cache = cache
        self._random = random

    async def run(self, count: int, generate_every: int) -> None:
        numbers = iter(range(1, count + 1))

        async def drive(client: httpx.AsyncClient) -> None:
            for number in numbers:
                await self._until_served(client, self._schema(number), number % generate_every == 0)
                progress.advance(task)
                if number % (count // 10) == 0:
                    progress.print(f"{number:6} schemas, MiB: {self._memory()}")
                if number == count // 4:
                    self._kill(self._find("compiler"), "compiler")
                elif number % (count // 25) == count // 50:
                    self._kill_a_worker()

        with Progress(transient=True) as progress:
            task = progress.add_task("Soaking", total=count)
            async with Target(self._server.url).client() as client:
                await asyncio.gather(*(drive(client) for _ in range(_AT_ONCE)))

    async def _until_served(
        self, client: httpx.AsyncClient, schema: Schema, generate: bool
    ) -> None:
        for _ in range(20):
            outcome = await (self._generate if generate else self._compile)(client, schema)
            self.outcomes[outcome] += 1
            if outcome not in ("compiler_unavailable", "overloaded"):
                return
            await asyncio.sleep(2)
        self.outcomes["unexpected"] += 1

    async def _compile(self, client: httpx.AsyncClient, schema: Schema) -> str:
        try:
            response = await client.post("/v1/grammars", json={"json": schema}, timeout=120)
        except httpx.HTTPError:
            return "no reply"
        return "compiled" if response.is_success else _named(response.text)

    async def _generate(self, client: httpx.AsyncClient, schema: Schema) -> str:
        request = chat("Fill it in.", schema) | {"temperature": self._random.choice([0, 1])}
        sample, plain = await asyncio.gather(
            send(client, request), send(client, chat("Hello.", max_tokens=2))
        )
        self.outcomes["plain answer" if plain.error is None else "unexpected"] += 1
        if sample.error:
            return _named(sample.error)
        if sample.finish_reason == "length":
            return "ran out of tokens"
        return "valid answer" if is_valid(request, sample.content, []) else "invalid answer"

    def _schema(self, number: int) -> Schema:
        random = self._random
        kinds: list[Schema] = [
            {"type": "boolean"},
            {"type": "integer", "minimum": 0, "maximum": random.randint(1, 999)},
            {"enum": random.sample(["red", "green", "blue", "Zürich", "none"], 3)},
            {"type": "string", "pattern": f"^[A-F]{{{random.randint(1, 3)}}}$"},
            {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
            {"type": "string", "maxLength": random.randint(1, 8)},
        ]
        return closed(**{f"id{number}": random.choice(kinds), "value": random.choice(kinds)})

    def _find(self, deployment: str) -> psutil.Process | None:
        return next(iter(titled(self._server.descendants(), f"railbed:{deployment}")), None)

    def _kill_a_worker(self) -> None:
        with suppress(psutil.Error):
            compiler = self._find("compiler")
            workers = [w for t in (compiler.children() if compiler else ()) for w in t.children()]
            self._kill(self._random.choice(workers) if workers else None, "worker")

    def _kill(self, process: psutil.Process | None, name: str) -> None:
        if process is not None:
            process.kill()
            self.outcomes[f"killed {name}"] += 1

    def _memory(self) -> dict[str, float]:
        sizes = {}
        with suppress(psutil.Error, OSError):
            replica = self._find("replica")
            engine = next(iter(engine_cores(replica)), None) if replica else None
            parts = {"replica": replica, "engine": engine, "compiler": self._find("compiler")}
            for name, process in parts.items():
                if process:
                    sizes[name] = process.memory_info().rss - process.memory_info().shared
            sizes["disk"] = sum(path.stat().st_size for path in self._cache.iterdir())
        return {name: round(size / 2**20, 1) for name, size in sizes.items()}


def _named(error: str) -> str:
    """Name the error, if it is one that a kill or a burst may cause."""
    if "crashed its worker" in error:
        return "lost with its worker"
    return next((c for c in ("compiler_unavailable", "overloaded") if c in error), "unexpected")


if __name__ == "__main__":
    typer.run(main)
