"""How right a server's answers are: `python -m bench.answers --help`."""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

import httpx
import typer

from railbed.bench import labelled
from railbed.bench.load import Target
from railbed.bench.records import CITIES, JOBS, closed
from railbed.bench.validity import is_valid
from railbed.bench.workloads import Body, chat, read_lines

_AT_ONCE = 32
_SHORT_INSTANCE = 200

cli = typer.Typer(add_completion=False, no_args_is_help=True)


def post_all(
    url: str, bodies: Sequence[Body], path: str = "/v1/chat/completions", at_once: int = _AT_ONCE
) -> list[httpx.Response]:
    async def run() -> list[httpx.Response]:
        slots = asyncio.Semaphore(at_once)

        async def post(client: httpx.AsyncClient, body: Body) -> httpx.Response:
            async with slots:
                return await client.post(path, json=body, timeout=None)

        async with Target(url).client() as client:
            return await asyncio.gather(*(post(client, body) for body in bodies))

    return asyncio.run(run())


def _choices(url: str, bodies: Sequence[Body]) -> list[dict[str, Any]]:
    """An error is a choice with nothing in it."""
    replies = (reply.json() for reply in post_all(url, bodies))
    return [reply.get("choices", [{"message": {}}])[0] for reply in replies]


def _text(choice: dict[str, Any]) -> str:
    calls = [call["function"]["arguments"] for call in choice["message"].get("tool_calls") or ()]
    return str(calls[0] if calls else choice["message"].get("content") or "")


def _accuracy(rows: Sequence[labelled.Row], choices: Sequence[dict[str, Any]]) -> str:
    return f"{labelled.accuracy(map(labelled.marks, rows, map(_text, choices))):.3f}"


def _rows(data: Path, workload: str, count: int) -> list[labelled.Row]:
    return labelled.take(labelled.read_rows(data)[workload], count)


def _unprompted(rows: Sequence[labelled.Row], **options: Any) -> list[Body]:
    return [labelled.request_for(row, shows_schema=False) | {"railbed": options} for row in rows]


@cli.command()
def schema(url: str, data: Path, rows: int = 200) -> None:
    """Accuracy with the schema unseen, and shown."""
    for workload in ("extraction", "classification"):
        chosen = _rows(data, workload, rows)
        for shown in (False, True):
            choices = _choices(url, _unprompted(chosen, show_schema=shown))
            print(f"{workload}, show_schema {shown}: {_accuracy(chosen, choices)}", flush=True)


@cli.command()
def verbatim(url: str, data: Path, rows: int = 200) -> None:
    """Extraction with free strings, and with verbatim ones."""
    for is_on in (False, True):
        chosen = _rows(data, "extraction", rows)
        for row in chosen * is_on:
            for slot in row["schema"]["properties"].values():
                slot["x-verbatim"] = True
        choices = _choices(url, _unprompted(chosen))
        invented = sum(
            isinstance(value, str) and value not in row["text"]
            for row, choice in zip(chosen, choices, strict=True)
            if choice.get("finish_reason") == "stop"
            for value in json.loads(_text(choice)).values()
        )
        print(f"x-verbatim {is_on}: F1 {_accuracy(chosen, choices)}, {invented} invented strings")


@cli.command()
def verbatim_cost(url: str, data: Path, rounds: int = 9) -> None:
    """The time that a verbatim field adds over a 20 kB document whose prompt is cached."""
    texts = (row["text"] for rows in labelled.read_rows(data).values() for row in rows)
    document = " ".join(islice(texts, 600))[:20_000]
    for budget in (1, 24):
        seconds: dict[bool, list[float]] = {False: [], True: []}
        for is_on in [False, True] * (rounds + 1):
            schema = closed(quote={"type": "string", "x-verbatim": is_on})
            body = chat(f"{document}\nQuote a sentence.", schema, budget)
            (reply,) = post_all(url, [body | {"railbed": {"show_schema": False}}])
            tokens = reply.raise_for_status().json()["usage"]["completion_tokens"]
            seconds[is_on].append(reply.elapsed.total_seconds())
        free, masked = (median(seconds[is_on][1:]) * 1e3 for is_on in (False, True))
        print(f"max_tokens {budget}: free {free:.0f} ms, verbatim {masked:.0f} ms, {tokens} tokens")


