"""`make bench`: Railbed with its speed-up, without it, and stock vLLM, on the same requests.

One server runs at a time, since each takes all of a GPU's memory, and an idle engine spins.
"""

import asyncio
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from bench.comparison import BY_TOKENS, OURS, WITHOUT, Round, as_markdown, faults
from bench.probes import measure as measure_probes
from bench.servers import ServerProcess, StartFailed, free_port, start_railbed
from deploy.config_file import ConfigError, load_config, railbed_applications
from deploy.placement import replica_environment
from deploy.settings import Settings
from railbed.bench import labelled, load, report, workloads

_NO_SPEEDUP = {"drafts": False, "jump_forward": False}
_NGRAM = {"method": "ngram", "prompt_lookup_min": 2, "prompt_lookup_max": 4}
PEERS: dict[str, dict[str, Any]] = {
    "vllm": {},
    "vllm-compact": {
        "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True}
    },
    "vllm-ngram": {"speculative_config": _NGRAM | {"num_speculative_tokens": 4}},
}
SERVERS = (OURS, WITHOUT, *PEERS)
# A first start downloads the model, and on a GPU compiles it.
_START_TIMEOUT_S = 3600
# These are the requests to warm up with, and those of a round of one at a time. Workloads that
# share schemas need more of the first, and slow ones get fewer of both.
_COUNTS = {"classification": (8, 12), "extraction": (16, 6), "tools": (2, 4)}
_FEWEST = (2, 2)
_GPU_SCALE = 4


class Case(NamedTuple):
    workload: str
    concurrency: int
    requests: list[workloads.Body]
    rows: list[labelled.Row]
    """These hold the right answers, if the requests come from a labelled file."""


def main(
    config: Path | None = None,
    model: Annotated[str | None, typer.Option(help="In the place of the config's.")] = None,
    data: Annotated[list[Path] | None, typer.Option(help="JSONL files of labelled rows.")] = None,
    server: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(SERVERS)}.")] = None,
    rounds: int = 3,
    workload: list[str] | None = None,
    concurrency: list[int] | None = None,
    scale: Annotated[float | None, typer.Option(help="Times the usual requests.")] = None,
    probes: Annotated[bool, typer.Option(help="Also measure what grammars cost.")] = False,
    out: Path = Path("bench-results"),
) -> None:
    if unknown := set(server or ()) - set(SERVERS):
        raise typer.BadParameter(f"{unknown.pop()} is not one of {', '.join(SERVERS)}.")
    try:
        profile = for_one_replica(load_config(config, model))
        scale = scale or (_GPU_SCALE if _settings(profile).device == "gpu" else 1)
        warm_up, cases = plan(data or [], workload, concurrency or [1, 16], rounds, scale)
    except (ConfigError, workloads.WorkloadError) as error:
        raise typer.BadParameter(str(error)) from None
    out.mkdir(parents=True, exist_ok=True)
    results: list[Round] = []
    start_s, figures, failures = {}, {}, []
    for name in server or SERVERS:
        print(f"Measuring {name}.", flush=True)
        try:
            with _serving(name, profile, out / name) as (target, start_s[name]):
                _warm_up(name, target, warm_up)
                for case in cases:
                    results.append(_measure(name, target, case))
                    (out / "table.md").write_text(as_markdown(results), encoding="utf-8")
                    report.write_json(results, out / "results.json", start_s=start_s)
                if probes and name == OURS:
                    figures = asyncio.run(measure_probes(target))
        except StartFailed:
            failures.append(f"{name} did not start. Its log is in {out / name}.")
    print(as_markdown(results))
    for label, value in figures.items():
        print(f"{value:8.2f}  {label}")
    report.write_json(results, out / "results.json", start_s=start_s, figures=figures)
    if results and find_spec("matplotlib"):
        report.write_plot(results, out / "results.png")
    print(f"The table, the answers and the logs are in {out}.")
    if failures := [*failures, *faults(results)]:
        sys.exit("\n".join(failures))


