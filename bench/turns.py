"""How long a light caller waits beside a heavy one, and what that costs: `python -m bench.turns`.

It starts a server with 16 slots and a small KV cache. Each load runs three times: alone, beside
one-token requests under its own key, which get no turn of their own, and beside another caller's.
"""

import asyncio
import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import median
from typing import Any, NamedTuple

import httpx
import psutil
import typer
import yaml

from app.callers.keys import digest_of
from bench.processes import titled
from bench.servers import default_config, free_port, start_railbed

_CALLERS: dict[str, int | None] = {"heavy": None, "capped": 2, "light": None}
_LONGEST_S = 30
_PAUSE_S = 0.5
_ENGINE = {"num_gpu_blocks_override": 272, "enable_logging_iteration_details": True}
random = Random(0)


class Load(NamedTuple):
    requests: int = 1
    prompt_tokens: int = 20
    answer_tokens: int = 1
    n: int = 1
    key: str = "heavy"
    priority: str = "normal"


_DECISIONS = Load(requests=20, prompt_tokens=0)
LOADS = {
    "`n: 16`": Load(answer_tokens=64, n=16),
    "`n: 16`, capped at 2": Load(answer_tokens=16, n=16, key="capped"),
    "`n: 16`, at low priority": Load(answer_tokens=64, n=16, priority="low"),
    "8 prompts of 600 tokens": Load(8, 600),
    "1 prompt of 6,000 tokens": Load(1, 6000),
    "a full KV cache": Load(4, 2100, 32),
    "20 decisions of 400 questions and 255 options": _DECISIONS,
}


class Run(NamedTuple):
    seconds: float
    light: list[tuple[float, float]]
    """Each light request was sent and answered at these times."""


def request_of(load: Load) -> tuple[str, dict[str, Any]]:
    if load == _DECISIONS:
        choices = [{"value": f"o{number}"} for number in range(255)]
        questions = [
            {"type": "choice", "instructions": f"Which is {random.random()}?", "choices": choices}
            for _ in range(400)
        ]
        return "/v1/decisions", {"input": "A.", "questions": questions}
    prompt = random.choices(range(1000, 9000), k=load.prompt_tokens)
    answer = {"max_tokens": load.answer_tokens, "ignore_eos": True, "n": load.n}
    return "/v1/completions", {"prompt": prompt, **answer}


async def run(url: str, load: Load, light: Load | None) -> Run:
    async with httpx.AsyncClient(base_url=url, timeout=600) as client:

        async def send(sender: Load, path: str, body: bytes) -> None:
            headers = {"x-api-key": sender.key, "x-priority": sender.priority}
            headers["content-type"] = "application/json"
            reply = await client.post(path, content=body, headers=headers)
            if not (sender == _DECISIONS and reply.status_code == httpx.codes.TOO_MANY_REQUESTS):
                reply.raise_for_status()

        def prepared(sender: Load) -> Any:
            path, body = request_of(sender)
            return send(sender, path, json.dumps(body).encode())

        async def probe(sender: Load) -> None:
            for _ in range(1000):
                await asyncio.sleep(_PAUSE_S)
                if heavy.done():
                    return
                sent = time.time()
                await prepared(sender)
                times.append((sent, time.time()))

        times: list[tuple[float, float]] = []
        requests = [prepared(load) for _ in range(load.requests)]
        began, heavy = time.monotonic(), asyncio.gather(*requests)
        probing = asyncio.gather(*map(probe, filter(None, [light])))
        await asyncio.wait([heavy], timeout=_LONGEST_S if load == _DECISIONS else None)
        seconds = time.monotonic() - began
        heavy.cancel()
        with suppress(asyncio.CancelledError):
            await heavy
        await probing
        return Run(seconds, times)


def main(only: list[int] | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        server = start_railbed(_config(folder), folder, free_port())
        try:
            server.wait_until_ready()
            (replica,) = titled(server.descendants(), "ServeReplica:railbed:replica")
            for number, (label, load) in enumerate(LOADS.items()):
                if not only or number in only:
                    print(label, *_measure(server.url, load, folder, replica), sep="\n  ")
        finally:
            server.stop()


def _measure(url: str, load: Load, folder: Path, replica: psutil.Process) -> list[str]:
    def steps(began: float, ended: float) -> int:
        lines = (folder / "steps.log").read_text().splitlines()
        return sum(began < float(line.split()[0]) < ended for line in lines if "Iteration(" in line)

    memory, alone, found = replica.memory_info().rss, asyncio.run(run(url, load, None)), []
    grown = (replica.memory_info().rss - memory) / 2**20
    left_at = time.time()
    time.sleep(3)
    found.append(f"alone: {alone.seconds:.1f} s, {grown:+.0f} MiB in the replica")
    found.append(f"steps from 1 to 3 s after its clients had gone: {steps(left_at + 1, 1e99)}")
    others = {"another caller": Load(key="light")}
    if load != _DECISIONS:  # Those fill the caller's share of the queue.
        others["its own key"] = Load(key=load.key, priority=load.priority)
    for who, light in others.items():
        beside = asyncio.run(run(url, load, light))
        counts = [steps(*times) for times in beside.light]
        waits = [answered - sent for sent, answered in beside.light]
        found.append(
            f"{who}, {len(waits)} requests: {median(counts):.0f} steps (most {max(counts)}), "
            f"{median(waits):.2f} s (most {max(waits):.2f}); "
            f"the load takes {beside.seconds / alone.seconds:.2f} times as long"
        )
    return found


def _config(folder: Path) -> dict[str, Any]:
    keys = [
        {"name": name, "sha256": digest_of(name), "max_concurrent": most}
        for name, most in _CALLERS.items()
    ]
    (folder / "keys.yaml").write_text(yaml.safe_dump(keys))
    handler = {"class": "logging.FileHandler", "filename": str(folder / "steps.log")}
    logging = {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"timed": {"format": "%(created)f %(message)s"}},
        "handlers": {"file": handler | {"formatter": "timed"}},
        "loggers": {"vllm": {"handlers": ["file"], "level": "INFO", "propagate": False}},
    }
    (folder / "logging.json").write_text(json.dumps(logging))
    return default_config(
        keys_file="keys.yaml",
        limits={"running_requests": 16},
        compiler={"cache_dir": str(folder / "cache")},
        engine=_ENGINE | {"log_config_file": str(folder / "logging.json")},
    )


if __name__ == "__main__":
    typer.run(main)
