"""What drafts and jumps save, and what they do to accuracy: `python -m bench.jumps URL DATA`.

Each row goes twice to a server: as it is, and in a form that gets neither. It counts forward
passes, so it needs no quiet machine.
"""

import asyncio
from pathlib import Path
from random import Random
from statistics import mean, quantiles
from typing import NamedTuple

import httpx
import typer

from railbed.bench import labelled
from railbed.bench.load import Target
from railbed.bench.workloads import Body

_RESAMPLES = 2000
# Token ids rule out jumps, and a bias rules out drafts.
_NO_SPEEDUP = {"return_token_ids": True, "logit_bias": {"0": 0}}


class Answered(NamedTuple):
    text: str
    passes: int
    marks: labelled.Marks


def main(
    url: str, data: Path, rows: int = 200, workload: str = "extraction", concurrency: int = 32
) -> None:
    chosen = labelled.take(labelled.read_rows(data)[workload], rows)
    jumped, stepped = (
        asyncio.run(_answer_all(Target(url), chosen, fields, concurrency))
        for fields in ({}, _NO_SPEEDUP)
    )
    for name, answers in (("with the speed-up", jumped), ("without", stepped)):
        passes = mean(answer.passes for answer in answers)
        print(f"{name}: {passes:.1f} passes an answer, accuracy {_accuracy(answers):.3f}")
    saved = 1 - sum(a.passes for a in jumped) / sum(a.passes for a in stepped)
    same = sum(one.text == other.text for one, other in zip(jumped, stepped, strict=True))
    random = Random(0)
    gains = [
        _accuracy([jumped[at] for at in picks]) - _accuracy([stepped[at] for at in picks])
        for picks in (random.choices(range(rows), k=rows) for _ in range(_RESAMPLES))
    ]
    low, *_, high = quantiles(gains, n=40)
    print(f"{saved:.0%} fewer passes; {same} of {rows} answers are the same")
    print(f"the gain in accuracy lies between {low:+.3f} and {high:+.3f} (95%, paired bootstrap)")


async def _answer_all(
    target: Target, rows: list[labelled.Row], fields: Body, concurrency: int
) -> list[Answered]:
    slots = asyncio.Semaphore(concurrency)

    async def answer(client: httpx.AsyncClient, row: labelled.Row) -> Answered:
        async with slots:
            body = labelled.request_for(row) | fields
            response = await client.post("/v1/chat/completions", json=body, timeout=None)
        message = response.raise_for_status().json()["choices"][0]["message"]
        calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
        text = calls[0] if calls else message["content"] or ""
        return Answered(text, int(response.headers["x-forward-passes"]), labelled.marks(row, text))

    async with target.client() as client:
        return await asyncio.gather(*(answer(client, row) for row in rows))


def _accuracy(answers: list[Answered]) -> float:
    return labelled.accuracy(answer.marks for answer in answers)


if __name__ == "__main__":
    typer.run(main)