@cli.command()
def confidence(url: str, data: Path, rows: int = 200) -> None:
    """How well confidence ranks right fields over wrong ones, and what it costs."""
    chosen, seconds = _rows(data, "extraction", rows), []
    for is_on in (False, True):
        began = time.perf_counter()
        salt = {"cache_salt": f"{time.time()}"}  # so that neither run has the other's prompts
        choices = _choices(url, [body | salt for body in _unprompted(chosen, confidence=is_on)])
        seconds.append(time.perf_counter() - began)
    fields = list(_marked_fields(chosen, choices))
    for name, kept in (("all fields", fields), ("those not null", [f for f in fields if f[2]])):
        right, wrong = ([sure for sure, ok, _ in kept if ok is side] for side in (True, False))
        auroc = mean((one > other) + (one == other) / 2 for one in right for other in wrong)
        print(f"{name}: AUROC {auroc:.3f} over {len(right)} right and {len(wrong)} wrong")
    print(f"time over that without: {seconds[1] / seconds[0]:.2f}")


def _marked_fields(
    rows: Sequence[labelled.Row], choices: Sequence[dict[str, Any]]
) -> Iterator[tuple[float, bool, bool]]:
    """Each field's confidence, whether it is right, and whether it has a value."""
    for row, choice in zip(rows, choices, strict=True):
        if choice.get("finish_reason") == "stop":
            for slot, value in json.loads(_text(choice)).items():
                is_right = labelled.folded(value or None) == labelled.folded(
                    row["answer"].get(slot)
                )
                yield choice["railbed"]["fields"][f"/{slot}"]["confidence"], is_right, bool(value)


@cli.command()
def order(url: str, data: Path, rows: int = 120) -> None:
    """Calls whose arguments must follow a shuffled schema, and calls whose arguments are free."""
    chosen, random = _rows(data, "tools", rows), Random(0)
    functions = [tool["function"] for row in chosen for tool in row["tools"]]
    for parameters in (function["parameters"] for function in functions):
        listed = list(parameters["properties"].items())
        parameters["properties"] = dict(random.sample(listed, len(listed)))
    for is_enforced in (True, False):
        for function in functions:
            function["strict"] = is_enforced
        asked = [
            labelled.request_for(row) | {"tools": row["tools"], "tool_choice": "auto"}
            for row in chosen
        ]
        print(f"masked {is_enforced}: {_accuracy(chosen, _choices(url, asked))}", flush=True)


@cli.command()
def repairs(url: str, requests: int = 32, least: int = 0) -> None:
    """Twelve tags as a set, with no repairs and at the defaults."""
    tags = {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "minItems": least}
    topics = [f"a {job} in {city}" for job in JOBS for city in CITIES][:requests]
    prompts = (f"Give twelve tags for an article about {topic}." for topic in topics)
    bodies = [chat(prompt, closed(tags=tags), 256) for prompt in prompts]
    for options in ({"repairs": 0}, {}):
        choices = _choices(url, [body | {"railbed": options} for body in bodies])
        failed = sum(choice.get("finish_reason") != "stop" for choice in choices)
        repaired = sum("repairs" in choice.get("railbed", ()) for choice in choices)
        print(f"{options or 'the defaults'}: {failed} of {len(bodies)} fail, {repaired} repaired")


@cli.command()
def close(
    url: str, suite: Path, schemas: int = 300, budget: int = 128, on_limit: str = "close"
) -> None:
    """The share of valid answers within a budget, for schemas that have a short instance."""
    entries = [
        entry
        for _, entry in read_lines(suite)
        if isinstance(entry["schema"], dict)
        if any(t["valid"] and len(json.dumps(t["data"])) <= _SHORT_INSTANCE for t in entry["tests"])
    ]
    entries = Random(0).sample(entries, schemas)
    options = {"railbed": {"on_limit": on_limit, "show_schema": False}}
    bodies = [chat("Make up an example.", entry["schema"], budget) | options for entry in entries]
    valid = closed_early = 0
    for entry, body, reply in zip(entries, bodies, post_all(url, bodies), strict=True):
        choice = reply.json().get("choices", [{}])[0]
        if choice.get("finish_reason") == "stop" and is_valid(body, _text(choice), []):
            valid += 1
            closed_early += "closed_early" in choice.get("railbed", ())
        else:
            print(f"{entry['name']}: {reply.status_code} {reply.text[:300]}")
    print(f"{valid} of {schemas} are valid, and {closed_early} of those were closed early")


if __name__ == "__main__":
    cli()
