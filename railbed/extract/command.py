"""The command's options and exit status."""

from pathlib import Path
from typing import Annotated

import typer

from railbed.options import DEFAULT_URL, ApiKey, Concurrency, Patience, Url, ending_clearly


def extract(
    schema: Annotated[
        str, typer.Argument(help="A JSON or YAML file, or a Pydantic model as FILE.py:NAME.")
    ],
    inputs: Annotated[
        list[Path],
        typer.Argument(
            exists=True, help="Text, Markdown, HTML, Word, PDF or image files, tables, or folders."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", dir_okay=False, help="A .csv, .xlsx, .jsonl or .parquet file."
        ),
    ],
    column: Annotated[
        str | None, typer.Option(help="The inputs are tables, with the text in this column.")
    ] = None,
    prompt: Annotated[str, typer.Option(help="Further instructions for the model.")] = "",
    examples: Annotated[
        Path | None,
        typer.Option(help="Labelled rows. The model sees those nearest to each document."),
    ] = None,
    shots: Annotated[int, typer.Option(min=1, help="Examples for each document.")] = 2,
    labels: Annotated[
        Path | None, typer.Option(help="Labelled rows. Print the accuracy, and write the misses.")
    ] = None,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Add each value's confidence and place, and marks.")
    ] = False,
    max_tokens: Annotated[int, typer.Option(min=1, help="The budget of one answer.")] = 2048,
    piece_size: Annotated[
        int,
        typer.Option(min=100, help="Characters from which to read a list of objects at a time."),
    ] = 1000,
    url: Url = DEFAULT_URL,
    concurrency: Concurrency = 32,
    model: Annotated[str | None, typer.Option(show_default="the server's first")] = None,
    patience: Patience = 3600,
    api_key: ApiKey = None,
) -> None:
    """Turn documents into a table, with a row for each. Run it again to go on where it stopped."""
    from app.bulk.client import Server
    from railbed.extract.job import Job, Options
    from railbed.progress import Progress

    options = Options(
        schema=schema,
        inputs=inputs,
        output=output,
        column=column,
        prompt=prompt,
        examples=examples,
        shots=shots,
        labels=labels,
        evidence=evidence,
        max_tokens=max_tokens,
        piece_size=piece_size,
        concurrency=concurrency,
    )
    with ending_clearly(), Progress() as progress:
        is_clean = Job(options, progress).run(Server(url, api_key, model, patience))
    if not is_clean:
        raise typer.Exit(1)
