"""`railbed bench`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from railbed.options import DEFAULT_URL, ApiKey, fail


def bench(
    url: Annotated[str, typer.Argument(help="Any OpenAI-compatible server.")] = DEFAULT_URL,
    workload: Annotated[
        list[str] | None,
        typer.Option(
            help="extraction, classification, tools, free-text, plain, new-schemas, or a JSONL "
            "file of chat completion requests or of labelled rows. May be repeated.",
            show_default="all six",
        ),
    ] = None,
    concurrency: Annotated[
        list[int] | None,
        typer.Option(min=1, help="Requests at a time. May be repeated.", show_default="1"),
    ] = None,
    requests: Annotated[
        int | None,
        typer.Option(
            min=1, help="Per run.", show_default="a whole file; else 2 per slot, 8 or more"
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(show_default="the server's first")] = None,
    api_key: ApiKey = None,
    json: Annotated[Path | None, typer.Option(help="Also write the results here.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw them in this image file.")] = None,
) -> None:
    """Measure a server's speed, and the share of its answers that are valid, and right."""
    import asyncio

    import httpx
    from rich.console import Console
    from rich.progress import Progress

    from railbed.bench import labelled, load, report, workloads

    if plot and not find_spec("matplotlib"):
        fail("--plot needs matplotlib: install Railbed's `plot` extra.")
    for path in filter(None, (json, plot)):
        if not path.parent.is_dir():
            fail(f"Cannot write {path}: its folder does not exist.")
    target, results = load.Target(url, model, api_key), []
    try:
        runs = [
            (level, *case)
            for name in workload or workloads.BUILT_IN
            for level in concurrency or [1]
            for case in labelled.cases_of(name, requests, level)
        ]
        with Progress(console=Console(stderr=True), transient=True) as progress:
            task = progress.add_task("Requests", total=sum(len(bodies) for *_, bodies in runs))
            for level, name, rows, bodies in runs:
                summary, samples = asyncio.run(
                    load.run(target, bodies, level, lambda: progress.advance(task))
                )
                marks = tuple(map(labelled.marks, rows, (each.answer for each in samples)))
                results.append(report.Result(url, name, level, summary, marks))
    except workloads.WorkloadError as error:
        fail(str(error))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        fail(f"Cannot list the models of {url}: {error}")
    Console(width=110).print(report.as_table(results))
    if json:
        report.write_json(results, json)
    if plot:
        report.write_plot(results, plot)
    if errors := [result.summary.first_error for result in results if result.summary.errors]:
        fail(f"Some requests failed. The first: {errors[0]}")
