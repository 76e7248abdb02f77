"""`make bench`: Railbed against stock vLLM, with the same model, options and requests.

One server runs at a time, since an idle engine spins and all would share the memory bus.
"""

import asyncio
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console

from bench.probes import measure as measure_probes
from bench.servers import ServerProcess, free_port, start_railbed
from deploy.config_file import load_config
from deploy.placement import replica_environment
from deploy.settings import Settings
from railbed.bench import labelled, load, report, workloads
from railbed.bench.report import Result

OURS = "Railbed"
_NGRAM = {"method": "ngram", "prompt_lookup_min": 2, "prompt_lookup_max": 4}
PEERS: dict[str, dict[str, Any]] = {
    "vLLM, default": {},
    "vLLM, whitespace off": {
        "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True}
    },
    "vLLM, n-gram": {"speculative_config": _NGRAM | {"num_speculative_tokens": 4}},
}
# These workloads' answers are cut at a token limit, so compare tokens and not answers.
_BY_TOKENS = ("free-text", "plain")
_WARM_UP_REQUESTS = 16
# This is the number of requests per round at concurrency 1. Slower workloads get fewer.
_ALONE = {"classification": 12, "extraction": 6, "free-text": 2, "plain": 2}


class Case(NamedTuple):
    workload: str
    concurrency: int
    requests: list[workloads.Body]
    rows: list[labelled.Row]
    """These hold the right answers, if the requests come from a labelled file."""


def main(
    config: Path | None = None,
    model: Annotated[str | None, typer.Option(help="In the place of the config's.")] = None,
    data: Annotated[Path | None, typer.Option(help="A JSONL file of labelled rows.")] = None,
    rounds: int = 3,
    workload: list[str] | None = None,
    concurrency: list[int] | None = None,
    probes: Annotated[bool, typer.Option(help="Also measure what grammars cost.")] = True,
    out: Path = Path("bench-results"),
) -> None:
    serve_config = load_config(config)
    args = serve_config["applications"][0]["args"]
    if model is not None:
        args["model"] = model
        args["engine"].pop("chat_template", None)
    names = workload or ([*labelled.WORKLOADS, "plain"] if data else list(workloads.BUILT_IN))
    try:
        warm_up, cases = _plan(data, names, concurrency or [1, 16], rounds)
    except workloads.WorkloadError as error:
        raise typer.BadParameter(str(error)) from None
    out.mkdir(parents=True, exist_ok=True)
    console = Console(width=140)
    results: list[Result] = []
    start_s, figures = {}, {}
    with tempfile.TemporaryDirectory() as cache:
        args["compiler"] = {**args.get("compiler", {}), "cache_dir": cache}
        # A stock server goes first, so that it is the one to pay for a cold disk cache.
        first, *others = PEERS
        for name in (first, OURS, *others):
            console.print(f"Measuring {name}.")
            server = _start(name, serve_config, out)
            try:
                start_s[name] = server.wait_until_ready()
                target = load.Target(server.url, args["model"])
                for case in warm_up:
                    # Stock vLLM only needs warm caches. Railbed also learns from whole answers.
                    cut = {} if name == OURS and case.workload != "plain" else {"max_tokens": 2}
                    bodies = [body | cut for body in case.requests]
                    asyncio.run(load.run(target, bodies, case.concurrency))
                results += [_measure(name, target, case) for case in cases]
                if probes and name == OURS:
                    figures = asyncio.run(measure_probes(target))
            finally:
                server.stop()
            report.write_json(results, out / "results.json")
    figures["start to ready, over vLLM's"] = start_s[OURS] / min(start_s[peer] for peer in PEERS)
    figures = dict(_ratios(results)) | figures
    console.print(report.as_table(results))
    for label, value in figures.items():
        console.print(f"{value:8.2f}  {label}")
    report.write_plot(results, out / "results.png")
    report.write_json(results, out / "results.json", figures=figures, start_s=start_s)
    console.print(f"The results and the plot are in {out}.")


def _plan(
    data: Path | None, names: list[str], levels: list[int], rounds: int
) -> tuple[list[Case], list[Case]]:
    """Return the warm-up cases and the measured ones. Every server gets each row once."""
    rows = labelled.read_rows(data) if data else {}
    seeds = iter(range(1, sys.maxsize))

    def case(name: str, level: int, count: int) -> Case:
        if name not in rows:
            return Case(name, level, workloads.requests_for(name, count, seed=next(seeds)), [])
        taken = labelled.take(rows[name], count)
        return Case(name, level, [labelled.request_for(row) for row in taken], taken)

    def count(name: str, level: int) -> int:
        return max(level, _ALONE.get(name, 4))

    warm_up = [case(name, _WARM_UP_REQUESTS, count(name, _WARM_UP_REQUESTS)) for name in names]
    turns = [(name, level) for _ in range(rounds) for name in names for level in levels]
    return warm_up, [case(name, level, count(name, level)) for name, level in turns]


def _start(name: str, serve_config: dict[str, Any], out: Path) -> ServerProcess:
    if name == OURS:
        return start_railbed(serve_config, out, free_port())
    from app.engine.start.options import as_command_line

    settings, port = Settings.model_validate(serve_config["applications"][0]["args"]), free_port()
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server"]
    command += as_command_line(settings.model_copy(update={"drafts": False}))
    command += ["--host=127.0.0.1", f"--port={port}"]
    for option, value in PEERS[name].items():
        merged = settings.engine.get(option, {}) | value
        command += [f"--{option.replace('_', '-')}", json.dumps(merged)]
    log = out / f"{name.partition(', ')[2].replace(' ', '-')}.log"
    return ServerProcess(command, f"http://127.0.0.1:{port}", log, replica_environment(settings))


def _measure(server: str, target: load.Target, case: Case) -> Result:
    summary, samples = asyncio.run(load.run(target, case.requests, case.concurrency))
    marks = tuple(map(labelled.marks, case.rows, (sample.answer for sample in samples)))
    return Result(server, case.workload, case.concurrency, summary, marks)


def _ratios(results: list[Result]) -> Iterator[tuple[str, float]]:
    """Yield the ratio of Railbed's rate to each stock server's, as the median over the rounds."""
    for (workload, level), by_server in report.rounds_by_case(results).items():
        rate = "tokens_per_s" if workload in _BY_TOKENS else "answers_per_s"
        rates = {name: [getattr(r.summary, rate) for r in rs] for name, rs in by_server.items()}
        over = {
            peer: median(a / b for a, b in zip(rates[OURS], rates[peer], strict=True))
            for peer in PEERS
            if all(rates[peer])
        }
        for peer, ratio in over.items():
            fastest = " (the fastest)" if ratio == min(over.values()) else ""
            yield f"{workload}, {level} at a time, over {peer}{fastest}", ratio


if __name__ == "__main__":
    typer.run(main)
