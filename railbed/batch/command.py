"""The command's options and exit status."""

from pathlib import Path
from typing import Annotated

import typer

from railbed.options import DEFAULT_URL, ApiKey, Concurrency, Patience, Url, ending_clearly


def batch(
    requests: Annotated[
        Path, typer.Argument(metavar="IN.jsonl", help="Requests, in OpenAI's batch format.")
    ],
    answers: Annotated[
        Path,
        typer.Argument(
            metavar="OUT.jsonl", help="Answers are added here. Those it has are not asked again."
        ),
    ],
    url: Url = DEFAULT_URL,
    concurrency: Concurrency = 32,
    model: Annotated[
        str | None, typer.Option(help="Replaces every line's model.", show_default="each line's")
    ] = None,
    patience: Patience = 3600,
    api_key: ApiKey = None,
) -> None:
    """Answer a file of requests at low priority. Run it again to go on where it stopped."""
    from app.bulk.client import Server
    from railbed.batch.job import run_job
    from railbed.batch.report import Report

    report = Report()
    with ending_clearly(), report:
        run_job(requests, answers, Server(url, api_key, model, patience), concurrency, report)
    if not report.is_clean:
        raise typer.Exit(1)