def for_one_replica(config: dict[str, Any]) -> dict[str, Any]:
    """A stock server is one engine, and a benchmark must not be open to the network."""
    if len(applications := railbed_applications(config)) != 1:
        raise ConfigError(f"The config needs one application, and has {len(applications)}.")
    application = applications[0] | {"args": applications[0]["args"] | {"replicas": 1}}
    return config | {"http_options": {"host": "127.0.0.1"}, "applications": [application]}


def plan(
    data: list[Path], names: list[str] | None, levels: list[int], rounds: int, scale: float
) -> tuple[list[Case], list[Case]]:
    """Return the warm-up cases and the measured ones. Every server gets each row once."""
    rows = labelled.read_rows(*data)
    names = names or ([*rows, "plain"] if rows else list(workloads.BUILT_IN))
    seeds = iter(range(1, sys.maxsize))

    def case(name: str, level: int, count: int) -> Case:
        if name not in rows:
            return Case(name, level, workloads.requests_for(name, count, seed=next(seeds)), [])
        taken = labelled.take(rows[name], count)
        return Case(name, level, [labelled.request_for(row) for row in taken], taken)

    def count(name: str, level: int) -> int:
        return max(level, round(scale * max(level, _COUNTS.get(name, _FEWEST)[1])))

    warm_up = [case(name, max(levels), _COUNTS.get(name, _FEWEST)[0]) for name in names]
    turns = [(name, level) for _ in range(rounds) for name in names for level in levels]
    return warm_up, [case(name, level, count(name, level)) for name, level in turns]


def stock_options(name: str, profile: dict[str, Any]) -> list[str]:
    """Return the profile as vLLM's command line. A peer's speculation replaces the profile's."""
    from app.engine.start.options import as_command_line
    from app.engine.start.parsers import with_parsers_chosen

    settings = with_parsers_chosen(_settings(profile).model_copy(update=_NO_SPEEDUP))
    engine = {option: v for option, v in settings.engine.items() if option not in PEERS[name]}
    words = as_command_line(settings.model_copy(update={"engine": engine}))
    for option, value in PEERS[name].items():
        words += [f"--{option.replace('_', '-')}", json.dumps(value)]
    return words


def _settings(profile: dict[str, Any]) -> Settings:
    return Settings.model_validate(profile["applications"][0]["args"])


@contextmanager
def _serving(
    name: str, profile: dict[str, Any], folder: Path
) -> Iterator[tuple[load.Target, float]]:
    """Yield the server and the seconds that its start took."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        if name in PEERS:
            port, environment = free_port(), replica_environment(_settings(profile))
            command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server"]
            command += [*stock_options(name, profile), "--host=127.0.0.1", f"--port={port}"]
            url = f"http://127.0.0.1:{port}"
            process = ServerProcess(command, url, folder / "vllm.log", environment)
        else:
            args = (profile := deepcopy(profile))["applications"][0]["args"]
            args["compiler"] = {**args.get("compiler", {}), "cache_dir": cache}
            args |= _NO_SPEEDUP if name == WITHOUT else {}
            process = start_railbed(profile, folder, free_port())
        try:
            yield load.Target(process.url), process.wait_until_ready(_START_TIMEOUT_S)
        finally:
            process.stop()


def _warm_up(server: str, target: load.Target, cases: list[Case]) -> None:
    """The others only need warm caches. The speed-up also learns from whole answers."""
    for case in cases:
        cut = {} if server == OURS and case.workload not in BY_TOKENS else {"max_tokens": 2}
        asyncio.run(load.run(target, [body | cut for body in case.requests], case.concurrency))


def _measure(server: str, target: load.Target, case: Case) -> Round:
    summary, samples = asyncio.run(load.run(target, case.requests, case.concurrency))
    answers = tuple(sample.answer for sample in samples)
    marks = tuple(map(labelled.marks, case.rows, answers))
    return Round(server, case.workload, case.concurrency, summary, marks, answers)


if __name__ == "__main__":
    typer.run(main)
