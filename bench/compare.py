"""`make bench`: Railbed against stock vLLM, with the same model and options, in turns."""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import typer
from rich.console import Console
from rich.progress import track

from bench import load, probes, report, workloads
from bench.report import Result
from bench.servers import ServerProcess, free_port, start_railbed
from deploy.config_file import load_config
from deploy.placement import replica_environment
from deploy.settings import Settings

OURS, PEER, PEER_DEFAULT = "Railbed", "vLLM, whitespace off", "vLLM, default"
# Their answers are cut at a token limit, so tokens are what can be compared.
_BY_TOKENS = ("free-text", "plain")
_ALSO_ON_DEFAULT = ("extraction", "classification")
_FOR_CONTEXT = ("tools", "new-schemas")
_PAUSE_S = 1.2  # an engine that has just gone idle spins for a moment


def main(
    config: Path | None = None,
    rounds: int = 3,
    workload: list[str] | None = None,
    concurrency: list[int] | None = None,
    out: Path = Path("bench-results"),
) -> None:
    serve_config = load_config(config)
    out.mkdir(parents=True, exist_ok=True)
    console = Console(width=130)
    with ExitStack() as stack:
        args = serve_config["applications"][0]["args"]
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        args["compiler"] = {**args.get("compiler", {}), "cache_dir": cache}
        settings = Settings.model_validate(args)
        starters: dict[str, Callable[[], ServerProcess]] = {
            # First, so that it is the one to pay for a cold disk cache.
            PEER_DEFAULT: lambda: _start_peer(settings, out / "default.log", free_whitespace=True),
            PEER: lambda: _start_peer(settings, out / "peer.log", free_whitespace=False),
            OURS: lambda: start_railbed(serve_config, out, free_port()),
        }
        targets, start_s = {}, {}
        for name, start in starters.items():
            console.print(f"Starting {name}.")
            server = start()
            stack.callback(server.stop)
            start_s[name] = server.wait_until_ready()
            targets[name] = load.Target(server.url, settings.model)
        names = workload or list(workloads.BUILT_IN)
        results = _take_turns(targets, names, concurrency or [1, 16], rounds)
        figures = _ratios(results) | {
            "start to ready, over the peer's": start_s[OURS] / start_s[PEER]
        }
        console.print(report.as_table(results))
        report.write_plot(results, out / "results.png")
        report.write_json(results, out / "results.json", figures=figures, start_s=start_s)
        console.print("Measuring what grammars cost other requests.")
        figures |= asyncio.run(probes.measure(targets[OURS]))
    for name, value in figures.items():
        console.print(f"{value:8.2f}  {name}")
    report.write_json(results, out / "results.json", figures=figures, start_s=start_s)
    console.print(f"The results and the plot are in {out}.")


def _start_peer(settings: Settings, log: Path, *, free_whitespace: bool) -> ServerProcess:
    from app.engine.options import as_command_line

    port = free_port()
    grammar_options: dict[str, Any] = dict(settings.engine.get("structured_outputs_config", {}))
    if not free_whitespace:
        grammar_options |= {"backend": "xgrammar", "disable_any_whitespace": True}
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server"]
    command += as_command_line(settings.model_copy(update={"drafts": False}))
    command += ["--host=127.0.0.1", f"--port={port}"]
    command += ["--structured-outputs-config", json.dumps(grammar_options)]
    return ServerProcess(command, f"http://127.0.0.1:{port}", log, replica_environment(settings))


def _take_turns(
    targets: dict[str, load.Target], names: list[str], levels: list[int], rounds: int
) -> list[Result]:
    def servers(name: str, turn: int = 0) -> list[str]:
        """What is shown only for context runs in the first round alone, to keep the run short."""
        if turn == 0:
            return [OURS, PEER, *[PEER_DEFAULT] * (name in _ALSO_ON_DEFAULT)]
        return [] if name in _FOR_CONTEXT else [OURS, PEER][:: -1 if turn % 2 else 1]

    for name in track(names, "Warming up"):
        requests = workloads.requests_for(name, 3, seed=1)
        for server in servers(name):
            # The peers need only compile the schemas. Railbed learns from whole answers.
            cut = {} if server == OURS and name not in _BY_TOKENS else {"max_tokens": 2}
            asyncio.run(load.run(targets[server], [body | cut for body in requests], 3))
    results = []
    cases = [(turn, name, level) for turn in range(rounds) for name in names for level in levels]
    for seed, (turn, name, level) in enumerate(track(cases, "Measuring"), start=2):
        count = max(level, 4 if name == "classification" else 2 if name in _BY_TOKENS else 3)
        for server in servers(name, turn):
            time.sleep(_PAUSE_S)
            requests = workloads.requests_for(name, count, seed=seed)
            summary, _ = asyncio.run(load.run(targets[server], requests, level))
            results.append(Result(server, name, level, summary))
    return results


def _ratios(results: list[Result]) -> dict[str, float]:
    """Each is the median over the rounds of Railbed's rate over the peer's in that round."""
    rates: dict[tuple[str, int], dict[str, list[float]]] = {}
    for result in results:
        summary = result.summary
        rate = summary.tokens_per_s if result.workload in _BY_TOKENS else summary.answers_per_s
        rates.setdefault((result.workload, result.concurrency), {}).setdefault(
            result.server, []
        ).append(rate)
    return {
        f"{name}, {level} at a time, over {peer}": median(
            ours / theirs for ours, theirs in zip(by_server[OURS], by_server[peer], strict=False)
        )
        for peer in (PEER, PEER_DEFAULT)
        for (name, level), by_server in rates.items()
        if peer in by_server and all(by_server[peer])
    }


if __name__ == "__main__":
    typer.run(main)
