"""How well grammars judge a suite's labelled instances: `python -m bench.conformance SUITE`.

A suite has one object a line, gzipped or not: {"name", "schema", "tests": [{"valid", "data"}]}.
"""

import gzip
import json
import multiprocessing
import random
import re
import resource
import signal
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from msgspec.structs import replace
from rich.console import Console
from rich.progress import track
from rich.table import Table

from grammar_cache.check import SampleVerdict
from grammar_cache.compiler.compile import compile_constraint
from grammar_cache.compiler.samples import judge_samples
from grammar_cache.constraint import read_constraint
from grammar_cache.engines.engines import Engines
from grammar_cache.errors import RailbedError
from grammar_cache.vocabulary import Vocabulary

OUTCOMES = ("exact", "guarded", "narrowed", "refused", "unsound", "crashed or hung")
# A schema with no instance can only show that it compiles, so it is never counted as exact.
UNTESTED_OUTCOMES = ("compiled", "refused", "crashed or hung")


class Result(msgspec.Struct):
    name: str
    outcome: str
    detail: str = ""
    route: str = ""
    has_checked_after: bool = False
    compile_ms: float = 0
    load_ms: float = 0
    peak_mb: float = 0
    has_instances: bool = True

    @property
    def heading(self) -> str:
        return self.outcome if self.has_instances else f"no instance, {self.outcome}"


def outcome_of(labels: list[bool], verdicts: list[SampleVerdict]) -> tuple[str, list[int]]:
    """Return the worst outcome of any instance, and the indexes of the instances that had it."""
    pairs = list(enumerate(zip(labels, verdicts, strict=True)))
    faults = {
        "unsound": [at for at, (valid, v) in pairs if not valid and v.accepted and v.valid],
        "narrowed": [at for at, (valid, v) in pairs if valid and not (v.accepted and v.valid)],
        "guarded": [at for at, (valid, v) in pairs if not valid and v.accepted],
    }
    return next(((name, found) for name, found in faults.items() if found), ("exact", []))


@cache
def _engines(model: str) -> Engines:
    return Engines(Vocabulary.from_pretrained(model))


def _judge(entry: dict[str, Any], model: str, defaults: bool, deadline_s: float) -> Result:
    # The signal ends the process even inside native code. It counts CPU time, as the timings do.
    signal.setitimer(signal.ITIMER_PROF, deadline_s)
    engines, started = _engines(model), time.process_time()
    flags = {"disable_any_whitespace": defaults, "disable_additional_properties": defaults}
    try:
        constraint = read_constraint({"json": entry["schema"], **flags})
        artifact = compile_constraint(constraint, engines)
    except RailbedError as error:
        return Result(entry["name"], "refused", str(error))
    compiled = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, deadline_s)
    engines.load(artifact)
    loaded = time.process_time()
    texts = [json.dumps(test["data"], ensure_ascii=False) for test in entry["tests"]]
    verdicts = judge_samples(constraint, artifact, engines, texts)
    outcome, instances = outcome_of([test["valid"] for test in entry["tests"]], verdicts)
    return Result(
        entry["name"],
        outcome if texts else "compiled",
        f"instances {instances}" if instances else "",
        f"{artifact.engine}, {artifact.form}",
        bool(artifact.checked_after),
        (compiled - started) * 1000,
        (loaded - compiled) * 1000,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )


def run(
    entries: list[dict[str, Any]], model: str, defaults: bool, deadline_s: float
) -> Iterator[Result]:
    """Judge one schema at a time, in a forked worker that is replaced when it dies."""
    _engines(model)
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(1, context)
    try:
        for entry in entries:
            try:
                result = pool.submit(_judge, entry, model, defaults, deadline_s).result()
            except BrokenProcessPool:
                result = Result(entry["name"], "crashed or hung", "the worker died")
                pool = ProcessPoolExecutor(1, context)
            except Exception as error:
                result = Result(entry["name"], "crashed or hung", repr(error))
            yield replace(result, has_instances=bool(entry["tests"]))
    finally:
        pool.shutdown(cancel_futures=True)


