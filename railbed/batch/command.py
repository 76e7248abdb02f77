"""The command's options and exit status."""

from pathlib import Path
from typing import Annotated

import typer

from railbed.options import DEFAULT_URL, ApiKey, fail

INTERRUPTED = 130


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
    url: Annotated[str, typer.Option(help="A running Railbed.")] = DEFAULT_URL,
    concurrency: Annotated[int, typer.Option(min=1, help="Requests at a time.")] = 32,
    model: Annotated[
        str | None, typer.Option(help="Replaces every line's model.", show_default="each line's")
    ] = None,
    patience: Annotated[
        int, typer.Option(min=0, help="Seconds to keep trying a server that is busy or down.")
    ] = 3600,
    api_key: ApiKey = None,
) -> None:
    """Answer a file of requests at low priority. Run it again to go on where it stopped."""
    from app.bulk.client import Server
    from app.bulk.errors import BatchError
    from railbed.batch.job import run_job
    from railbed.batch.report import Report
    from railbed.terminal import printable

    report = Report()
    try:
        with report:
            run_job(requests, answers, Server(url, api_key, model, patience), concurrency, report)
    except (BatchError, OSError) as error:
        fail(printable(str(error)))
    except KeyboardInterrupt:
        typer.echo("railbed: Interrupted.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    if not report.is_clean:
        raise typer.Exit(1)