def listing(results: list[Result]) -> dict[str, list[str]]:
    """Return the schema names under each outcome, sorted so that a diff shows only changes."""
    names: dict[str, list[str]] = {}
    for result in sorted(results, key=lambda result: (result.heading, result.name)):
        names.setdefault(result.heading, []).append(result.name)
    return names


def _shares(title: str, total: int, rows: Iterable[tuple[str, int]]) -> Table:
    table = Table(f"{total} {title}", "count", "share")
    for label, count in rows:
        table.add_row(label, str(count), f"{count / total:.1%}")
    return table


def report(results: list[Result], console: Console) -> None:
    for has_instances, title, outcomes in (
        (True, "schemas with instances", OUTCOMES),
        (False, "schemas with no instance", UNTESTED_OUTCOMES),
    ):
        if counts := Counter(r.outcome for r in results if r.has_instances == has_instances):
            console.print(_shares(title, counts.total(), ((o, counts[o]) for o in outcomes)))
    routes = Counter(result.route for result in results if result.route).most_common()
    listed = sum(result.has_checked_after for result in results)
    console.print(_shares("schemas", len(results), [*routes, ("with checked_after", listed)]))
    times = sorted(result.compile_ms for result in results if result.route)
    if len(times) > 1:
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        console.print(
            f"compile, CPU ms: p50 {cuts[49]:.0f}, p90 {cuts[89]:.0f}, p99 {cuts[98]:.0f}, "
            f"max {times[-1]:.0f}; peak memory {max(r.peak_mb for r in results):.0f} MB"
        )
    if serialized := [result for result in results if result.route == "xgrammar, compiled"]:
        compile_s = sum(result.compile_ms for result in serialized) / 1000
        load_s = sum(result.load_ms for result in serialized) / 1000
        console.print(
            f"serialized artifacts: {compile_s:.1f} s to compile, {load_s:.1f} s to load, "
            f"{compile_s / load_s:.1f} times faster"
        )


def main(
    suite: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    sample: Annotated[int | None, typer.Option(min=1, help="Take this many at random.")] = None,
    seed: int = 0,
    match: Annotated[str, typer.Option(help="Take the names that this regex finds.")] = "",
    defaults: Annotated[bool, typer.Option(help="Keep the two narrowing defaults on.")] = False,
    deadline: Annotated[float, typer.Option(min=0.01, help="CPU seconds for a schema.")] = 10,
    results: Annotated[Path | None, typer.Option(help="Write a JSON line a schema here.")] = None,
    outcomes: Annotated[Path | None, typer.Option(help="List the names by outcome here.")] = None,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
) -> None:
    """Judge a suite. Exits with 1 if any schema is unsound, crashes or hangs."""
    data = suite.read_bytes()
    lines = (gzip.decompress(data) if suite.suffix == ".gz" else data).splitlines()
    entries = [json.loads(line) for line in lines if line.strip()]
    entries = [entry for entry in entries if re.search(match, entry["name"])]
    if not entries:
        raise typer.BadParameter("no schema is left to judge")
    if sample is not None:
        entries = random.Random(seed).sample(entries, min(sample, len(entries)))
    running = run(entries, model, defaults, deadline)
    # The process forks, so it must have no refresh thread.
    done = list(
        track(running, "Judging", len(entries), auto_refresh=False, console=Console(stderr=True))
    )
    if results:
        results.write_bytes(msgspec.json.Encoder().encode_lines(done))
    if outcomes:
        outcomes.write_text(json.dumps(listing(done), indent=0) + "\n")
    console = Console(markup=False)
    report(done, console)
    failures = [result for result in done if result.outcome in OUTCOMES[-2:]]
    for failure in failures:
        console.print(f"{failure.outcome}: {failure.name}: {failure.detail}")
    raise typer.Exit(bool(failures))


if __name__ == "__main__":
    typer.run(main)
